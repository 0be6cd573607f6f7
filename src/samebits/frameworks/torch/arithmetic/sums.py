"""Sums along axes, and the softmax, in the order that the definition gives."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from math import prod

import torch
from torch import Tensor

from samebits.frameworks.torch.arithmetic.layouts import strides_in_order
from samebits.frameworks.torch.arithmetic.library import CPU, address, in_use
from samebits.frameworks.torch.kernels.catalogue import only_if

VALUES, SQUARES, PRODUCTS = range(3)  # the terms x, (x - center)^2 and (x - center) * y
PLAIN, LOGARITHMS, OF_ATTENTION = range(3)


def axes_of(x: Tensor, dims: Sequence[int] | int | None) -> tuple[int, ...]:
    """Return the axes that a `dim` argument names, in order. None or no axis means all."""
    given, count = [dims] if isinstance(dims, int) else dims or range(x.dim()), max(x.dim(), 1)
    axes = sorted({dim % count for dim in given})
    only_if(len(axes) == len(given) and all(-count <= dim < count for dim in given))
    return tuple(axes) if x.dim() else ()


def total(
    x: Tensor,
    axes: Sequence[int],
    terms: int = VALUES,
    center: Tensor | None = None,
    y: Tensor | None = None,
    divisor: float = 1,
) -> Tensor:
    """Sum along axes, which are kept with size 1, and divide. The result is in float64."""
    only_if(x.dtype in in_use)
    *earlier, last = _runs(tuple(axes))
    sums = _along(x, *last, terms, center, y, 1 if earlier else divisor)
    for run in reversed(earlier):
        sums = _along(sums, *run, VALUES, None, None, divisor if run is earlier[0] else 1)
    return sums


def moments(x: Tensor, axes: Sequence[int], correction: float = 0) -> tuple[Tensor, Tensor]:
    """Return the mean and the variance along axes, as `total` returns a sum."""
    mean = total(x, axes, divisor=(count := count_along(x, axes)))
    return mean, total(x, axes, SQUARES, mean, divisor=max(count - correction, 0))


def count_along(x: Tensor, axes: Sequence[int]) -> int:
    """Return how many terms each sum along these axes has."""
    shape = x.shape
    return prod([shape[axis] for axis in axes])


def softmax(x: Tensor, form: int, out: Tensor, log_sums: Tensor | None = None) -> Tensor:
    """Fill `out` along the last axis. All the tensors are contiguous, and have one dtype."""
    n, threads = x.shape[-1], torch.get_num_threads()
    pointers = address(out), None if log_sums is None else address(log_sums), address(x)
    in_use[x.dtype].softmax(form, x.numel() // n, n, threads, *pointers)
    return out


@lru_cache(maxsize=256)
def _runs(axes: tuple[int, ...]) -> list[tuple[int, int]]:
    """Group axes that are neighbours, as the first of each group and the one past its last."""
    firsts = [axis for axis in axes if axis - 1 not in axes]
    ends = [axis + 1 for axis in axes if axis + 1 not in axes]
    return list(zip(firsts, ends, strict=True)) or [(0, 0)]


def _along(
    x: Tensor,
    first: int,
    end: int,
    terms: int,
    center: Tensor | None,
    y: Tensor | None,
    divisor: float,
) -> Tensor:
    sizes, strides, kept, kept_strides = _plan(x.shape, x.stride(), first, end)
    x = _laid_out(x, x.shape, strides, x.dtype)
    y = x if y is None else _laid_out(y, x.shape, strides, x.dtype)
    center = None if center is None else _laid_out(center, kept, kept_strides, torch.float64)
    sums = torch.empty_strided(kept, kept_strides, dtype=torch.float64, device=CPU)
    pointers = address(sums), address(x), address(y), None if center is None else address(center)
    in_use[x.dtype].sums(terms, *sizes, torch.get_num_threads(), divisor, *pointers)
    return sums


def _laid_out(
    x: Tensor, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype
) -> Tensor:
    own = x.stride()
    if (
        x.shape == shape
        and x.dtype is dtype
        and (
            own == strides
            or all(a == b or n == 1 for a, b, n in zip(own, strides, shape, strict=True))
        )
    ):
        return x
    return torch.empty_strided(shape, strides, dtype=dtype, device=CPU).copy_(x)


@lru_cache(maxsize=4096)
def _plan(
    shape: torch.Size, given: tuple[int, ...], first: int, end: int
) -> tuple[tuple[int, ...], ...]:
    """Choose a layout, the given one if possible, in which the tensor is [outer, n, inner]."""
    summed = [dim for dim in range(first, end) if shape[dim] != 1]
    strides = strides_in_order(shape, given)
    if any(strides[a] != strides[b] * shape[b] for a, b in pairwise(summed)):
        strides = strides_in_order(shape, range(len(shape), 0, -1))
    kept = tuple(1 if first <= dim < end else size for dim, size in enumerate(shape))
    inner = strides[summed[-1]] if summed and all(shape) else 1
    sizes = prod(kept) // inner, prod(shape[first:end]), inner
    return sizes, strides, kept, strides_in_order(kept, strides)
