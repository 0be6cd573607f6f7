"""The forward of cross-entropy over pixels, and the backward of the CTC loss."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

import torch
from torch import Tensor

from samebits.frameworks.torch.kernels.catalogue import only_if, replaces
from samebits.frameworks.torch.kernels.tensors import wide

aten = torch.ops.aten
NONE, MEAN, SUM = range(3)


def pixel_terms(
    scores: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor]:
    """Return each pixel's loss and weight. Unreduced, the native kernel has no race."""
    losses, _ = aten.nll_loss2d_forward(scores, target, weight, NONE, ignore_index)
    counts = target != ignore_index
    if weight is None:
        return losses, counts
    return losses, torch.where(counts, weight.take(target * counts), 0)


@replaces("nll_loss2d_forward")
def _pixel_loss(
    scores: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: int
) -> tuple[Tensor, Tensor]:
    only_if(reduction != NONE)
    loss, total = (
        terms.sum(dtype=wide(scores.dtype))
        for terms in pixel_terms(scores, target, weight, ignore_index)
    )
    return (loss / total if reduction == MEAN else loss).to(scores.dtype), total.to(scores.dtype)


def _reversed_within(lengths: Tensor, size: int) -> Tensor:
    """Indices (batch, size) that reverse the first `lengths` places of each row."""
    return (lengths[:, None] - 1 - torch.arange(size, device=lengths.device)).clamp(min=0)


def padded_labels(targets: Tensor, lengths: Tensor, longest: int, blank: int) -> Tensor:
    """Return CTC's targets as a (batch, longest) table, filled up with `blank`."""
    places = torch.arange(longest, device=targets.device)
    if targets.dim() == 1:  # all the targets, end to end
        starts = lengths.cumsum(0) - lengths
        targets = targets.take((starts[:, None] + places).clamp(max=len(targets) - 1))
    return torch.where(places < lengths[:, None], targets[:, :longest].long(), blank)


def ctc_occupancy(
    log_probs: Tensor,
    targets: Tensor,
    frames: Sequence[int],
    lengths: Sequence[int],
    loss: Tensor,
    log_alpha: Tensor,
    blank: int,
) -> tuple[Tensor, Tensor]:
    """Return each state's probability at each frame, (batch, frames, states), and its class.

    The backward variables are the forward variables of the reversed problem, so the native forward
    kernel makes them, with no loop here.
    """
    (total, batch, classes), longest = log_probs.shape, max(lengths)
    frame_counts, label_counts = (
        torch.tensor(counts, device=log_probs.device) for counts in (frames, lengths)
    )
    labels = padded_labels(targets, label_counts, longest, blank)
    states = labels.new_full((batch, 2 * longest + 1), blank)
    states[:, 1::2] = labels
    is_state = torch.arange(states.shape[1], device=states.device) <= 2 * label_counts[:, None]
    is_frame = torch.arange(total, device=states.device) < frame_counts[:, None]

    by_sample = log_probs.transpose(0, 1)
    back_in_time = _reversed_within(frame_counts, total)[:, :, None]
    _, log_beta = aten._ctc_loss(
        by_sample.gather(1, back_in_time.expand(-1, -1, classes)).transpose(0, 1),
        labels.gather(1, _reversed_within(label_counts, longest)),
        frames,
        lengths,
        blank,
    )
    back_in_states = _reversed_within(2 * label_counts + 1, states.shape[1])[:, None]
    log_beta = log_beta.gather(1, back_in_time.expand_as(log_beta))
    log_beta = log_beta.gather(2, back_in_states.expand_as(log_beta))
    states = states[:, None].expand_as(log_beta)
    log_beta.add_(log_alpha[:, :, : states.shape[2]]).add_(loss[:, None, None])
    log_beta.sub_(by_sample.gather(2, states))
    # Natively, what lies past a sample's end is never written.
    return log_beta.masked_fill_(~(is_frame[:, :, None] & is_state[:, None]), -inf).exp_(), states


def ctc_gradient(
    grad: Tensor,
    log_probs: Tensor,
    frames: Sequence[int],
    loss: Tensor,
    zero_infinity: bool,
    occupancy: Tensor,
    states: Tensor,
) -> Tensor:
    """Turn occupancies into the gradient: as natively, of the scores before a `log_softmax`."""
    result = log_probs.exp().contiguous()
    # Natively an impossible target or class gives 0 / 0, also where no state has the class.
    result.masked_fill_((log_probs == -inf) | ~loss.isfinite()[:, None], torch.nan)
    result.transpose(0, 1).scatter_add_(2, states, occupancy.neg_())
    places = torch.arange(len(log_probs), device=loss.device)[:, None]
    is_zero = places >= torch.tensor(frames, device=loss.device)
    if zero_infinity:
        is_zero |= loss == inf
    return result.mul_(grad[:, None]).masked_fill_(is_zero[:, :, None], 0)


@replaces("_ctc_loss_backward")
def _ctc_backward(
    grad: Tensor,
    log_probs: Tensor,
    targets: Tensor,
    frames: Sequence[int],
    lengths: Sequence[int],
    loss: Tensor,
    log_alpha: Tensor,
    blank: int,
    zero_infinity: bool,
) -> Tensor:
    only_if(not isinstance(frames, Tensor))  # that form reads its lengths and calls this one
    terms = ctc_occupancy(log_probs, targets, frames, lengths, loss, log_alpha, blank)
    return ctc_gradient(grad, log_probs, frames, loss, zero_infinity, *terms)
