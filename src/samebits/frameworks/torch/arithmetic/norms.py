"""Layer, group, batch and weight normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from samebits.frameworks.torch.arithmetic.loops import apply
from samebits.frameworks.torch.arithmetic.sums import PRODUCTS, SQUARES, count_along, moments, total
from samebits.frameworks.torch.arithmetic.table import replaces
from samebits.frameworks.torch.kernels.catalogue import only_if

Axes = Sequence[int]
Gradients = tuple[Tensor | None, ...]


def _normalized(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    eps: float,
    weight: Tensor | None,
    bias: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the result, the mean and the inverse deviation, from moments in float64."""
    mean, scale = mean.to(x.dtype), apply("inverse_deviation", variance, p=eps).to(x.dtype)
    affine = 1 if weight is None else weight, 0 if bias is None else bias
    return apply("normalize", x, mean, scale, *affine), mean, scale


def _gradients(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    axes: Axes,
    shared: Axes,
    wanted: Sequence[bool],
) -> Gradients:
    """The moments were taken along `axes`, and the weights are the same along `shared`."""
    of_x = of_weight = None
    if wanted[0]:
        pull, count = (
            grad if weight is None else apply("multiply", grad, weight),
            count_along(x, axes),
        )
        along = total(x, axes, PRODUCTS, mean, pull, count)
        of_x = _of_input(pull, x, mean, scale, total(pull, axes, divisor=count), along, scale)
    if wanted[1]:
        of_weight = total(apply("normalize", x, mean, scale, 1, 0), shared, PRODUCTS, y=grad)
    return of_x, of_weight, total(grad, shared) if wanted[2] else None


def _of_input(
    pull: Tensor,
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    level: Tensor,
    along: Tensor,
    factor: Tensor,
) -> Tensor:
    """`level` is the mean of `pull`, and `along` the mean of pull * (x - mean)."""
    operands = level.to(x.dtype), mean, along.to(x.dtype), scale, factor
    return apply("normalize_backward", x, pull, *operands)


def _viewed(shape: Sequence[int], *tensors: Tensor | None) -> list[Any]:
    return [None if x is None else x.reshape(shape) for x in tensors]


@replaces("native_layer_norm")
def _layer_norm(
    x: Tensor, shape: list[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, ...]:
    only_if(shape and list(x.shape[-len(shape) :]) == shape)
    only_if(all(own is None or list(own.shape) == shape for own in (weight, bias)))
    x = x.contiguous()
    return _normalized(x, *moments(x, range(x.dim() - len(shape), x.dim())), eps, weight, bias)


@replaces("native_layer_norm_backward")
def _layer_norm_backward(
    grad: Tensor,
    x: Tensor,
    shape: list[int],
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    wanted: Sequence[bool],
) -> Gradients:
    first = x.dim() - len(shape)
    axes = range(first, x.dim()), range(first)
    of_x, *others = _gradients(grad, x.contiguous(), mean, scale, weight, *axes, wanted)
    return of_x, *_viewed(shape, *others)


def _grouped(x: Tensor, batch: int, channels: int, cells: int, groups: int) -> Tensor:
    return x.reshape(batch, groups, channels // groups, cells)


@replaces("native_group_norm")
def _group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *options: Any
) -> tuple[Tensor, ...]:
    *sizes, eps = options
    grouped, affine = _grouped(x, *sizes), _viewed((sizes[3], -1, 1), weight, bias)
    y, mean, scale = _normalized(grouped, *moments(grouped, (2, 3)), eps, *affine)
    return y.reshape(x.shape), mean.flatten(1).contiguous(), scale.flatten(1).contiguous()


@replaces("native_group_norm_backward")
def _group_norm_backward(
    grad: Tensor, x: Tensor, mean: Tensor, scale: Tensor, weight: Tensor | None, *options: Any
) -> Gradients:
    *sizes, wanted = options
    (weight,), saved = (
        _viewed((sizes[3], -1, 1), weight),
        _viewed((len(x), -1, 1, 1), mean, scale),
    )
    grad, grouped = _grouped(grad, *sizes), _grouped(x, *sizes)
    of_x, *others = _gradients(grad, grouped, saved[0], saved[1], weight, (2, 3), (0, 3), wanted)
    return *_viewed(x.shape, of_x), *_viewed([-1], *others)


def _by_channel(x: Tensor, *tensors: Tensor | None) -> list[Any]:
    return _viewed([x.shape[1]] + [1] * (x.dim() - 2), *tensors)


@replaces("native_batch_norm", "_native_batch_norm_legit")
def _batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *options: Any
) -> tuple[Tensor, ...]:
    *running, is_training, momentum, eps = options
    x = x.contiguous(memory_format=suggest_memory_format(x))  # for the result's layout
    affine, axes = _by_channel(x, weight, bias), (0, *range(2, x.dim()))
    if not is_training:
        only_if(running and all(average is not None for average in running))
        mean, variance = _by_channel(x, *running)
        return (
            _normalized(x, mean, variance.double(), eps, *affine)[0],
            x.new_empty(0),
            x.new_empty(0),
        )
    mean, variance = moments(x, axes)
    count = count_along(x, axes)
    unbiased = apply("divide", apply("multiply", variance, count), count - 1)
    for average, new in zip(running, (mean, unbiased), strict=False):
        if average is not None:
            average.copy_(apply("lerp", average.double(), new.flatten(), momentum))
    y, mean, scale = _normalized(x, mean, variance, eps, *affine)
    return y, mean.flatten(), scale.flatten()


@replaces("native_batch_norm_backward")
def _batch_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor,
    running_variance: Tensor,
    mean: Tensor,
    scale: Tensor,
    is_training: bool,
    eps: float,
    wanted: Sequence[bool],
) -> Gradients:
    if not is_training:
        mean = running_mean
        scale = apply("inverse_deviation", running_variance.double(), p=eps).to(x.dtype)
    mean, scale, weight = _by_channel(x, mean, scale, weight)
    axes, factor = (0, *range(2, x.dim())), scale if weight is None else scale * weight
    level, along, count = (
        total(grad, axes),
        total(x, axes, PRODUCTS, mean, grad),
        count_along(x, axes),
    )
    of_x = None
    if wanted[0] and is_training:
        of_x = _of_input(grad, x, mean, scale, level / count, along / count, factor)
    elif wanted[0]:
        of_x = grad * factor
    return of_x, *_viewed([-1], along * scale if wanted[1] else None, level if wanted[2] else None)


@replaces("_weight_norm_interface")
def _weight_norm(v: Tensor, g: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    norms = total(v, [axis for axis in range(v.dim()) if axis != dim], SQUARES).sqrt().to(v.dtype)
    return v * (g / norms), norms


@replaces("_weight_norm_interface_backward")
def _weight_norm_backward(grad: Tensor, v: Tensor, g: Tensor, norms: Tensor, dim: int) -> Gradients:
    axes = [axis for axis in range(v.dim()) if axis != dim]
    of_g = total(v, axes, PRODUCTS, y=grad).to(v.dtype) / norms
    return torch.addcmul(grad, v, of_g / norms, value=-1) * (g / norms), of_g
