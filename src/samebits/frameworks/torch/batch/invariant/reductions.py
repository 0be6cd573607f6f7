"""Sums as a fixed tree of elementwise additions, and what is built on them.

The tree depends only on an element's place along the axis. Zeros at the end do not change a sum.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf, prod
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.batch.invariant.pointwise import evenly
from samebits.frameworks.torch.batch.invariant.table import form_of
from samebits.frameworks.torch.kernels.catalogue import only_if
from samebits.frameworks.torch.kernels.overrides import Arguments, Op, family_of
from samebits.frameworks.torch.kernels.tensors import widened


def _fold(values: Tensor, dims: Sequence[int], join: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    is_own = False
    for dim in dims:
        while (size := values.shape[dim]) > 1:
            half = 1 << (size - 1).bit_length() - 1
            values, rest = values.split([half, size - half], dim)
            values, is_own = values if is_own else values.clone(), True
            join(values.narrow(dim, 0, size - half), rest)
    return values


def total(values: Tensor, dims: Sequence[int]) -> Tensor:
    """Sum over `dims` in a fixed order, and keep them as axes of size 1."""
    return _fold(values, dims, Tensor.add_) + 0  # -0 becomes 0, as it would with padding


def mean(values: Tensor, dims: Sequence[int]) -> Tensor:
    """Average over `dims` in a fixed order, and keep them as axes of size 1."""
    return total(values, dims) / prod(values.shape[dim] for dim in dims)


def moments(values: Tensor, dims: Sequence[int], correction: float = 0) -> tuple[Tensor, Tensor]:
    """Return the variance and the mean over `dims`, which stay as axes of size 1."""
    centre, count = mean(values, dims), prod(values.shape[dim] for dim in dims)
    return total((values - centre).square_(), dims) / max(count - correction, 0), centre


def _reduce(arguments: Arguments, compute: Callable[[Tensor, list[int]], Any]) -> Any:
    given = arguments.self.to(arguments.dtype or arguments.self.dtype)
    only_if(given.is_floating_point())
    values = widened(torch.atleast_1d(given))
    chosen = [arguments.dim] if isinstance(arguments.dim, int) else arguments.dim
    dims = sorted(range(values.dim())[dim] for dim in chosen or range(values.dim()))

    def shaped(result: Tensor) -> Tensor:
        result = result if arguments.keepdim and given.dim() else result.squeeze(dims)
        return result.to(given.dtype, memory_format=torch.contiguous_format, copy=True)

    results = compute(values, dims)
    return tuple(map(shaped, results)) if isinstance(results, tuple) else shaped(results)


@form_of("sum", "nansum", "mean", "prod")
def _sum(op: Op, arguments: Arguments) -> Tensor:
    ways: dict[str, Callable[[Tensor, list[int]], Tensor]] = {
        "sum": total,
        "nansum": lambda values, dims: total(values.masked_fill(values.isnan(), 0), dims),
        "mean": mean,
        "prod": lambda values, dims: _fold(values, dims, Tensor.mul_),
    }
    return _reduce(arguments, ways[family_of(op)])


@form_of("var", "std", "var_mean", "std_mean")
def _spread(op: Op, arguments: Arguments) -> Any:
    def compute(values: Tensor, dims: list[int]) -> Any:
        values = values.double() if values.is_cpu else values  # as natively
        correction = 1 if arguments.correction is None else arguments.correction
        spread, centre = moments(values, dims, correction)
        spread = evenly(torch.sqrt, spread) if family_of(op).startswith("std") else spread
        return (spread, centre) if family_of(op).endswith("mean") else spread

    return _reduce(arguments, compute)


@form_of("linalg_vector_norm", "norm")
def _norm(op: Op, arguments: Arguments) -> Tensor:
    power = next((p for p in (arguments.ord, arguments.p) if p is not None), 2)

    def compute(values: Tensor, dims: list[int]) -> Tensor:
        if abs(power) == inf:
            return (torch.amax if power > 0 else torch.amin)(values.abs(), dims, keepdim=True)
        if power == 0:
            return total((values != 0).to(values.dtype), dims)
        sums = total(evenly(lambda line: line.abs().pow_(power), values), dims)
        return evenly(lambda line: line ** (1 / power), sums)

    return _reduce(arguments, compute)


@form_of("logsumexp")
def _logsumexp(op: Op, arguments: Arguments) -> Tensor:
    def compute(values: Tensor, dims: list[int]) -> Tensor:
        highest = values.amax(dims, keepdim=True).nan_to_num_(torch.nan, 0, 0)
        return evenly(torch.log, total(evenly(torch.exp_, values - highest), dims)) + highest

    return _reduce(arguments, compute)


@form_of("_softmax", "_safe_softmax", "_log_softmax")
def _softmax(op: Op, arguments: Arguments) -> Tensor:
    given, dims = arguments.self.to(arguments.dtype or arguments.self.dtype), [arguments.dim]
    values = widened(torch.atleast_1d(given)).contiguous()
    highest = values.amax(dims, keepdim=True)
    terms = evenly(torch.exp_, values - highest)
    sums = total(terms, dims)
    if family_of(op) == "_log_softmax":
        terms = torch.sub(values, highest, out=terms).sub_(evenly(torch.log, sums))
    else:
        terms.div_(sums)
    if family_of(op) == "_safe_softmax":
        terms.masked_fill_(highest == -inf, 0)
    return terms.to(torch.float32 if arguments.half_to_float else given.dtype).view(given.shape)
