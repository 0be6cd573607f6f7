"""The gradient of an operation that is linear along each axis in turn.

Each input cell gathers from the output cells that read it. A dense matrix would be simpler, but
its zeros spread NaN, TF32 rounds it, and a long signal does not fit.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from samebits.frameworks.torch.kernels import tensors

_ROW = 16  # a shorter row costs more in indices than in values
_TILE = 64
_LONGEST_KEPT = 1 << 14  # axis whose table is cached


class Taps(NamedTuple):
    """The input cells that each output cell reads, as (outputs, taps) tables."""

    index: Tensor  # type: ignore[assignment]  # the input's size stands for "none"
    weight: Tensor


class Axis(NamedTuple):
    """One axis of an operation: its sizes, and the function that says which cells are read."""

    taps: Callable[..., Taps]  # of (inputs, outputs, dtype, device, *options)
    inputs: int
    outputs: int
    options: tuple[Any, ...] = ()

    def table(self, dtype: torch.dtype, device: torch.device) -> Taps:
        """Build the taps of every output cell along this axis."""
        return self.taps(self.inputs, self.outputs, dtype, device, *self.options)


def gradient(grad: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Return the input's gradient from the output's. `axes` describes the last axes of `grad`."""
    lead = grad.dim() - len(axes)
    result = tensors.new_like(grad, [*grad.shape[:lead], *(axis.inputs for axis in axes)])

    def compute(piece: Tensor) -> Tensor:
        piece = piece.to(tensors.wide(piece.dtype))
        steps = list(enumerate(axes, lead))
        # The axes that shrink go first, and the last axis, which needs a transpose, when smallest.
        shrinking = [step for step in steps if step[1].inputs <= step[1].outputs]
        for dim, axis in shrinking + [step for step in reversed(steps) if step not in shrinking]:
            piece = _along(piece, dim, axis)
        return piece

    return tensors.fill_in_pieces(result, compute, grad, axes=lead)


def _along(grad: Tensor, dim: int, axis: Axis) -> Tensor:
    order = sorted(range(grad.dim()), key=lambda d: -grad.stride()[d])  # as it lies in memory
    grad, dim = grad.permute(order), order.index(dim)
    before, after = grad.shape[:dim], grad.shape[dim + 1 :]
    if prod(after) >= _ROW:
        sums = _gather(grad.reshape(prod(before), axis.outputs, prod(after)), axis)
        sums = sums.view(*before, axis.inputs, *after)
    else:
        lines = grad.movedim(dim, -1).reshape(-1, axis.outputs)
        sums = _gather_lines(lines, axis).view(*before, *after, axis.inputs).movedim(-1, dim)
    return tensors.unpermuted(sums, order)


def _gather_lines(lines: Tensor, axis: Axis) -> Tensor:
    count, tile = len(lines), min(len(lines), _TILE)
    padded = pad(lines, (0, 0, 0, -count % tile)) if count % tile else lines
    tiles = padded.unflatten(0, (-1, tile))
    return _gather(tiles.mT, axis).mT.flatten(0, 1)[:count]


def _gather(grad: Tensor, axis: Axis) -> Tensor:
    """(blocks, outputs, row) to (blocks, inputs, row)."""
    sources, starts, weights = _transposed(axis, grad)
    blocks = torch.arange(len(grad), device=grad.device)[:, None]
    sums = tensors.weighted_sums(
        grad.contiguous().flatten(0, 1),
        (sources + blocks * axis.outputs).flatten(),
        (starts + blocks * len(sources)).flatten(),
        weights.repeat(len(grad)),
    )
    return sums.unflatten(0, (len(grad), -1))[:, : axis.inputs]  # the last holds the absent taps


def _transposed(axis: Axis, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    # A table is safe to reuse only on the stream that made it, and a graph would outlive it.
    is_captured = grad.is_cuda and type(grad) is Tensor and _may_be_in_a_graph()
    if is_captured or type(grad) is not Tensor or max(axis.inputs, axis.outputs) > _LONGEST_KEPT:
        return _transpose.__wrapped__(axis, grad.dtype, grad.device, None)
    stream = torch.cuda.current_stream(grad.device) if grad.is_cuda else None
    return _transpose(axis, grad.dtype, grad.device, stream)


def _may_be_in_a_graph() -> bool:
    # Inductor also warms up inside a graph's memory, and objects to anything left there.
    return (
        torch.cuda.is_current_stream_capturing() or "torch._inductor.cudagraph_trees" in sys.modules
    )


@lru_cache(maxsize=64)
def _transpose(
    axis: Axis, dtype: torch.dtype, device: torch.device, stream: object
) -> tuple[Tensor, Tensor, Tensor]:
    index, weight = axis.table(dtype, device)
    order, starts = tensors.sorted_segments(index.flatten(), axis.inputs)
    return order // index.shape[1], starts, weight.flatten().index_select(0, order)
