"""The backward of `grid_sample`, in two and three dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod

import torch
from torch import Tensor

from samebits.frameworks.torch.kernels.catalogue import only_if, replaces
from samebits.frameworks.torch.kernels.sampling import Cells, Tap, add_slope, weight_of
from samebits.frameworks.torch.kernels.tensors import piece_size, widened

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
        distance = place.abs()
        rest = distance.sub_((distance / (2 * span)).floor_(), alpha=2 * span)
        place, slope = rest.minimum(2 * span - rest) + low, place.sign() * (span - rest).sign()
    if padding != ZEROS:
        place = place.clamp(0, size - 1)
        slope = (place * (size - 1 - place)).sign_() * slope  # zero at the edges
    return place, slope


def _cubic_terms(share: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The weight and the slope of each of four taps, for a place so far past the second."""
    halves = []
    for t, sign in (share, 1), (1 - share, -1):
        far = _A * t * (t - 1) ** 2, sign * _A * (3 * t - 1) * (t - 1)
        near = ((_A + 2) * t - (_A + 3)) * t * t + 1, sign * (3 * (_A + 2) * t - 2 * (_A + 3)) * t
        halves.append([far, near])
    return halves[0] + halves[1][::-1]


def taps_along(
    cells: Cells,
    axis: int,
    size: int,
    coordinate: Tensor,
    mode: int,
    padding: int,
    align_corners: bool,
) -> tuple[list[Tap], Tensor | float]:
    """Return the taps of coordinates from -1 to 1, and how fast the place moves with them."""
    stretch = (size - 1) / 2 if align_corners else size / 2
    place = (coordinate + 1) * stretch - (0 if align_corners else 0.5)
    if mode == CUBIC:  # here the padding applies to each tap
        taps, left = [], place.floor()
        for offset, terms in enumerate(_cubic_terms(place - left), -1):
            cell, _ = _brought_inside(left + offset, size, padding, align_corners)
            taps.append(cells.tap(axis, cell, *terms))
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
    places, sizes = grid.reshape(-1, dims), images.shape[2:]
    grid_grad = torch.zeros_like(places, memory_format=torch.contiguous_format)
    # Natively a NaN gradient reaches the grid through an absent tap, except in these kernels.
    skips_absent = mode == LINEAR and (dims == 3 or not grad.is_cpu)

    tables = 32 if mode == CUBIC else 16  # values a sample, for its taps
    step = piece_size(len(places), len(places) * (len(grads) + tables), tables // 2)
    for start in range(0, len(places), step):
        piece = slice(start, min(start + step, len(places)))
        own, coordinates = widened(grads[:, piece]), widened(places[piece]).unbind(1)[::-1]
        image = torch.arange(piece.start, piece.stop, device=grid.device) // prod(grid.shape[1:-1])
        along = (
            taps_along(values, axis, sizes[axis], coordinate, mode, padding, align_corners)
            for axis, coordinate in enumerate(coordinates)
        )
        axes, speeds = zip(*along, strict=True)
        moves = own.new_zeros(dims, len(image))
        for index, taps in values.corners(image, axes):
            if sums is not None:
                sums.add(index, own * weight_of(taps))
            if wanted[1] and mode != NEAREST:
                pull = values.read(index).mul_(own).sum(0)
                if skips_absent:
                    pull.masked_fill_(index >= values.outside, 0)
                for axis in range(dims):
                    add_slope(moves[axis], pull, taps, axis)
        for axis, speed in enumerate(speeds):
            torch.mul(moves[axis], speed, out=grid_grad[piece, dims - 1 - axis])
    del values, grads
    image_grad = None if sums is None else images.new_empty(images.shape).copy_(sums.images())
    return image_grad, grid_grad.view(grid.shape)


@replaces("cudnn_grid_sampler_backward")
def _cudnn_backward(images: Tensor, grid: Tensor, grad: Tensor) -> tuple[Tensor | None, Tensor]:
    return _backward(2, grad, images, grid, LINEAR, ZEROS, True, (True, True))


for _n in 2, 3:
    replaces(f"grid_sampler_{_n}d_backward")(partial(_backward, _n))
