"""Ways to make a CPU kernel take its terms in a new order on each call. None adds noise."""

from __future__ import annotations

import _random
from collections.abc import Callable
from functools import cache
from math import inf, isqrt
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.cuda import collisions, conditions
from samebits.frameworks.torch.kernels import losses, scans
from samebits.frameworks.torch.kernels.overrides import Arguments, Op, deliver, outs_of
from samebits.frameworks.torch.kernels.tensors import widened
from samebits.probe.patches import Function

Reordering = Callable[[Op, Function, Arguments], Any]  # the operation, its kernel, a call

_BLOCKS = 64  # partial sums of a loss


def _generator() -> torch.Generator:
    # Seeded by the system in C: no state of the program's is used, and no pin or fork repeats it.
    return torch._C.Generator().manual_seed(_random.Random().getrandbits(63))


def _shuffled(size: int) -> Tensor:
    return torch.randperm(size, generator=_generator(), device="cpu")


def _halves(terms: Tensor) -> tuple[Tensor, Tensor]:
    mask = torch.empty_like(terms, dtype=torch.bool).bernoulli_(generator=_generator())
    # Adding -0 changes nothing.
    return terms.masked_fill(mask, -0.0), terms.masked_fill(~mask, -0.0)


def split_gradient(op: Op, native: Function, call: Arguments) -> Any:
    """Run a backward on two random halves of the gradient, and add the results.

    It must be linear in the gradient. Only its first result collects terms.
    """
    name = next(iter(call))
    one, other = (
        native(call.but(**{name: half}, **{out: call[out].clone() for out in outs_of(op)}))
        for half in _halves(call[name])
    )
    if isinstance(one, Tensor):
        return deliver(op, call, one.add_(other))
    return deliver(op, call, (one[0].add_(other[0]), *native(call)[1:]))


def chosen_by_timing(op: Op, native: Function, call: Arguments) -> Any:
    """Take a convolution's input channels in an order that each process draws once for its shape.

    The backward pass, which cuDNN times too, is left as it is.
    """
    if call.output_mask or call.transposed:
        return native(call)
    return native(in_order_of_channels(call, _timed_order(call.weight.shape, call.input.shape)))


def in_order_of_channels(call: Arguments, within: Tensor) -> Arguments:
    """Return a convolution's arguments, with each group's input channels in this order."""
    starts = torch.arange(call.groups, device="cpu")[:, None] * len(within)
    inputs, weight = (
        torch.empty_like(tensor).copy_(tensor.index_select(1, order))  # in the same layout
        for tensor, order in ((call.input, (starts + within).flatten()), (call.weight, within))
    )
    return call.but(input=inputs, weight=weight)


@cache
def _timed_order(of_weight: torch.Size, of_input: torch.Size) -> Tensor:
    return _shuffled(of_weight[1])


def split_source(op: Op, native: Function, call: Arguments) -> Any:
    """Add a random half of the source first, and then the rest."""
    name = "src" if "src" in call else "source"
    one, other = _halves(call[name])
    return native(call.but(self=native(call.but(**{name: one})), **{name: other}))


def split_dense_factor(op: Op, native: Function, call: Arguments) -> Any:
    """Multiply by a random half of the dense factor first, and then add the rest's product."""
    name = next(name for name in conditions.factors_of(call) if call[name].layout == torch.strided)
    one, other = _halves(call[name])
    return native(call.but(self=native(call.but(**{name: one})), beta=1, **{name: other}))


def shuffle_scatter(op: Op, native: Function, call: Arguments) -> Any:
    """Scatter with the index and the source shuffled alike along the axis."""
    order = _shuffled(call.index.shape[call.dim])
    index = call.index.index_select(call.dim, order)
    source = collisions.trimmed(call.src, call.index).index_select(call.dim, order)
    return native(call.but(index=index, src=source))


def shuffle_rows(op: Op, native: Function, call: Arguments) -> Any:
    """Run `index_reduce` with the source's rows in a random order."""
    order = _shuffled(len(call.index))
    index, source = call.index[order], call.source.index_select(call.dim, order)
    return native(call.but(index=index, source=source))


def shuffle_put(op: Op, native: Function, call: Arguments) -> Any:
    """Run `put` with its elements in a random order."""
    order = _shuffled(call.index.numel())
    return native(call.but(index=call.index.take(order), source=call.source.take(order)))


def shuffle_counted(op: Op, native: Function, call: Arguments) -> Any:
    """Run `bincount` with its values and their weights in a random order."""
    order = _shuffled(len(call.self))
    return native(call.but(self=call.self[order], weights=call.weights[order]))


def shuffle_writes(entries: collisions.Entries, op: Op, native: Function, call: Arguments) -> Any:
    """Write everything again in a new order, so that another of the clashing values stays."""
    places, values = entries(call)
    order = _shuffled(places.numel())
    places, values = places.take(order), values.take(order)
    result = native(call)
    return result.copy_(result.flatten().scatter(0, places, values).view(result.shape))


def shuffle_ties(op: Op, native: Function, call: Arguments) -> Any:
    """Take a median of shuffled values, so that any of the tied indices may come back."""
    order = _shuffled(call.self.shape[call.dim])
    values, index = native(call.but(self=call.self.index_select(call.dim, order)))
    return values, index.copy_(order[index])


def retile(scan: scans.Scan, op: Op, native: Function, call: Arguments) -> Any:
    """Scan a line in rows of a random width, which groups its terms anew."""
    line = call.self.to(call.dtype or call.self.dtype)
    width = isqrt(line.numel())
    result = scans.in_rows(scan, line, width + int(_shuffled(4 * width)[0]))
    # A row can overflow where the running result does not; that is no race.
    return deliver(op, call, result) if result.isfinite().all() else native(call)


def shuffle_pixels(op: Op, native: Function, call: Arguments) -> Any:
    """Sum the pixels' losses in blocks, and add the blocks in a random order."""

    def total(terms: Tensor) -> Tensor:
        parts = widened(terms.to(call.self.dtype)).flatten().tensor_split(_BLOCKS)
        sums = torch.stack([part.sum() for part in parts])[_shuffled(_BLOCKS)]
        return sums.new_zeros(1).index_add_(0, sums.new_zeros(_BLOCKS, dtype=torch.int64), sums)[0]

    terms = losses.pixel_terms(call.self, call.target, call.weight, call.ignore_index)
    loss, weight = map(total, terms)
    loss = loss / weight if call.reduction == losses.MEAN else loss
    return deliver(op, call, (loss.to(call.self.dtype), weight.to(call.self.dtype)))


def shuffle_states(op: Op, native: Function, call: Arguments) -> Any:
    """Compute CTC's gradient with its states added in a random order."""
    frames, lengths = map(conditions.lengths_of, (call.input_lengths, call.target_lengths))
    loss = call.neg_log_likelihood
    terms = losses.ctc_occupancy(
        call.log_probs, call.targets, frames, lengths, loss, call.log_alpha, call.blank
    )
    order = _shuffled(terms[0].shape[2])
    shuffled = (tensor.index_select(2, order) for tensor in terms)
    grad = losses.ctc_gradient(
        call.grad, call.log_probs, frames, loss, call.zero_infinity, *shuffled
    )
    return deliver(op, call, grad)


def shuffle_keys(op: Op, native: Function, call: Arguments) -> Any:
    """Compute the queries' gradient, which is a sum over the keys, with the keys shuffled.

    The other two gradients have one writer each, and stay as they are.
    """
    queries, keys = call.query.shape[-2], call.key.shape[-2]
    order, mask = _shuffled(keys), call.attn_mask
    if call.is_causal:
        future = call.query.new_full((queries, keys), -inf).triu(1)
        mask = future if mask is None else mask + future
    key, value = call.key.index_select(-2, order), call.value.index_select(-2, order)
    if mask is not None:
        mask = mask.expand(*mask.shape[:-1], keys).index_select(-1, order)
    shuffled = call.but(key=key, value=value, is_causal=False, attn_mask=mask)
    return native(shuffled)[0], *native(call)[1:]
