"""How tensors lie in memory, which is all that a call of the library is planned by."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.kernels.catalogue import only_if

Layout = tuple[Sequence[int], Sequence[int], torch.dtype]  # a shape, strides and a dtype


def layout_of(x: Tensor | None) -> Any:
    """Return a tensor's layout, or None for None."""
    return None if x is None else (x.shape, x.stride(), x.dtype)


def broadcast_strides(layout: Layout, shape: Sequence[int]) -> list[int]:
    """Return the strides of a tensor that is expanded to a shape."""
    sizes, strides, _ = layout
    only_if((new := len(shape) - len(sizes)) >= 0)
    only_if(all(n in (1, whole) for n, whole in zip(sizes, shape[new:], strict=True)))
    return [0] * new + [0 if n == 1 else step for n, step in zip(sizes, strides, strict=True)]


def strides_in_order(shape: Sequence[int], like: Sequence[int]) -> tuple[int, ...]:
    """Return the strides of dense memory whose axes are in the order of other strides."""
    strides, step = [0] * len(shape), 1
    for dim in sorted(range(len(shape)), key=lambda d: (like[d], shape[d] > 1, -d)):
        strides[dim], step = step, step * max(shape[dim], 1)
    return tuple(strides)
