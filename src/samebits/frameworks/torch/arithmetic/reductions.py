"""Sums, means, variances, norms and distances, the softmax, and sorting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.arithmetic.loops import apply
from samebits.frameworks.torch.arithmetic.sums import (
    LOGARITHMS,
    PLAIN,
    PRODUCTS,
    SQUARES,
    axes_of,
    count_along,
    moments,
    softmax,
    total,
)
from samebits.frameworks.torch.arithmetic.table import COMPOSITES, HANDLERS, KERNELS, replaces
from samebits.frameworks.torch.kernels.catalogue import only_if
from samebits.frameworks.torch.kernels.overrides import Arguments, Op
from samebits.probe.patches import Function

Dims = Sequence[int] | int | None


def _shaped(sums: Tensor, axes: tuple[int, ...], keepdim: bool) -> Tensor:
    return (sums if keepdim else sums.squeeze(axes)).contiguous()


@replaces("sum")
def _sum(x: Tensor, dims: Dims, keepdim: bool, dtype: object) -> Tensor:
    axes = axes_of(x, dims)
    return _shaped(total(x, axes), axes, keepdim)


@replaces("nansum")
def _nansum(x: Tensor, dims: Dims, keepdim: bool, dtype: object) -> Tensor:
    return _sum(torch.where(x.isnan(), 0, x), dims, keepdim, dtype)


@replaces("mean")
def _mean(x: Tensor, dims: Dims, keepdim: bool, dtype: object) -> Tensor:
    axes = axes_of(x, dims)
    return _shaped(total(x, axes, divisor=count_along(x, axes)), axes, keepdim)


@replaces("trace")
def _trace(x: Tensor) -> Tensor:
    only_if(x.dim() == 2)
    return x.diagonal().sum()


@replaces("prod")
def _prod(x: Tensor, *options: Any) -> Tensor:
    dim, keepdim, _ = options if len(options) > 1 else (0, False, None)
    running = (x if len(options) > 1 and x.dim() else x.flatten()).cumprod(dim)
    return (
        running.narrow(dim, -1, 1).clone()
        if keepdim and x.dim()
        else running.select(dim, -1).clone()
    )


def _var_mean(
    x: Tensor, dims: Dims, correction: float | None, keepdim: bool
) -> tuple[Tensor, Tensor]:
    axes = axes_of(x, dims)
    mean, variance = moments(x, axes, 1 if correction is None else correction)
    return _shaped(variance, axes, keepdim), _shaped(mean, axes, keepdim)


@replaces("std_mean")
def _std_mean(*arguments: Any) -> tuple[Tensor, Tensor]:
    variance, mean = _var_mean(*arguments)
    return apply("sqrt", variance), mean


KERNELS.update(
    var_mean=_var_mean,
    var=lambda *arguments: _var_mean(*arguments)[0],
    std=lambda *arguments: _std_mean(*arguments)[0],
)


@replaces("linalg__powsum")
def _powers(x: Tensor, p: float, dims: Dims, keepdim: bool, dtype: object = None) -> Tensor:
    axes = axes_of(x, dims)
    sums = total(x, axes, SQUARES) if p == 2 else total(x.abs().double() ** p, axes)
    return _shaped(sums, axes, keepdim)


@replaces("linalg_vector_norm", "norm")
def _norm(x: Tensor, p: float | None, dims: Dims, keepdim: bool, dtype: object = None) -> Tensor:
    p = 2 if p is None else p
    if p in (inf, -inf):
        return (torch.amax if p > 0 else torch.amin)(x.abs(), axes_of(x, dims), keepdim)
    if p == 0:
        return _sum((x != 0).to(x.dtype), dims, keepdim, dtype)
    sums = _powers(x, p, dims, keepdim)
    return apply("sqrt", sums) if p == 2 else sums ** (1 / p)


@replaces("_cdist_forward")
def _distances(a: Tensor, b: Tensor, p: float, mode: int | None) -> Tensor:
    only_if(p >= 0 and a.shape[-1] == b.shape[-1])
    rows = a.split(max(1, (1 << 22) // max(b.numel(), 1)), -2)
    return torch.cat([_norm(row.unsqueeze(-2) - b.unsqueeze(-3), p, -1, False) for row in rows], -2)


@replaces("_cdist_backward")
def _distances_backward(grad: Tensor, a: Tensor, b: Tensor, p: float, distances: Tensor) -> Tensor:
    gaps, distances = a.unsqueeze(-2) - b.unsqueeze(-3), distances[..., None]
    sizes = gaps.abs() == distances if p == inf else (gaps.abs() / distances) ** (p - 1)
    return (torch.where((gaps == 0) | (p == 0), 0, gaps.sign() * sizes) * grad[..., None]).sum(-2)


@replaces("_logcumsumexp")
def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """Each round takes in the sums that end twice as far back."""
    sums, reach = torch.atleast_1d(x).movedim(dim, 0).to(torch.float64, copy=True), 1
    while reach < len(sums):
        sums[reach:] = sums[reach:].logaddexp(sums[:-reach])
        reach *= 2
    return sums.movedim(0, dim).reshape(x.shape).contiguous()


def _softmax(form: int) -> Callable[[Tensor, int, bool], Tensor]:
    def kernel(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
        only_if(not half_to_float)
        if x.dim() and dim in (-1, x.dim() - 1) and x.is_contiguous():
            return softmax(x, form, torch.empty_like(x))
        rows = (x if x.dim() else x[None]).movedim(dim, -1).contiguous()
        result = softmax(rows, form, torch.empty_like(rows))
        return result.movedim(-1, dim).contiguous().view(x.shape)

    return kernel


KERNELS.update(_softmax=_softmax(PLAIN), _log_softmax=_softmax(LOGARITHMS))


@replaces("_softmax_backward_data")
def _softmax_backward(grad: Tensor, y: Tensor, dim: int, input_dtype: object) -> Tensor:
    means = total(y, axes_of(y, dim), PRODUCTS, y=grad).to(y.dtype)
    return apply("softmax_backward", grad, y, means, p=1).contiguous()


@replaces("_log_softmax_backward_data")
def _log_softmax_backward(grad: Tensor, y: Tensor, dim: int, input_dtype: object) -> Tensor:
    sums = total(grad, axes_of(y, dim)).to(y.dtype)
    return apply("log_softmax_backward", grad, y, sums).contiguous()


@replaces("diff", table=COMPOSITES)
def _diff(x: Tensor, n: int, dim: int, before: Tensor | None, after: Tensor | None) -> Tensor:
    if n and (before is not None or after is not None):
        x = torch.cat([part for part in (before, x, after) if part is not None], dim)
    only_if(n >= 0 and x.dim())
    for _ in range(min(n, x.shape[dim])):
        later, earlier = (x.narrow(dim, start, x.shape[dim] - 1) for start in (1, 0))
        x = later ^ earlier if x.dtype is torch.bool else later - earlier
    return x if n else x.clone()


@replaces("sort", table=HANDLERS)
def _sort(op: Op, native: Function, arguments: Arguments) -> Any:
    """Only a stable sort is sure to leave equal values in one order."""
    return native(arguments.but(stable=True))
