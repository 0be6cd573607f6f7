"""Interpolation and `grid_sample`, with the taps that the deterministic kernels use."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.arithmetic.dispatch import by_kernel
from samebits.frameworks.torch.arithmetic.loops import apply
from samebits.frameworks.torch.arithmetic.table import HANDLERS, KERNELS
from samebits.frameworks.torch.kernels import grid_sample
from samebits.frameworks.torch.kernels.catalogue import REPLACEMENTS, only_if
from samebits.frameworks.torch.kernels.interpolation import TAPS, axes_of
from samebits.frameworks.torch.kernels.overrides import Arguments, Op, deliver, outs_of
from samebits.frameworks.torch.kernels.sampling import Cells, weight_of
from samebits.frameworks.torch.kernels.separable import Axis
from samebits.frameworks.torch.kernels.tensors import new_like
from samebits.probe.patches import Function


def _taps(axis: Axis, x: Tensor, dim: int) -> list[tuple[Tensor, Tensor]]:
    """List each tap's cells, and its weights in a shape that multiplies `x` along `dim`."""
    index, weight = axis.table(x.dtype, x.device)
    weights = weight.T.reshape(-1, axis.outputs, *[1] * (x.dim() - 1 - dim))
    return list(zip(index.clamp(max=axis.inputs - 1).T, weights, strict=True))


def _resize(taps: Function, x: Tensor, sizes: Sequence[int], *options: Any) -> Tensor:
    out = new_like(x, [*x.shape[:2], *sizes])
    for dim, axis in reversed(list(enumerate(axes_of(taps, out, sizes, x.shape, *options), 2))):
        sums: Any = 0
        for cells, weights in _taps(axis, x, dim):
            sums = apply(
                "addcmul", sums, x.index_select(dim, cells), weights, p=1, may_overwrite=True
            )
        x = sums
    return out.copy_(x)


def _resize_any(taps: Function, op: Op, native: Function, arguments: Arguments) -> Tensor:
    """Bytes are resized as floats, since PyTorch's ways with them depend on the processor."""
    kernel = partial(_resize, taps)
    if arguments.self.dtype is not torch.uint8:
        return by_kernel(kernel, op, native, arguments)
    x, *options = (value for name, value in arguments.items() if name not in outs_of(op))
    return deliver(op, arguments, kernel(x.float(), *options).round_().clamp_(0, 255).to(x.dtype))


def _resize_backward(
    taps: Function, grad: Tensor, sizes: Sequence[int], shape: list[int], *options: Any
) -> Tensor:
    out = new_like(grad, shape)
    for dim, axis in enumerate(axes_of(taps, grad, sizes, shape, *options), 2):
        sums = grad.new_zeros([*grad.shape[:dim], axis.inputs, *grad.shape[dim + 1 :]])
        for cells, weights in _taps(axis, grad, dim):
            sums.index_add_(dim, cells, grad * weights)
        grad = sums
    return out.copy_(grad)


def _sample(
    dims: int, images: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool
) -> Tensor:
    only_if(images.dim() == grid.dim() == dims + 2 and grid.shape[-1] == dims)
    only_if(len(images) == len(grid) and images.dtype == grid.dtype)
    only_if(mode != grid_sample.CUBIC or dims == 2)
    cells, places = Cells.of(images), grid.reshape(-1, dims).unbind(1)[::-1]
    axes = [
        grid_sample.taps_along(cells, axis, size, place, mode, padding, align_corners)[0]
        for axis, (size, place) in enumerate(zip(images.shape[2:], places, strict=True))
    ]
    image = torch.arange(len(grid)).repeat_interleave(prod(grid.shape[1:-1]))
    sums = images.new_zeros(images.shape[1], len(image))
    for index, taps in cells.corners(image, axes):
        sums.addcmul_(cells.read(index), weight_of(taps))
    return sums.unflatten(1, grid.shape[:-1]).transpose(0, 1).contiguous()


for _backward, _of_axis in TAPS.items():
    HANDLERS[_backward.removesuffix("_backward")] = partial(_resize_any, _of_axis)
    KERNELS[_backward] = partial(_resize_backward, _of_axis)
for _dims in 2, 3:
    KERNELS[f"grid_sampler_{_dims}d"] = partial(_sample, _dims)
    _backward = f"grid_sampler_{_dims}d_backward"
    KERNELS[_backward] = REPLACEMENTS[_backward].kernel
