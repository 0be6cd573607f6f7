"""Tells whether tensors have moved against their gradients, from a sample of their values."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch import digest

_TENSORS, _VALUES = 16, 256  # that are sampled, and of each
_ENOUGH_SIGNS = 24  # so many hardly agree by chance


class Slope(NamedTuple):
    """A sample of some tensors' values and of their gradients."""

    tensors: dict[int, weakref.ref[Tensor]]  # by their position among those that were given
    values: list[float]
    gradients: list[float]


def slope_of(tensors: Sequence[Tensor], gradients: Sequence[Tensor | None]) -> Slope:
    """Sample those of the tensors that have a real gradient."""
    slope = Slope({}, [], [])
    for position, (tensor, gradient) in enumerate(zip(tensors, gradients, strict=True)):
        is_plain = gradient is not None and digest.is_dense(gradient) and digest.is_dense(tensor)
        if gradient is None or not is_plain or len(slope.tensors) == _TENSORS:
            continue
        if tensor.is_floating_point() and gradient.shape == tensor.shape:
            slope.tensors[position] = weakref.ref(tensor)
            slope.values.extend(_sample(tensor))
            slope.gradients.extend(_sample(gradient))
    return slope


def has_gone_down(slope: Slope) -> bool:
    """Tell whether the sampled tensors themselves have mostly moved against their gradients."""
    tensors = [tensor for ref in slope.tensors.values() if (tensor := ref()) is not None]
    products = [move * gradient for move, gradient in _moves(slope, tensors) if move and gradient]
    return sum(product < 0 for product in products) > 0.75 * len(products)


def is_exactly_down(slope: Slope, successors: Sequence[Tensor]) -> bool:
    """Tell whether other tensors lie so nearly down the slope that they cannot do so by chance.

    The first update of nearly any method has the gradient's direction, or at least its signs.
    """
    pairs = _moves(slope, [successors[position] for position in slope.tensors])
    products = [move * gradient for move, gradient in pairs if move and gradient]
    if len(products) >= _ENOUGH_SIGNS and sum(p < 0 for p in products) >= 0.9 * len(products):
        return True
    lengths = math.prod(math.hypot(*column) for column in zip(*pairs, strict=True))
    return len(products) > 1 and sum(products) < -0.9999 * lengths


def _moves(slope: Slope, tensors: Sequence[Tensor]) -> list[tuple[float, float]]:
    """Pair the change of each sampled value with its gradient."""
    now = [value for tensor in tensors if tensor.is_floating_point() for value in _sample(tensor)]
    if len(now) != len(slope.values):
        return []
    return [(a - b, g) for a, b, g in zip(now, slope.values, slope.gradients, strict=True)]


def _sample(tensor: Tensor) -> list[float]:
    flat = tensor.detach().reshape(-1)
    values: list[float] = torch._C.TensorBase.tolist(flat[:: len(flat) // _VALUES + 1])
    return values
