"""The backward of `grid_sample`, in two and three dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod

import torch
from torch import Tensor

from samebits.kernels.catalogue import only_if, replaces
from samebits.kernels.interpolation import cubic
from samebits.kernels.sampling import Cells, Tap, slope_of, weight_of
from samebits.kernels.tensors import piece_size, widened

LINEAR, NEAREST, CUBIC = range(3)
ZEROS, BORDER, REFLECTION = range(3)
_A = -0.75


def _brought_inside(
    place: Tensor, size: int, padding: int, align_corners: bool
) -> tuple[Tensor, Tensor | float]:
    """The place that the padding stands for, and its derivative."""
    slope: Tensor | float = 1
    if padding == REFLECTION:
        low, span = (0, size - 1) if align_corners else (-0.5, size)
        if not span:
            return torch.zeros_like(place), 0
        place = place - low
        slope, place = torch.where(place < 0, -1, 1), place.abs()
        rest, is_even = place.fmod(span), (place / span).floor() % 2 == 0
        place, slope = (
            torch.where(is_even, rest, span - rest) + low,
            torch.where(is_even, slope, -slope),
        )
    if padding != ZEROS:
        place, slope = place.clamp(0, size - 1), ((place > 0) & (place < size - 1)) * slope
    return place, slope


def _cubic_slope(distance: Tensor) -> Tensor:
    x = distance.abs()
    near, far = (3 * (_A + 2) * x - 2 * (_A + 3)) * x, (3 * _A * x - 10 * _A) * x + 8 * _A
    return torch.where(x <= 1, near, far) * distance.sign()


def taps_along(
    cells: Cells,
    axis: int,
    size: int,
    coordinate: Tensor,
    mode: int,
    padding: int,
    align_corners: bool,
) -> tuple[list[Tap], Tensor | float]:
    """The taps of coordinates from -1 to 1, and how fast the place moves with the coordinate."""
    stretch = (size - 1) / 2 if align_corners else size / 2
    place = (coordinate + 1) * stretch - (0 if align_corners else 0.5)
    if mode == CUBIC:  # here the padding applies to each tap
        taps, left = [], place.floor()
        for offset in range(-1, 3):
            cell, _ = _brought_inside(left + offset, size, padding, align_corners)
            distance = place - left - offset
            taps.append(cells.tap(axis, cell, cubic(distance, _A), _cubic_slope(distance)))
        return taps, stretch
    place, slope = _brought_inside(place, size, padding, align_corners)
    if mode == NEAREST:
        return [cells.tap(axis, place.round(), torch.ones_like(place))], 0
    return cells.linear_taps(axis, place), slope * stretch


def _backward(
    dims: int,
    grad: Tensor,
    images: Tensor,
    grid: Tensor,
    mode: int,
    padding: int,
    align_corners: bool,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, Tensor]:
    only_if(images.dim() == grid.dim() == dims + 2 and grid.shape[-1] == dims)
    only_if(len(images) == len(grid) and grad.shape == (*images.shape[:2], *grid.shape[1:-1]))
    only_if(grad.dtype == images.dtype == grid.dtype and grad.is_floating_point())
    only_if(all(images.shape[2:]) and (mode != CUBIC or dims == 2))
    values, sums = Cells.of(images), Cells(images) if wanted[0] else None
    grads = grad.transpose(0, 1).flatten(1)  # (channels, samples)
    places = grid.reshape(-1, dims)
    grid_grad = torch.zeros_like(places, memory_format=torch.contiguous_format)
    # Natively a NaN gradient reaches the grid through an absent tap, except in these kernels.
    skips_absent = mode == LINEAR and (dims == 3 or not grad.is_cpu)

    step = piece_size(len(places), len(places) * (len(grads) + 16))
    for start in range(0, len(places), step):
        piece = slice(start, min(start + step, len(places)))
        own, coordinates = widened(grads[:, piece]), widened(places[piece]).unbind(1)[::-1]
        image = torch.arange(piece.start, piece.stop, device=grid.device) // prod(grid.shape[1:-1])
        axes, speeds = zip(
            *(
                taps_along(
                    values, axis, images.shape[2 + axis], coordinate, mode, padding, align_corners
                )
                for axis, coordinate in enumerate(coordinates)
            ),
            strict=True,
        )
        moves = own.new_zeros(dims, len(image))
        for index, taps in values.corners(image, axes):
            if sums is not None:
                sums.add(index, own * weight_of(taps))
            if wanted[1] and mode != NEAREST:
                pull = values.read(index).mul_(own).sum(0)
                for axis in range(dims):
                    move = pull * slope_of(taps, axis)
                    moves[axis] += (
                        move.masked_fill_(index == values.outside, 0) if skips_absent else move
                    )
        for axis, speed in enumerate(speeds):
            grid_grad[piece, dims - 1 - axis] = moves[axis] * speed
    del values, grads
    image_grad = sums and images.new_empty(images.shape).copy_(sums.images())
    return image_grad, grid_grad.view(grid.shape)


@replaces("cudnn_grid_sampler_backward")
def _cudnn_backward(images: Tensor, grid: Tensor, grad: Tensor) -> tuple[Tensor | None, Tensor]:
    return _backward(2, grad, images, grid, LINEAR, ZEROS, True, (True, True))


for _n in 2, 3:
    replaces(f"grid_sampler_{_n}d_backward")(partial(_backward, _n))
