"""The losses that have kernels of their own."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import inf, pi
from typing import Any

import torch
from torch import Tensor, where

from samebits.frameworks.torch.arithmetic.dispatch import (
    by_kernel,
    promoted,
    rounded,
    serially,
    widened,
)
from samebits.frameworks.torch.arithmetic.sums import total
from samebits.frameworks.torch.arithmetic.table import COMPOSITES, HANDLERS, KERNELS, replaces
from samebits.frameworks.torch.kernels.catalogue import only_if
from samebits.frameworks.torch.kernels.losses import (
    MEAN,
    NONE,
    ctc_gradient,
    ctc_occupancy,
    padded_labels,
)
from samebits.frameworks.torch.kernels.overrides import Arguments, Op, outs_of
from samebits.probe.patches import Function


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    return losses if reduction == NONE else losses.mean() if reduction == MEAN else losses.sum()


def _pulled(grad: Tensor, slopes: Tensor, reduction: int) -> Tensor:
    return slopes * (grad / slopes.numel() if reduction == MEAN else grad)


@replaces("nll_loss_forward", "nll_loss2d_forward", table=HANDLERS)
def _nll_loss(op: Op, native: Function, arguments: Arguments) -> Any:
    """Unreduced, the native kernel only picks and multiplies."""
    scores, target, weight = arguments.self, arguments.target, arguments.weight
    if arguments.reduction == NONE or scores.dim() == 1 or not target.numel():
        return serially(native, arguments)
    only_if(not outs_of(op))
    losses, _ = serially(
        native, arguments.but(self=widened(scores), weight=widened(weight), reduction=NONE)
    )
    counts, axes = target != arguments.ignore_index, range(target.dim())
    if weight is None:
        weights = counts.count_nonzero()
    else:
        weights = total(where(counts, widened(weight)[where(counts, target, 0).long()], 0), axes)
    loss = total(losses, axes, divisor=weights.item() if arguments.reduction == MEAN else 1)
    return rounded(loss, scores.dtype).view(()), rounded(weights, scores.dtype).view(())


@replaces("huber_loss")
def _huber(x: Tensor, target: Tensor, reduction: int, delta: float) -> Tensor:
    only_if(delta > 0)
    gap = (x - target).abs()
    return _reduced(where(gap < delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta)), reduction)


def _smooth_l1(x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    only_if(beta >= 0)
    gap = (x - target).abs()
    return _reduced(where(gap < beta, 0.5 * gap * gap / beta, gap - 0.5 * beta), reduction)


@replaces("smooth_l1_loss_backward")
def _smooth_l1_backward(
    grad: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float
) -> Tensor:
    gap = x - target
    return _pulled(grad, (gap / beta).clamp(-1, 1) if beta else gap.sign(), reduction)


@replaces("binary_cross_entropy")
def _binary(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int) -> Tensor:
    only_if(x.dtype == target.dtype and all(((t >= 0) & (t <= 1)).all() for t in (x, target)))
    target = target.reshape(x.shape)
    losses = (target - 1) * (-x).log1p().clamp(min=-100) - target * x.log().clamp(min=-100)
    return _reduced(losses if weight is None else losses * weight, reduction)


@replaces("binary_cross_entropy_backward")
def _binary_backward(
    grad: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    slopes = (x - target.reshape(x.shape)) / ((1 - x) * x).clamp(min=1e-12)
    return _pulled(grad, slopes if weight is None else slopes * weight, reduction)


def _promoting(kernel: Function, op: Op, native: Function, arguments: Arguments) -> Any:
    dtype = promoted(arguments.self, arguments.target)
    both = {name: arguments[name].to(dtype) for name in ("self", "target")}
    return by_kernel(kernel, op, native, arguments.but(**both))


HANDLERS.update(
    mse_loss=partial(_promoting, lambda x, target, how: _reduced((x - target) ** 2, how)),
    smooth_l1_loss=partial(_promoting, _smooth_l1),
)
KERNELS.update(
    mse_loss_backward=lambda grad, x, target, how: _pulled(grad, 2 * (x - target), how),
    huber_loss_backward=lambda g, x, y, how, delta: _pulled(g, (x - y).clamp(-delta, delta), how),
)


@replaces("kl_div", table=COMPOSITES)
def _kl_div(x: Tensor, target: Tensor, reduction: int, is_log: bool) -> Tensor:
    only_if(x.is_floating_point() and target.is_floating_point())
    losses = target.exp() * (target - x) if is_log else target.xlogy(target) - target * x
    return _reduced(losses, reduction)


@replaces("poisson_nll_loss", table=COMPOSITES)
def _poisson(
    x: Tensor, target: Tensor, is_log: bool, is_full: bool, eps: float, reduction: int
) -> Tensor:
    losses = x.exp() - target * x if is_log else x - target * (x + eps).log()
    if is_full:
        stirling = target * target.log() - target + 0.5 * (2 * pi * target).log()
        losses = losses + stirling.masked_fill(target <= 1, 0)
    return _reduced(losses, reduction)


def _listed(lengths: Tensor | Sequence[int]) -> list[int]:
    return lengths.tolist() if isinstance(lengths, Tensor) else list(lengths)


@replaces("_ctc_loss", table=HANDLERS)
def _ctc(op: Op, native: Function, arguments: Arguments) -> tuple[Tensor, Tensor]:
    _, log_alpha = serially(native, arguments)  # for its checks, and the table's shape
    log_probs, blank = arguments.log_probs, arguments.blank
    frames, lengths = (
        torch.tensor(_listed(arguments[name])) for name in ("input_lengths", "target_lengths")
    )
    states = lengths.new_full((len(lengths), log_alpha.shape[2]), blank)
    states[:, 1::2] = padded_labels(arguments.targets, lengths, states.shape[1] // 2, blank)
    cannot_skip = states == torch.constant_pad_nd(states, (2, 0), blank)[:, :-2]
    alpha = log_probs.new_full(states.shape, -inf)
    alpha[:, 0] = 0
    ends = alpha.clone()
    for frame, scores in enumerate(log_probs):
        shifted = torch.constant_pad_nd(alpha, (2, 0), -inf)
        ways = torch.stack([alpha, shifted[:, 1:-1], where(cannot_skip, -inf, shifted[:, :-2])])
        log_alpha[:, frame] = alpha = ways.logsumexp(0) + scores.gather(1, states)
        ends = where(frames[:, None] == frame + 1, alpha, ends)
    last_two = 2 * lengths[:, None] + torch.arange(2)
    return -torch.constant_pad_nd(ends, (1, 0), -inf).gather(1, last_two).logsumexp(1), log_alpha


@replaces("_ctc_loss_backward")
def _ctc_backward(
    grad: Tensor,
    log_probs: Tensor,
    targets: Tensor,
    frames: Tensor | Sequence[int],
    lengths: Tensor | Sequence[int],
    loss: Tensor,
    log_alpha: Tensor,
    blank: int,
    zero_infinity: bool,
) -> Tensor:
    frames, lengths = _listed(frames), _listed(lengths)
    terms = ctc_occupancy(log_probs, targets, frames, lengths, loss, log_alpha, blank)
    return ctc_gradient(grad, log_probs, frames, loss, zero_infinity, *terms)
