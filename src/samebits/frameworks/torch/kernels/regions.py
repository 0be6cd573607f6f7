"""The backward of torchvision's RoI operations."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

import torch
from torch import Tensor

from samebits.frameworks.torch.kernels.catalogue import only_if, replaces
from samebits.frameworks.torch.kernels.tensors import sorted_segments, weighted_sums, widened

Shape = tuple[int, ...]  # batch, channels, height, width
Terms = tuple[Tensor, Tensor, Tensor]  # for each term: its bin, its cell, its weight

_LEAST_PIECE = 1 << 14


def _pieces(counts: Tensor, total: int, size: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Number `counts[i]` items for each bin i. Yields their bins, and their numbers within them."""
    ends = counts.cumsum(0)
    for start in range(0, total, size):
        items = torch.arange(start, min(start + size, total), device=counts.device)
        bins = torch.searchsorted(ends, items, right=True)
        yield bins, items - (ends - counts).take(bins)


def _piece_size(grad: Tensor, shape: Shape) -> int:
    return max(_LEAST_PIECE, (grad.numel() + prod(shape)) // 128)


def _spread(grad: Tensor, shape: Shape, planes: int, pieces: Iterator[Terms]) -> Tensor:
    """Cells count through (batch, planes, height, width); a position-sensitive bin has a plane."""
    batch, channels, height, width = shape
    if not (grad.numel() and prod(shape)):
        return grad.new_zeros(shape)
    rows = widened(grad).permute(0, 2, 3, 1).contiguous().flatten(0, 2)
    sums = rows.new_zeros(batch * planes * height * width, channels // planes)
    for bins, cells, weights in pieces:
        order, starts = sorted_segments(cells, len(sums))
        sums += weighted_sums(rows, bins.take(order), starts, weights.take(order))[:-1]
    result = grad.new_empty(batch, channels // planes, len(sums) // batch)
    return result.copy_(sums.unflatten(0, (batch, -1)).mT).view(shape)


def _bins(grad: Tensor, rois: Tensor, planes: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each bin: its region's box as (corner, y and x), its own y and x, and its plane."""
    only_if(grad.dim() == 4 and rois.shape == (len(grad), 5) and grad.dtype == rois.dtype)
    rows, columns = grad.shape[2:]
    bins = torch.arange(len(grad) * rows * columns, device=grad.device)
    regions, nth = widened(rois).index_select(0, bins // (rows * columns)), bins % (rows * columns)
    boxes = regions[:, 1:].unflatten(1, (2, 2)).flip(2)
    position = torch.stack([nth // columns, nth % columns], 1)
    return boxes, position, regions[:, 0].long() * planes + nth % planes


def _per_bin(extent: Tensor, grad: Tensor) -> Tensor:
    return torch.stack([extent[:, n] / extent.new_full((), grad.shape[2 + n]) for n in (0, 1)], 1)


def _linear(place: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Cells and weights as (samples, 2). Up to a cell outside, a sample takes the edge."""
    place = place.clamp(0, size - 1)
    low = place.long()
    share = place - low
    return torch.stack([low, (low + 1).clamp(max=size - 1)], 1), torch.stack([1 - share, share], 1)


def _aligned_terms(
    grad: Tensor, rois: Tensor, shape: Shape, planes: int, scale: float, ratio: int, aligned: bool
) -> Iterator[Terms]:
    batch, _, height, width = shape
    boxes, position, plane = _bins(grad, rois, planes)
    first, last = (boxes * scale - 0.5 * aligned).unbind(1)
    size = _per_bin(last - first if aligned else (last - first).clamp(min=1), grad)
    samples = torch.full_like(position, ratio) if ratio > 0 else size.ceil().long().clamp(min=0)
    counts = samples[:, 0] * samples[:, 1]
    total = len(counts) * ratio**2 if ratio > 0 else int(counts.sum())  # the boxes decide it
    for bins, nth in _pieces(counts, total, _piece_size(grad, shape)):
        own, side = samples.index_select(0, bins), size.index_select(0, bins)
        within = torch.stack([nth // own[:, 1], nth % own[:, 1]], 1) + 0.5
        y, x = ((first + position * size).index_select(0, bins) + within * side / own).unbind(1)
        (rows, along_y), (columns, along_x) = _linear(y, height), _linear(x, width)
        cells = ((plane.take(bins)[:, None] * height + rows) * width)[:, :, None] + columns[:, None]
        is_inside = (y >= -1) & (y <= height) & (x >= -1) & (x <= width)
        cells.masked_fill_(~is_inside[:, None, None], batch * planes * height * width)
        weights = along_y[:, :, None] * along_x[:, None] / counts.take(bins)[:, None, None]
        yield bins[:, None].expand(-1, 4), cells.flatten(), weights


@replaces("torchvision::_roi_align_backward")
def _align_backward(
    grad: Tensor,
    rois: Tensor,
    scale: float,
    rows: int,
    columns: int,
    batch: int,
    channels: int,
    height: int,
    width: int,
    ratio: int,
    aligned: bool,
) -> Tensor:
    shape = batch, channels, height, width
    return _spread(grad, shape, 1, _aligned_terms(grad, rois, shape, 1, scale, ratio, aligned))


@replaces("torchvision::_ps_roi_align_backward")
def _sensitive_align_backward(
    grad: Tensor,
    rois: Tensor,
    mapping: Tensor,
    scale: float,
    rows: int,
    columns: int,
    ratio: int,
    *shape: int,
) -> Tensor:
    planes = rows * columns
    terms = _aligned_terms(grad, rois, shape, planes, scale, ratio, True)
    return _spread(grad, shape, planes, terms)


def _pooled_terms(
    grad: Tensor, rois: Tensor, shape: Shape, planes: int, scale: float
) -> Iterator[Terms]:
    _, _, height, width = shape
    boxes, position, plane = _bins(grad, rois, planes)
    boxes = (boxes * scale).float()
    # Halves round away from zero, as in C.
    first, last = (boxes + 0.5 * boxes.sign()).trunc().to(widened(rois).dtype).unbind(1)
    size = _per_bin((last - first).clamp(min=1), grad)
    top, bottom, left, right = (
        (edge + first)[:, axis].long().clamp(0, limit)
        for axis, limit in enumerate((height, width))
        for edge in ((position * size).floor(), ((position + 1) * size).ceil())
    )
    across = right - left
    areas = (bottom - top) * across
    for bins, nth in _pieces(areas, int(areas.sum()), 4 * _piece_size(grad, shape)):
        y, x = top.take(bins) + nth // across.take(bins), left.take(bins) + nth % across.take(bins)
        yield bins, (plane.take(bins) * height + y) * width + x, 1 / areas.take(bins).to(size.dtype)


@replaces("torchvision::_ps_roi_pool_backward")
def _sensitive_pool_backward(
    grad: Tensor, rois: Tensor, mapping: Tensor, scale: float, rows: int, columns: int, *shape: int
) -> Tensor:
    planes = rows * columns
    return _spread(grad, shape, planes, _pooled_terms(grad, rois, shape, planes, scale))


@replaces("torchvision::_roi_pool_backward")
def _pool_backward(
    grad: Tensor, rois: Tensor, winners: Tensor, scale: float, rows: int, columns: int, *shape: int
) -> Tensor:
    batch, channels, height, width = shape
    only_if(grad.shape == winners.shape and grad.dtype == rois.dtype)
    outside = batch * height * width
    first = rois[:, 0].long()[:, None, None, None] * (height * width)
    cells = (winners + first).masked_fill_(winners < 0, outside).transpose(0, 1).flatten(1)
    terms = widened(grad).transpose(0, 1).flatten(1)
    sums = terms.new_zeros(channels, outside + 1).scatter_add_(1, cells, terms)
    images = sums[:, :-1].unflatten(1, (batch, height, width)).transpose(0, 1)
    return grad.new_empty(shape).copy_(images)
