"""Helpers that the kernels share: types for sums, work in pieces, and sums in a fixed order."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

_WHOLE = 1 << 20  # elements that are not worth splitting
_PIECES = 8


def wide(dtype: torch.dtype) -> torch.dtype:
    """Return the type in which sums are made: single precision for half, and else the same."""
    if dtype in (torch.float16, torch.bfloat16):
        return torch.float32
    return torch.complex64 if dtype is torch.complex32 else dtype


def widened(tensor: Tensor) -> Tensor:
    """Convert half precision to single, and return any other tensor as it is."""
    return tensor.to(wide(tensor.dtype))


def unpermuted(tensor: Tensor, order: list[int]) -> Tensor:
    """Undo `permute(order)`."""
    return tensor.permute([order.index(d) for d in range(len(order))])


def piece_size(length: int, elements: int, most_pieces: int = _PIECES) -> int:
    """Return how much of an axis to take at once, to keep temporaries a fraction of the whole."""
    pieces = 1 if elements <= _WHOLE else min(most_pieces, 2 * elements // _WHOLE)
    return max(1, -(-length // pieces))


def fill_in_pieces(
    result: Tensor, compute: Callable[..., Tensor], *tensors: Tensor, axes: int = 1
) -> Tensor:
    """Fill `result` by `compute(*tensors)`, split along the longest of the first `axes` axes."""
    dim = max(range(axes), key=lambda axis: min(result.shape[axis], _PIECES))
    size = piece_size(result.shape[dim], max(t.numel() for t in (result, *tensors)))
    if result.numel():
        for target, *pieces in zip(*(t.split(size, dim) for t in (result, *tensors)), strict=True):
            target.copy_(compute(*pieces))
    return result


def new_like(tensor: Tensor, shape: list[int] | torch.Size) -> Tensor:
    """Allocate unwritten memory of this shape, with its channels last if `tensor` has them so."""
    last = {4: torch.channels_last, 5: torch.channels_last_3d}.get(tensor.dim())
    is_last = last and tensor.is_contiguous(memory_format=last) and not tensor.is_contiguous()
    layout = last if is_last else torch.contiguous_format
    return torch.empty(shape, dtype=tensor.dtype, device=tensor.device, memory_format=layout)


def sorted_segments(index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return the stable order that sorts `index`, and where each value up to `size` begins."""
    values, order = index.sort(stable=True)
    bounds = torch.arange(size + 1, dtype=index.dtype, device=index.device)
    return order, torch.searchsorted(values, bounds)


def weighted_sums(rows: Tensor, sources: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    """Return weighted sums of chosen rows, each made in order by one thread.

    Row i is the sum of `weights[j] * rows[sources[j]]` for j from `starts[i]` to the next start. No
    product is stored.
    """
    sums: Tensor = torch.ops.aten._embedding_bag_forward_only(
        rows, sources, starts, False, 0, False, weights
    )[0]
    return sums
