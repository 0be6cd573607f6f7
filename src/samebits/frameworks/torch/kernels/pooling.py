"""The backward of average and max pooling, and unpooling."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.kernels.catalogue import only_if, replaces
from samebits.frameworks.torch.kernels.separable import Axis, Taps, gradient
from samebits.frameworks.torch.kernels.tensors import fill_in_pieces, new_like, widened


def _window_taps(inputs: int, first: Tensor, end: Tensor, longest: int, weight: Tensor) -> Taps:
    index = first[:, None] + torch.arange(longest, device=first.device)
    return Taps(torch.where(index < end[:, None], index, inputs), weight[:, None].expand_as(index))


def _adaptive_taps(inputs: int, outputs: int, dtype: torch.dtype, device: torch.device) -> Taps:
    cells = torch.arange(outputs, device=device)
    first, end = cells * inputs // outputs, ((cells + 1) * inputs + outputs - 1) // outputs
    longest = inputs // outputs + 2 * bool(inputs % outputs)
    return _window_taps(inputs, first, end, longest, 1 / (end - first).to(dtype))


def _sliding_taps(
    inputs: int,
    outputs: int,
    dtype: torch.dtype,
    device: torch.device,
    kernel: int,
    stride: int,
    padding: int,
    counts_padding: bool,
    divisor: int | None,
) -> Taps:
    first = torch.arange(outputs, device=device) * stride - padding
    end = (first + kernel).clamp(max=inputs + padding)
    padded = end - first
    first, end = first.clamp(min=0), end.clamp(max=inputs)
    count = padded if counts_padding else end - first
    count = count if divisor is None else torch.full_like(count, divisor)
    return _window_taps(inputs, first, end, kernel, 1 / count.to(dtype))


def _check(grad: Tensor, image: Tensor, dims: int) -> None:
    only_if(image.dim() - dims in (1, 2) and grad.shape[:-dims] == image.shape[:-dims])
    only_if(grad.dtype == image.dtype and grad.is_floating_point())


def adaptive_axes(dims: int, grad: Tensor, image: Tensor) -> list[Axis]:
    """Describe the windows of an adaptive pool along each of the last `dims` axes."""
    _check(grad, image, dims)
    only_if(min(*grad.shape[1:], *image.shape[1:]) > 0)
    return [Axis(_adaptive_taps, image.shape[d], grad.shape[d]) for d in range(-dims, 0)]


def sliding_axes(
    grad: Tensor,
    image: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> list[Axis]:
    """Describe the windows along each axis, given the arguments of `avg_pool3d`'s backward."""
    _check(grad, image, 3)
    only_if(divisor != 0)
    per_axis = [list(v) * 3 if len(v) == 1 else v for v in (kernel, stride or kernel, padding)]
    divisors = [None] * 3 if divisor is None else [divisor, 1, 1]
    axes = []
    for d, size, step, pad, own in zip(range(-3, 0), *per_axis, divisors, strict=True):
        room = image.shape[d] + 2 * pad - size
        only_if(grad.shape[d] - 1 in (room // step, -(-room // step) if ceil_mode else None))
        options = size, step, pad, counts_padding, own
        axes.append(Axis(_sliding_taps, image.shape[d], grad.shape[d], options))
    return axes


def _adaptive_average_backward(dims: int, grad: Tensor, image: Tensor) -> Tensor:
    return gradient(grad, adaptive_axes(dims, grad, image))


@replaces("avg_pool3d_backward")
def _average_backward(grad: Tensor, *options: Any) -> Tensor:
    return gradient(grad, sliding_axes(grad, *options))


def _max_backward(dims: int, grad: Tensor, image: Tensor, *options: Any) -> Tensor:
    """Each gradient goes to the cell that the native forward chose, so ties break as they did."""
    winners = options[-1]
    _check(grad, image, dims)
    only_if(winners.shape == grad.shape and winners.dtype == torch.int64)
    plane = image.shape[-dims:]

    def compute(grad: Tensor, winners: Tensor) -> Tensor:
        terms = widened(grad).flatten(-dims)
        sums = terms.new_zeros(*terms.shape[:-1], prod(plane))
        return sums.scatter_add_(-1, winners.flatten(-dims), terms).unflatten(-1, plane)

    result = new_like(image, image.shape)
    return fill_in_pieces(result, compute, grad, winners, axes=image.dim() - dims)


def _unpool(
    dims: int, values: Tensor, places: Tensor, size: Sequence[int], *window: Sequence[int]
) -> Tensor:
    """Where places coincide, the last value stays."""
    only_if(values.dim() - dims in (1, 2) and len(size) == dims and values.is_floating_point())
    only_if(places.shape == values.shape and places.dtype == torch.int64 and all(values.shape[1:]))
    only_if(all(len(option) == dims for option in window))
    only_if(not window or all(stride > 0 for stride in window[0]))

    def compute(values: Tensor, places: Tensor) -> Tensor:
        planes = values.new_zeros(*values.shape[:-dims], prod(size))
        return planes.scatter_(-1, places.flatten(-dims), values.flatten(-dims)).unflatten(-1, size)

    result = new_like(values, [*values.shape[:-dims], *size])
    return fill_in_pieces(result, compute, values, places, axes=values.dim() - dims)


replaces("max_pool3d_with_indices_backward")(partial(_max_backward, 3))
for _n in 2, 3:
    replaces(f"_adaptive_avg_pool{_n}d_backward")(partial(_adaptive_average_backward, _n))
    replaces(f"adaptive_max_pool{_n}d_backward")(partial(_max_backward, _n))
    replaces(f"fractional_max_pool{_n}d_backward")(partial(_max_backward, _n))
    replaces(f"max_unpool{_n}d", keys=("CUDA", "CPU"))(partial(_unpool, _n))
