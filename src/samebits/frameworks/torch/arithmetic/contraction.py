"""The one sum of products from which matrix products, convolutions and attention are made."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from math import ceil, prod

import torch
from torch import Tensor

from samebits.frameworks.torch.arithmetic.layouts import (
    Layout,
    broadcast_strides,
    layout_of,
    strides_in_order,
)
from samebits.frameworks.torch.arithmetic.library import CPU, address, in_use, planned, thread_count
from samebits.frameworks.torch.kernels.catalogue import only_if

_MOST_AXES = 8
_A, _B, _OUT = range(3)
_Plan = tuple[Callable[..., object], bool]  # the library's function, and whether a and b swap
_Axis = tuple[int, tuple[int, ...]]  # a size, and its strides in a, b, the output and the bias


def contract(
    out: Tensor, a: Tensor, b: Tensor, batch_dims: int, k_dims: int, bias: Tensor | None = None
) -> Tensor:
    """Fill out[*batch, *m, *n] with the sum over k of a[*batch, *m, *k] * b[*batch, *n, *k].

    The bias is broadcast, and added last. Any strides will do.
    """
    _run(_plan(batch_dims, k_dims, *map(layout_of, (a, b, out, bias))), out, a, b, bias)
    return out


def product(a: Tensor, b: Tensor, bias: Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """Multiply matrices, or equal batches of them."""
    allocate, plan = _plan_product(*map(layout_of, (a, b, out, bias)))
    out = allocate() if out is None else out
    _run(plan, out, a, b, bias)
    return out


def _run(plan: _Plan, out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None) -> None:
    run, is_swapped = plan
    first, second = (b, a) if is_swapped else (a, b)
    of_bias = None if bias is None else address(bias)
    run(thread_count(), address(out), address(first), address(second), of_bias)


@planned
def _plan_product(
    a: Layout, b: Layout, out: Layout | None, bias: Layout | None
) -> tuple[Callable[[], Tensor], _Plan]:
    (shape, strides, dtype), dims = b, len(a[0])
    transposed = (*shape[:-2], *shape[:-3:-1]), (*strides[:-2], *strides[:-3:-1]), dtype
    sizes = *a[0][:-1], shape[-1]
    dense = strides_in_order(sizes, range(dims, 0, -1))
    allocate = partial(torch.empty_strided, sizes, dense, dtype=dtype, device=CPU)
    return allocate, _plan(dims - 2, 1, a, transposed, out or (sizes, dense, dtype), bias)


@planned
def _plan(
    batch_dims: int, k_dims: int, first: Layout, second: Layout, result: Layout, bias: Layout | None
) -> _Plan:
    (a, in_a, dtype), (b, in_b, _), (out, in_out, _) = first, second, result
    a, b, in_bias = tuple(a), tuple(b), broadcast_strides(bias or result, out)
    a_end, b_end = len(a) - k_dims, len(b) - k_dims  # where k begins
    only_if({second[2], result[2], (bias or result)[2]} == {dtype} and dtype in in_use)
    only_if(min(a_end, b_end) >= batch_dims)
    only_if(a[:batch_dims] == b[:batch_dims] and a[a_end:] == b[b_end:])
    only_if(out == a[:a_end] + b[batch_dims:b_end])
    shift = a_end - batch_dims
    batch = [(a[d], (in_a[d], in_b[d], in_out[d], in_bias[d])) for d in range(batch_dims)]
    m = [(a[d], (in_a[d], 0, in_out[d], in_bias[d])) for d in range(batch_dims, a_end)]
    n = [
        (b[d], (0, in_b[d], in_out[d + shift], in_bias[d + shift]))
        for d in range(batch_dims, b_end)
    ]
    k = [(a[d], (in_a[d], in_b[d], 0, 0)) for d in range(-k_dims, 0)]
    straight = [_merged(axes) for axes in (batch, m, n, k)]
    swapped = [[(size, (s[1], s[0], *s[2:])) for size, s in straight[i]] for i in (0, 2, 1, 3)]
    lanes = ctypes.c_long.in_dll(in_use[dtype], "lanes").value
    is_swapped = _cost(swapped, lanes) < _cost(straight, lanes)
    words = [word for axes in (swapped if is_swapped else straight) for word in _index(axes)]
    return partial(in_use[dtype].contract, array("q", words).tobytes()), is_swapped


def _merged(axes: Sequence[_Axis]) -> list[_Axis]:
    """Join axes that follow each other in every operand, and put the innermost first."""
    merged: list[_Axis] = []
    for size, strides in reversed(axes):
        if merged and strides == tuple(step * merged[-1][0] for step in merged[-1][1]):
            merged[-1] = size * merged[-1][0], merged[-1][1]
        elif size != 1:
            merged.append((size, strides))
    only_if(len(merged) <= _MOST_AXES)
    return merged or [(1, (0, 0, 0, 0))]


def _cost(indices: list[list[_Axis]], lanes: int) -> float:
    """Estimate the cycles when vectors run along n. The bits are the same either way."""
    _, m, n, k = indices
    rows, columns, terms = (prod(size for size, _ in axes) for axes in (m, n, k))
    in_b, in_out = n[0][1][_B], n[0][1][_OUT]
    multiplying = ceil(rows / 6) * 3 * max(ceil(columns / lanes), 1.5) * terms
    packing = columns * terms * ceil(rows / 768) * (0.3 if in_b == 1 else 0.8)
    storing = rows * columns * ceil(terms / 256) * (0.2 if in_out == 1 else 2)
    return multiplying + packing + storing


def _index(axes: list[_Axis]) -> list[int]:
    sizes, strides = zip(*axes, strict=True)
    padding = (0,) * (_MOST_AXES - len(axes))
    rows = sizes, *zip(*strides, strict=True)
    return [prod(sizes), len(axes), *(word for row in rows for word in row + padding)]
