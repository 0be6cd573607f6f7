"""The backward of linear, cubic and antialiased interpolation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil

import torch
from torch import Tensor

from samebits.frameworks.torch.kernels.catalogue import only_if, replaces
from samebits.frameworks.torch.kernels.separable import Axis, Taps, gradient


def _cubic(distance: Tensor, a: float) -> Tensor:
    """Keys' kernel. PyTorch takes a = -0.75, and -0.5 when it antialiases."""
    x = distance.abs()
    near = ((a + 2) * x - (a + 3)) * x * x + 1
    far = ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return torch.where(x <= 1, near, torch.where(x < 2, far, 0))


def _step(inputs: int, outputs: int, align_corners: bool, scale: float | None) -> float:
    if align_corners:
        return (inputs - 1) / (outputs - 1) if outputs > 1 else 0
    return 1 / scale if scale and scale > 0 else inputs / outputs


def _sources(cells: Tensor, step: float, align_corners: bool) -> Tensor:
    if align_corners:
        return cells * step
    return torch.add(cells.new_full((), -0.5), cells + 0.5, alpha=step)  # fused, as natively


def _copy_taps(inputs: int, outputs: int, dtype: torch.dtype, device: torch.device) -> Taps:
    index = torch.arange(outputs, device=device)[:, None]
    return Taps(index, torch.ones_like(index, dtype=dtype))


def _linear_taps(
    inputs: int,
    outputs: int,
    dtype: torch.dtype,
    device: torch.device,
    step: float,
    align_corners: bool,
) -> Taps:
    cells = torch.arange(outputs, dtype=dtype, device=device)
    source = _sources(cells, step, align_corners).clamp(min=0)
    left = source.long().clamp(max=inputs - 1)
    share = (source - left).clamp(0, 1)
    right = (left + 1).clamp(max=inputs - 1)
    return Taps(torch.stack([left, right], 1), torch.stack([1 - share, share], 1))


def _cubic_taps(
    inputs: int,
    outputs: int,
    dtype: torch.dtype,
    device: torch.device,
    step: float,
    align_corners: bool,
) -> Taps:
    source = _sources(torch.arange(outputs, dtype=dtype, device=device), step, align_corners)
    left, offsets = source.floor()[:, None], torch.arange(-1, 3, device=device)
    weight = _cubic(source[:, None] - left - offsets, -0.75)
    return Taps((left.long() + offsets).clamp(0, inputs - 1), weight)


def _antialiased_taps(
    radius: int,
    inputs: int,
    outputs: int,
    dtype: torch.dtype,
    device: torch.device,
    step: float,
    align_corners: bool,
) -> Taps:
    stretch = max(step, 1)
    centre = (torch.arange(outputs, dtype=dtype, device=device)[:, None] + 0.5) * step
    first = ((centre - radius * stretch).double() + 0.5).long().clamp(min=0)
    end = ((centre + radius * stretch).double() + 0.5).long().clamp(max=inputs)
    index = first + torch.arange(2 * ceil(radius * stretch) + 1, device=device)
    distance = (index - centre + 0.5) / stretch
    weight = (1 - distance.abs()).clamp(min=0) if radius == 1 else _cubic(distance, -0.5)
    weight = torch.where(index < end, weight, 0)
    total = weight.sum(1, keepdim=True)
    return Taps(torch.where(index < end, index, inputs), weight / torch.where(total == 0, 1, total))


TAPS: dict[str, Callable[..., Taps]] = {
    "upsample_linear1d_backward": _linear_taps,
    "upsample_bilinear2d_backward": _linear_taps,
    "upsample_trilinear3d_backward": _linear_taps,
    "upsample_bicubic2d_backward": _cubic_taps,
    "_upsample_bilinear2d_aa_backward": partial(_antialiased_taps, 1),
    "_upsample_bicubic2d_aa_backward": partial(_antialiased_taps, 2),
}


def axes_of(
    taps: Callable[..., Taps],
    grad: Tensor,
    output_size: Sequence[int],
    input_size: Sequence[int],
    align_corners: bool,
    *scales: float | None,
) -> list[Axis]:
    """Describe each resized axis, given the arguments of an interpolation's backward."""
    only_if(len(output_size) == len(scales) == len(input_size) - 2)
    only_if(grad.is_floating_point() and min(*output_size, *input_size[2:]) > 0)
    only_if(list(grad.shape) == [*input_size[:2], *output_size])
    if list(output_size) == list(input_size[2:]) and not (grad.is_cpu and taps is _linear_taps):
        return [Axis(_copy_taps, size, size) for size in output_size]
    axes = []
    for inputs, outputs, scale in zip(input_size[2:], output_size, scales, strict=True):
        if inputs == outputs and grad.is_cpu and taps is _linear_taps:
            axes.append(Axis(_doubled_taps, inputs, outputs))
        else:
            step = _step(inputs, outputs, align_corners, scale)
            axes.append(Axis(taps, inputs, outputs, (step, align_corners)))
    return axes


def _doubled_taps(inputs: int, outputs: int, dtype: torch.dtype, device: torch.device) -> Taps:
    """The CPU copies each axis that keeps its size, as one whole tap and one of weight zero."""
    index, weight = _copy_taps(inputs, outputs, dtype, device)
    return Taps(index.repeat(1, 2), torch.cat([weight, 0 * weight], 1))


def _backward(taps: Callable[..., Taps], grad: Tensor, *geometry: object) -> Tensor:
    return gradient(grad, axes_of(taps, grad, *geometry))  # type: ignore[arg-type]


for _family, _taps in TAPS.items():
    replaces(_family)(partial(_backward, _taps))
