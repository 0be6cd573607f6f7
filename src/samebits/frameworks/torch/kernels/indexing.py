"""Writes through indices: `put`, products, `index_reduce`, and a max `EmbeddingBag`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.kernels.catalogue import only_if, replaces
from samebits.frameworks.torch.kernels.tensors import sorted_segments, widened

_MAX = 2  # EmbeddingBag's mode


@replaces("put", keys=("CUDA", "CPU"))
def _put(target: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    only_if(index.dtype == torch.int64 and source.dtype == target.dtype)
    only_if(index.numel() == source.numel())
    source = widened(source) if accumulate else source
    flat = target.to(source.dtype, memory_format=torch.contiguous_format, copy=True).view(-1)
    flat.index_put_((index.reshape(-1),), source.reshape(-1), accumulate)
    return torch.empty_like(target).copy_(flat.view(target.shape))


def _segment_products(rows: Tensor, starts: Tensor) -> Tensor:
    if rows.is_floating_point():
        return torch.segment_reduce(rows, "prod", offsets=starts, unsafe=True, initial=1)
    # For the other types, each row takes in twice as many of its segment's rows each round.
    places = torch.arange(len(rows), device=rows.device)
    ends = starts.take(torch.searchsorted(starts, places, right=True))
    for reach in (1 << n for n in range((len(rows) - 1).bit_length())):
        rows = torch.where((places + reach < ends)[:, None], rows * rows.roll(-reach, 0), rows)
    firsts = rows.index_select(0, starts[:-1].clamp(max=len(rows) - 1))
    return firsts.masked_fill_((starts.diff() == 0)[:, None], 1)


def _multiply_rows(target: Tensor, index: Tensor, rows: Tensor, include_self: bool) -> Tensor:
    order, starts = sorted_segments(index, len(target))
    rows = widened(rows.index_select(0, torch.cat([order, order[:1]])))  # one more, for the empty
    if include_self:  # first, or a zero there could meet a product that has overflowed
        firsts = starts[:-1].masked_fill(starts.diff() == 0, len(order))
        rows.index_put_((firsts,), rows.index_select(0, firsts) * target)
    products = _segment_products(rows[:-1], starts)
    return torch.where((starts.diff() > 0)[:, None], products.to(target.dtype), target)


def _multiply(
    target: Tensor, dim: int, index: Tensor, source: Tensor, include_self: bool
) -> Tensor:
    only_if(source.dtype == target.dtype)
    if not index.numel():
        torch.atleast_1d(target).size(dim)  # raises for an axis that is not there
        return target.clone()
    shape = target.shape
    target, index, source = torch.atleast_1d(target, index, source)
    only_if(index.dim() == source.dim() == target.dim() and -target.dim() <= dim < target.dim())
    for axis, size in enumerate(index.shape):
        source = source.narrow(axis, 0, size)
    target, index, source = (tensor.movedim(dim, 0) for tensor in (target, index, source))
    is_by_row = index.shape[1:] == target.shape[1:] and not any(index.stride()[1:])
    # Indexing an `arange` checks the indices, without a read back.
    if is_by_row:
        places = torch.arange(len(target), device=index.device)
        places = places.gather(0, index.as_strided(index.shape[:1], index.stride()[:1]))
        flat, rows = target.reshape(len(target), -1), source.reshape(len(source), -1)
    else:
        places = torch.arange(target.numel(), device=index.device).view(target.shape)
        places = places.gather(0, index).flatten()
        flat, rows = target.reshape(-1, 1), source.reshape(-1, 1)
    result = _multiply_rows(flat, places, rows, include_self)
    return result.reshape(target.shape).movedim(0, dim).contiguous().view(shape)


@replaces("scatter_reduce")
def _scatter_reduce(
    target: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool
) -> Tensor:
    only_if(reduce == "prod")
    return _multiply(target, dim, index, source, include_self)


@replaces("scatter")
def _scatter(target: Tensor, dim: int, index: Tensor, source: Any, reduce: str = "") -> Tensor:
    only_if(reduce == "multiply" and isinstance(source, Tensor))
    return _multiply(target, dim, index, source, True)


@replaces("index_reduce")
def _index_reduce(
    target: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool
) -> Tensor:
    only_if(reduce in ("prod", "mean", "amax", "amin") and source.dtype == target.dtype)
    only_if(index.dim() <= 1 and index.dtype in (torch.int32, torch.int64))
    shape = target.shape
    target, source = torch.atleast_1d(target, source)
    along, beside = [1] * source.dim(), list(target.shape)
    along[dim] = beside[dim] = index.numel()
    only_if(list(source.shape) == beside)
    index = index.long().reshape(along).expand_as(source)
    if reduce == "prod":
        return _multiply(target, dim, index, source, include_self).view(shape)
    result = widened(target).scatter_reduce(
        dim, index, widened(source), reduce, include_self=include_self
    )
    return result.to(target.dtype).view(shape)


@replaces("_embedding_bag_dense_backward")
def _bag_backward(
    grad: Tensor,
    indices: Tensor,
    bag_of: Tensor,
    sizes: Tensor,
    winners: Tensor,
    rows: int,
    by_frequency: bool,
    mode: int,
    *rest: object,
) -> Tensor:
    only_if(mode == _MAX)
    terms = widened(grad)
    is_empty = (sizes[: len(grad), None] == 0) | (winners < 0)  # or holds only padding
    places = winners.long().masked_fill(is_empty, rows)
    sums = terms.new_zeros(rows + 1, grad.shape[1]).scatter_add_(0, places, terms)
    return sums[:rows].to(grad.dtype)
