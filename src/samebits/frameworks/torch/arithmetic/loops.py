"""Applies a formula of the C library to each element of some tensors."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Callable
from functools import partial
from itertools import chain
from math import prod
from struct import Struct
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.arithmetic.layouts import Layout, broadcast_strides, strides_in_order
from samebits.frameworks.torch.arithmetic.library import CPU, address, in_use, planned, thread_count
from samebits.frameworks.torch.kernels.catalogue import only_if

Operand = Tensor | float
_MOST_OPERANDS = 7


class _Plan(NamedTuple):
    run: Callable[[bytes], int]
    pack: Callable[..., bytes]  # the number of threads, p, and the output's and operands' addresses
    allocate: Callable[[], Tensor]
    fits_first: bool  # the result lies in memory as the first operand does


def apply(name: str, *operands: Operand, p: float = 0.0, may_overwrite: bool = False) -> Tensor:
    """Return a formula's values. The operands are broadcast, and the tensors have one dtype.

    With `may_overwrite`, the result is the first operand if that can hold it.
    """
    layouts: list[Any] = []
    words: list[float] = []
    for x in operands:
        if isinstance(x, Tensor):
            layouts.append((x.shape, x.stride(), x.dtype))
            words.append(address(x))
        else:
            layouts.append(None)
            words.append(x)
    run, pack, allocate, fits_first = _plan(name, *layouts)
    if may_overwrite and fits_first and run(pack(thread_count(), p, words[0], *words)):
        return operands[0]  # type: ignore[return-value]
    out = allocate()
    run(pack(thread_count(), p, address(out), *words))
    return out


@planned
def _plan(name: str, *operands: Layout | None) -> _Plan:
    dtypes = {operand[2] for operand in operands if operand}
    only_if(len(dtypes) == 1 and dtypes <= in_use.keys())
    (dtype,) = dtypes
    layouts = [operand or ((), (), dtype) for operand in operands]
    dims = max(len(sizes) for sizes, _, _ in layouts)
    padded = [(1,) * (dims - len(sizes)) + tuple(sizes) for sizes, _, _ in layouts]
    shape = tuple(next((n for n in sizes if n != 1), 1) for sizes in zip(*padded, strict=True))
    steps = [broadcast_strides(layout, shape) for layout in layouts]
    # As in PyTorch, the first operand that is not broadcast gives the result its layout.
    model = next(
        (own for sizes, own, _ in layouts if sizes == shape and all(own)), range(dims, 0, -1)
    )
    strides = strides_in_order(shape, model)

    axes: list[list[int]] = []
    for dim in sorted((d for d in range(dims) if shape[d] != 1), key=strides.__getitem__):
        here = [own[dim] for own in steps] + [0] * (_MOST_OPERANDS - len(steps))
        if axes and here == [step * axes[-1][0] for step in axes[-1][1:]]:
            axes[-1][0] *= shape[dim]
        else:
            axes.append([shape[dim], *here])
    axes = axes or [[1] + [0] * _MOST_OPERANDS]
    fits_first = layouts[0][0] == shape and operands[0] is not None
    fits_first &= all(n == 1 or a == b for n, a, b in zip(shape, steps[0], strides, strict=True))
    last = [sum((n - 1) * step for n, step in zip(shape, own, strict=True)) for own in steps]
    reach = [n + 1 if operand else 0 for n, operand in zip(last, operands, strict=True)]
    reach += [0] * (_MOST_OPERANDS - len(reach))
    library = in_use[dtype]
    loop = ctypes.cast(getattr(library, f"loop_{name}"), ctypes.c_void_p).value
    layout = array("q", [loop or 0, prod(shape), len(operands), len(axes), *reach, *chain(*axes)])
    return _Plan(
        partial(library.apply, layout.tobytes()),
        Struct("qdQ" + "".join("Q" if operand else "d" for operand in operands)).pack,
        partial(torch.empty_strided, shape, strides, dtype=dtype, device=CPU),
        fits_first,
    )
