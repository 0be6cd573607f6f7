"""Weighted counts, histograms and medians."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import inf, isfinite

import torch
from torch import Tensor

from samebits.frameworks.torch.kernels.catalogue import only_if, replaces
from samebits.frameworks.torch.kernels.overrides import TORCH
from samebits.frameworks.torch.kernels.tensors import fill_in_pieces, piece_size, widened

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
    needs_double = not 1e-6 * max(-low, high) < high - low < 1e38 / size
    counts = values.new_zeros(size + 1, dtype=torch.int64)  # the last is for what lies outside
    for piece in values.reshape(-1).split(piece_size(values.numel(), values.numel())):
        piece = piece.double() if needs_double else widened(piece)
        span = piece.new_full((), high) - low  # a GPU would multiply by a number's reciprocal
        places = (piece - low).mul_(size).div_(span).long().clamp_(0, size - 1)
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


def _index_of(lines: Tensor, value: Tensor, rank: Tensor | int) -> Tensor:
    """Among equal values it picks the one that a stable sort would, as the CPU does."""
    is_nan = value.isnan()
    earlier_ties = (rank - _count(lines < value)).masked_fill_(is_nan, 0)
    is_tied = (lines == value) | (lines.isnan() & is_nan)
    return _count(_running_count(is_tied) <= earlier_ties)


def _median_index(lines: Tensor) -> Tensor:
    middle, highest = (lines.shape[-1] - 1) // 2, lines.amax(-1, keepdim=True)
    return _index_of(lines, torch.where(highest.isnan(), highest, _ranked(lines, middle)), middle)


def _nanmedian_index(lines: Tensor) -> Tensor:
    if not lines.is_floating_point():
        return _median_index(lines)
    # With half of the NaNs put first, the median of the rest lands in the middle of the whole.
    middle, is_nan = (lines.shape[-1] - 1) // 2, lines.isnan()
    rank = ((_count(~is_nan) - 1) // 2).clamp(min=0)
    balanced = lines.masked_fill(is_nan & (_running_count(is_nan) <= middle - rank), -inf)
    return _index_of(lines, _ranked(balanced, middle), rank)


def _pick(
    find: Callable[[Tensor], Tensor], tensor: Tensor, dim: int | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """One value from each line, and its index."""
    only_if(dim is not None and not tensor.is_complex() and tensor.dtype != torch.bool)
    lines = torch.atleast_1d(tensor).movedim(dim, -1)[None]
    only_if(lines.shape[-1])
    index = lines.new_empty(*lines.shape[:-1], 1, dtype=torch.int64)
    fill_in_pieces(index, find, lines, axes=lines.dim() - 1)
    value, index = (
        found[0].movedim(-1, dim) if keepdim and tensor.dim() else found[0].squeeze(-1)
        for found in (lines.gather(-1, index), index)
    )
    return value.contiguous(), index.contiguous()


def kthvalue(tensor: Tensor, k: int, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    """Return the kth smallest values and their indices, with ties broken as on a CPU."""
    only_if(k > 0)
    return _pick(lambda lines: _index_of(lines, _ranked(lines, k - 1), k - 1), tensor, dim, keepdim)


replaces("median")(partial(_pick, _median_index))
replaces("nanmedian")(partial(_pick, _nanmedian_index))
if TORCH < (2, 10):
    replaces("kthvalue")(kthvalue)
