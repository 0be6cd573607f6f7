"""Weighted counts, histograms and medians."""

from __future__ import annotations

from functools import partial
from math import inf, isfinite

import torch
from torch import Tensor

from samebits.kernels.catalogue import only_if, replaces
from samebits.kernels.overrides import TORCH
from samebits.kernels.tensors import piece_size, widened

_TERMS_A_SUM = 256  # on average; a GPU gives each sum to one thread


def _sums_by_bin(bins: Tensor, terms: Tensor, size: int) -> Tensor:
    """In two stages, since there are often far fewer bins than a GPU has threads."""
    lanes = max(1, len(bins) // (size * _TERMS_A_SUM))
    even = len(bins) - len(bins) % lanes
    sums = terms.new_zeros(lanes, size)
    sums.scatter_add_(1, bins[:even].view(lanes, -1), terms[:even].view(lanes, -1))
    return sums.sum(0, dtype=terms.dtype).scatter_add_(0, bins[even:], terms[even:])


@replaces("bincount")
def _bincount(bins: Tensor, weights: Tensor | None, least: int) -> Tensor:
    only_if(weights is not None and weights.shape == bins.shape == (bins.numel(),) and least >= 0)
    only_if(not (bins.is_floating_point() or bins.is_complex() or bins.dtype == torch.bool))
    assert weights is not None
    if not len(bins):
        return bins.new_zeros(least, dtype=torch.int64)
    lowest, highest = torch.stack(bins.aminmax()).tolist()  # the result's size depends on it
    only_if(lowest >= 0)
    terms = weights if weights.dtype == torch.float32 else weights.double()
    return _sums_by_bin(bins.long().contiguous(), terms.contiguous(), max(highest + 1, least))


@replaces("histc")
def _histogram(values: Tensor, size: int, low: float, high: float) -> Tensor:
    only_if(values.is_floating_point() and size > 0)
    if low == high and values.numel():
        # The one read back, as natively: a range that is not finite has to raise.
        low, high = torch.stack(values.aminmax()).tolist()
    if low == high:
        low, high = low - 1, high + 1
    only_if(isfinite(low) and isfinite(high) and low < high)
    counts = values.new_zeros(size + 1, dtype=torch.int64)  # the last is for what lies outside
    for piece in values.reshape(-1).split(piece_size(values.numel(), values.numel())):
        piece = widened(piece)
        span = piece.new_full((), high) - low  # a GPU would multiply by a number's reciprocal
        places = (piece - low).mul_(size).div_(span).long().clamp_(max=size - 1)
        places.masked_fill_(~((piece >= low) & (piece <= high)), size)
        counts += _sums_by_bin(places, torch.ones_like(piece, dtype=torch.int32), size + 1)
    return counts[:size].to(values.dtype)


def _count(marks: Tensor) -> Tensor:
    return marks.sum(-1, keepdim=True, dtype=torch.int32)


def _running_count(marks: Tensor) -> Tensor:
    return marks.cumsum(-1, dtype=torch.int32)


def _ranked(lines: Tensor, rank: int) -> Tensor:
    """The value at this place in each sorted line, where NaN comes last."""
    return lines.topk(rank + 1, largest=False, sorted=False).values.amax(-1, keepdim=True)


def _located(
    tensor: Tensor, dim: int, keepdim: bool, value: Tensor, rank: Tensor | int
) -> tuple[Tensor, Tensor]:
    """Among equal values it picks the one that a stable sort would, as the CPU does."""
    lines = _lines(tensor, dim)
    is_nan = value.isnan()
    earlier_ties = (rank - _count(lines < value)).masked_fill_(is_nan, 0)
    is_tied = (lines == value) | (lines.isnan() & is_nan)
    index = _count(_running_count(is_tied) <= earlier_ties).long()
    value, index = (
        found.movedim(-1, dim) if keepdim and tensor.dim() else found.squeeze(-1)
        for found in (lines.gather(-1, index), index)
    )
    return value.contiguous(), index.contiguous()


def _lines(tensor: Tensor, dim: int) -> Tensor:
    lines: Tensor = torch.atleast_1d(tensor).movedim(dim, -1)
    only_if(lines.shape[-1] and not tensor.is_complex() and tensor.dtype != torch.bool)
    return lines


def _median(
    skips_nan: bool, tensor: Tensor, dim: int | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    only_if(dim is not None)
    assert dim is not None
    lines = _lines(tensor, dim)
    middle = (lines.shape[-1] - 1) // 2
    if not (skips_nan and lines.is_floating_point()):
        highest = lines.amax(-1, keepdim=True)
        value = torch.where(highest.isnan(), highest, _ranked(lines, middle))
        return _located(tensor, dim, keepdim, value, middle)
    # With half of the NaNs put first, the median of the rest lands in the middle of the whole.
    is_nan = lines.isnan()
    rank = ((_count(~is_nan) - 1) // 2).clamp(min=0)
    lines = lines.masked_fill(is_nan & (_running_count(is_nan) <= middle - rank), -inf)
    return _located(tensor, dim, keepdim, _ranked(lines, middle), rank)


def kthvalue(tensor: Tensor, k: int, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    only_if(k > 0)
    return _located(tensor, dim, keepdim, _ranked(_lines(tensor, dim), k - 1), k - 1)


replaces("median")(partial(_median, False))
replaces("nanmedian")(partial(_median, True))
if TORCH < (2, 10):
    replaces("kthvalue")(kthvalue)
