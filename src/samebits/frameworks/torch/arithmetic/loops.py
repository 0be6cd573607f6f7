"""Applies a formula of the C library to each element of some tensors."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.arithmetic.library import address, in_use
from samebits.frameworks.torch.kernels.catalogue import only_if

Operand = Tensor | float
_MOST_OPERANDS = 7
_C_TYPES = {torch.float32: ctypes.c_float, torch.float64: ctypes.c_double}


class _Plan(NamedTuple):
    layout: bytes
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    fits_first: bool  # the result lies in memory as the first operand does
    reach: list[int]  # how many bytes each operand spans


def apply(name: str, *operands: Operand, p: float = 0.0, may_overwrite: bool = False) -> Tensor:
    """Return a formula's values. The operands are broadcast, and the tensors have one dtype.

    With `may_overwrite`, the result is the first operand if that can hold it.
    """
    plan = _plan(
        *[(x.shape, x.stride(), x.dtype) if isinstance(x, Tensor) else None for x in operands]
    )
    numbers, pointers = [], array("Q")
    for x in operands:
        if isinstance(x, Tensor):
            pointers.append(address(x))
        else:
            numbers.append(_C_TYPES[plan.dtype](x))
            pointers.append(ctypes.addressof(numbers[-1]))
    if may_overwrite and plan.fits_first and not _overlap(pointers, plan.reach):
        out: Any = operands[0]
    else:
        out = torch.empty_strided(plan.shape, plan.strides, dtype=plan.dtype, device="cpu")
    library = in_use[plan.dtype]
    loop, threads = getattr(library, "loop_" + name), torch.get_num_threads()
    library.apply(loop, plan.layout, threads, p, address(out), pointers.tobytes())
    return out


def _overlap(pointers: Sequence[int], reach: list[int]) -> bool:
    return any(-reach[n] < pointers[n] - pointers[0] < reach[0] for n in range(1, len(reach)))


def strides_in_order(shape: Sequence[int], like: Sequence[int]) -> tuple[int, ...]:
    """Return the strides of dense memory whose axes are in the order of other strides."""
    strides, step = [0] * len(shape), 1
    for dim in sorted(range(len(shape)), key=lambda d: (like[d], shape[d] > 1, -d)):
        strides[dim], step = step, step * max(shape[dim], 1)
    return tuple(strides)


@lru_cache(maxsize=4096)
def _plan(*operands: tuple[torch.Size, tuple[int, ...], torch.dtype] | None) -> _Plan:
    dtypes = {operand[2] for operand in operands if operand}
    only_if(len(dtypes) == 1 and dtypes <= _C_TYPES.keys())
    (dtype,) = dtypes
    layouts = [operand[:2] if operand else ((), ()) for operand in operands]
    dims = max(len(sizes) for sizes, _ in layouts)
    padded = [(1,) * (dims - len(sizes)) + tuple(sizes) for sizes, _ in layouts]
    shape = tuple(next((n for n in sizes if n != 1), 1) for sizes in zip(*padded, strict=True))
    only_if(all(n in (1, whole) for sizes in padded for n, whole in zip(sizes, shape, strict=True)))
    steps = [
        [0 if n == 1 else s for n, s in zip(sizes, (0,) * (dims - len(own)) + own, strict=True)]
        for sizes, (_, own) in zip(padded, layouts, strict=True)
    ]
    # As in PyTorch, the first operand that is not broadcast gives the result its layout.
    model = next((own for sizes, own in layouts if sizes == shape and all(own)), range(dims, 0, -1))
    strides = strides_in_order(shape, model)

    axes: list[list[int]] = []
    for dim in sorted((d for d in range(dims) if shape[d] != 1), key=strides.__getitem__):
        here = [own[dim] for own in steps] + [0] * (_MOST_OPERANDS - len(steps))
        if axes and here == [step * axes[-1][0] for step in axes[-1][1:]]:
            axes[-1][0] *= shape[dim]
        else:
            axes.append([shape[dim], *here])
    axes = axes or [[1] + [0] * _MOST_OPERANDS]
    layout = array(
        "q", [prod(shape), len(operands), len(axes), *(n for axis in axes for n in axis)]
    )
    fits_first = layouts[0][0] == shape and operands[0] is not None
    fits_first &= all(n == 1 or a == b for n, a, b in zip(shape, steps[0], strides, strict=True))
    last = [sum((n - 1) * step for n, step in zip(shape, own, strict=True)) for own in steps]
    reach = [(offset + 1) * dtype.itemsize for offset in last]
    return _Plan(layout.tobytes(), shape, strides, dtype, fits_first, reach)
