"""The one sum of products from which matrix products, convolutions and attention are made."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Sequence
from functools import lru_cache
from math import ceil, prod

import torch
from torch import Tensor

from samebits.frameworks.torch.arithmetic.library import address, in_use
from samebits.frameworks.torch.kernels.catalogue import only_if

_MOST_AXES = 8
_A, _B, _OUT = range(3)
_Layout = tuple[torch.Size, tuple[int, ...], torch.dtype]
_Axis = tuple[int, tuple[int, ...]]  # a size, and its strides in a, b, the output and the bias


def contract(
    out: Tensor, a: Tensor, b: Tensor, batch_dims: int, k_dims: int, bias: Tensor | None = None
) -> Tensor:
    """Fill out[*batch, *m, *n] with the sum over k of a[*batch, *m, *k] * b[*batch, *n, *k].

    The bias is broadcast, and added last. Any strides will do.
    """
    library = in_use[out.dtype]
    tensors = a, b, out, out if bias is None else bias.expand(out.shape)
    layouts = [(x.shape, x.stride(), x.dtype) for x in tensors]
    layout, is_swapped = _plan(library, batch_dims, k_dims, *layouts)
    if is_swapped:
        a, b = b, a
    pointers = address(out), address(a), address(b), None if bias is None else address(bias)
    library.contract(layout, torch.get_num_threads(), *pointers)
    return out


def product(a: Tensor, b: Tensor, bias: Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """Multiply matrices, or equal batches of them."""
    out = a.new_empty((*a.shape[:-1], b.shape[-1])) if out is None else out
    return contract(out, a, b.mT, a.dim() - 2, 1, bias)


@lru_cache(maxsize=4096)
def _plan(
    library: ctypes.CDLL, batch_dims: int, k_dims: int, *layouts: _Layout
) -> tuple[bytes, bool]:
    (a, in_a, _), (b, in_b, _), (out, in_out, _), (_, in_bias, _) = layouts
    a_end, b_end = len(a) - k_dims, len(b) - k_dims  # where k begins
    only_if(len({dtype for *_, dtype in layouts}) == 1 and min(a_end, b_end) >= batch_dims)
    only_if(a[:batch_dims] == b[:batch_dims] and a[a_end:] == b[b_end:])
    only_if(out == a[:a_end] + b[batch_dims:b_end] and len(out) <= 3 * _MOST_AXES)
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
    lanes = ctypes.c_long.in_dll(library, "lanes").value
    is_swapped = _cost(swapped, lanes) < _cost(straight, lanes)
    words = [word for axes in (swapped if is_swapped else straight) for word in _index(axes)]
    return array("q", words).tobytes(), is_swapped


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
