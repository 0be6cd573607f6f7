"""Matrix products in tiles of a fixed shape. The batch may lie along any unsummed axis."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial, reduce
from itertools import pairwise
from math import prod

import torch
from torch import Tensor

from samebits.frameworks.torch.batch.invariant import groups
from samebits.frameworks.torch.batch.invariant.reductions import total
from samebits.frameworks.torch.batch.invariant.table import COMPOSITES, form_of
from samebits.frameworks.torch.kernels.catalogue import only_if
from samebits.frameworks.torch.kernels.overrides import Arguments, Op, call
from samebits.frameworks.torch.kernels.tensors import widened

_ROWS = 128  # fewer spend too long packing the weights; more waste too much on a small batch
_FEWEST_ROWS, _MOST_ROWS = 8, 512
_SIDE, _GROUP = 32, 64  # a batched product's tiles, and how many make a call
_MOST_TERMS = 1 << 22  # that the slow way holds at once
_WEIGHT = "_samebits_is_weight"


def is_weight(tensor: Tensor) -> bool:
    """Tell whether a tensor is a parameter, or is marked as made from one.

    Then its shape and layout are the same for every batch, and it needs no tiles.
    """
    return isinstance(tensor, torch.nn.Parameter) or hasattr(tensor, _WEIGHT)


@form_of("_weight_norm_interface")
def _of_weights_alone(op: Op, arguments: Arguments) -> tuple[Tensor, ...]:
    only_if(is_weight(arguments.v))
    weight, norm = call(op, arguments)
    setattr(weight, _WEIGHT, True)
    return weight, norm


@form_of("t", "_to_copy")
def _still_a_weight(op: Op, arguments: Arguments) -> Tensor:
    result = call(op, arguments)
    if is_weight(arguments.self) and not op._schema.is_mutable:
        setattr(result, _WEIGHT, True)
    return result


def _by_summing(a: Tensor, b: Tensor) -> Tensor:
    """Multiply matrices by elementwise steps: slow, but invariant whatever the libraries do."""
    step = max(1, _MOST_TERMS // b.numel())
    b = widened(b).unsqueeze(-3)
    return torch.cat(
        [total(widened(rows).unsqueeze(-1) * b, [-2]) for rows in a.split(step, -2)], -3
    ).squeeze(-2)


def _scaled(product: Tensor, arguments: Arguments, dtype: torch.dtype) -> Tensor:
    if arguments.beta is None:
        return product.to(dtype)
    product = product * arguments.alpha
    return (
        product.add_(widened(arguments.self) * arguments.beta) if arguments.beta else product
    ).to(dtype)


def _matrix_product(a: Tensor, b: Tensor, arguments: Arguments) -> Tensor:
    only_if(a.dim() == b.dim() == 2 and a.shape[1] == b.shape[0] and a.dtype == b.dtype)
    only_if(a.is_floating_point() and arguments.out_dtype is None)
    dtype, has_weight = a.dtype, is_weight(b)
    a, b = groups.precise(a), groups.precise(b)
    (count, depth), columns, height = a.shape, b.shape[1], groups.larger_off_cpu(_ROWS, a)
    width = columns if has_weight else height
    alpha = 1 if arguments.alpha is None else arguments.alpha
    scales = {"beta": arguments.beta or 0, "alpha": alpha}
    base = arguments.self.expand(count, columns) if arguments.beta else None

    def trial(height: int, draw: groups.Draw) -> Tensor:
        rows = groups.copies(draw(depth), height)
        if not has_weight:
            tile = groups.copies(draw(1).expand(width), height)
            return tile.addmm_(rows, groups.copies(draw(depth), width).T, **scales).flatten()
        other = groups.drawn_like(b, draw)
        return groups.copies(draw(width), height).addmm_(rows, other, **scales)

    key = "mm", depth, width, has_weight and b.stride(), *scales.values()
    if not groups.is_even(key, a, partial(trial, height)):
        return _scaled(_by_summing(a, b), arguments, dtype)

    def tiles() -> Iterator[tuple[int, int]]:
        """Yield first rows and heights. Another height saves time where it gives the same bits."""
        has_many = has_weight and count >= _MOST_ROWS
        top = 0
        if has_many and groups.is_alike(key, a, trial, _MOST_ROWS, height):
            top = count // _MOST_ROWS * _MOST_ROWS
            yield from ((first, _MOST_ROWS) for first in range(0, top, _MOST_ROWS))
        for first in range(top, count, height):
            yield (
                first,
                groups.smallest_alike(key, a, trial, max(count - first, _FEWEST_ROWS), height),
            )

    result = a.new_empty(count, columns, dtype=dtype)
    for left in range(0, columns, width):
        other = b if has_weight else groups.padded(b[:, left : left + width].T, (width, depth)).T
        for top, rows in tiles():
            span = slice(top, top + rows), slice(left, left + width)
            is_only = (
                has_weight and not top and count <= rows
            )  # indexing costs as much as a small product
            target, given = (result, a) if is_only else (result[span], a[span[0]])
            is_whole = has_weight and top + rows <= count and dtype == a.dtype
            tile = target if is_whole else a.new_zeros(rows, width)
            real = tile if is_whole else tile[: target.shape[0], : target.shape[1]]
            if base is not None:
                real.copy_(base if is_only else base[span])
            tile.addmm_(groups.padded(given, (rows, depth)), other, **scales)
            if not is_whole:
                target.copy_(real)
    return result


@form_of("mm")
def _mm(op: Op, arguments: Arguments) -> Tensor:
    return _matrix_product(arguments.self, arguments.mat2, arguments)


@form_of("addmm")
def _addmm(op: Op, arguments: Arguments) -> Tensor:
    return _matrix_product(arguments.mat1, arguments.mat2, arguments)


@form_of("_grouped_mm")
def _by_expert(op: Op, arguments: Arguments) -> Tensor:
    rows, experts = arguments.self, arguments.mat2
    only_if((rows.dim(), experts.dim()) == (2, 3) and arguments.bias is None)
    result = rows.new_zeros(len(rows), experts.shape[2])
    spans = pairwise([0, *torch._C.TensorBase.tolist(arguments.offs)])
    for (start, end), expert in zip(spans, experts, strict=True):
        if end > start:
            setattr(expert, _WEIGHT, True)
            result[start:end] = _matrix_product(rows[start:end], expert, Arguments())
    return result.to(arguments.out_dtype or rows.dtype)


@form_of("mv", "addmv", "dot", "vdot")
def _with_vector(op: Op, arguments: Arguments) -> Tensor:
    a = arguments.self if arguments.mat is None else arguments.mat
    vector = next(arguments[name] for name in ("vec", "tensor", "other") if name in arguments)
    only_if(a.dim() == 1 + ("vec" in arguments) and vector.shape == a.shape[-1:])
    only_if(a.is_floating_point() and a.dtype == vector.dtype)
    return _scaled(total(widened(a) * widened(vector), [-1]).squeeze(-1), arguments, a.dtype)


def _tiles(matrices: Tensor, side: int, cut: slice) -> Tensor:
    """(batch, rows, depth) to (tiles, side, the cut's length)."""
    shape = len(matrices), -(-matrices.shape[1] // side) * side, cut.stop - cut.start
    return groups.padded(widened(matrices[:, :, cut]), shape).view(-1, side, shape[2])


def _batched_product(a: Tensor, b: Tensor) -> Tensor:
    """The summed axis is cut by position too, since it may be a padded sequence."""
    only_if(a.dim() == b.dim() == 3 and (len(a), a.shape[2]) == b.shape[:2])
    only_if(a.is_floating_point() and a.dtype == b.dtype)
    side, group = groups.larger_off_cpu(_SIDE, a, 2), groups.larger_off_cpu(_GROUP, a)
    pairs = [(_tiles(a, side, cut), _tiles(b.mT, side, cut)) for cut in groups.blocks(a.shape[2])]
    like = pairs[0][0]

    def trial(depth: int, draw: groups.Draw) -> Tensor:
        one, other = (groups.copies(draw(depth).expand(side, -1), group) for _ in "ab")
        return groups.copies(draw(1).expand(side, side), group).baddbmm_(one, other.mT).flatten()

    depths = {tiles.shape[2] for tiles, _ in pairs}
    if not all(groups.is_even(("bmm", depth), like, partial(trial, depth)) for depth in depths):
        return _by_summing(a, b)
    grid = len(a), len(like) // len(a), len(pairs[0][1]) // len(a)
    count = prod(grid)
    nth = torch.arange(-(-count // group) * group, device=a.device).clamp_(max=count - 1)
    firsts, seconds = nth // grid[2], nth // prod(grid[1:]) * grid[2] + nth % grid[2]
    sums = like.new_zeros(len(nth), side, side)
    for tile, first, second in zip(*(t.split(group) for t in (sums, firsts, seconds)), strict=True):
        for one, other in pairs:
            tile.baddbmm_(one.index_select(0, first), other.index_select(0, second).mT)
    whole = sums[:count].view(*grid, side, side).transpose(2, 3).reshape(len(a), grid[1] * side, -1)
    return whole[:, : a.shape[1], : b.shape[2]].contiguous()


@form_of("bmm", "baddbmm")
def _bmm(op: Op, arguments: Arguments) -> Tensor:
    a = arguments.batch1 if "batch1" in arguments else arguments.self
    b = arguments.batch2 if "batch1" in arguments else arguments.mat2
    return _scaled(_batched_product(a, b), arguments, arguments.out_dtype or a.dtype)


def _rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(prod(tensor.shape[:-1]), tensor.shape[-1])


@form_of("matmul", table=COMPOSITES)
def _matmul(op: Op, arguments: Arguments) -> Tensor:
    """PyTorch picks between `mm` and `bmm` by sizes and strides. This goes by the ranks alone."""
    a, b = arguments.self, arguments.other
    only_if(min(a.dim(), b.dim()) > 0 and max(a.dim(), b.dim()) > 2)
    only_if(a.shape[-1] == b.shape[-min(2, b.dim())])
    if b.dim() <= 2:
        return (_rows(a) @ b).view(*a.shape[:-1], *b.shape[1:])
    if a.dim() <= 2:
        result = (_rows(b.mT) @ a.t()).view(*b.mT.shape[:-1], *a.shape[:-1])
        return result.mT.contiguous() if a.dim() == 2 else result
    batch = torch.broadcast_tensors(a[..., :0, :0], b[..., :0, :0])[0].shape[:-2]
    a, b = (t.expand(*batch, -1, -1).reshape(prod(batch), *t.shape[-2:]) for t in (a, b))
    return a.bmm(b).view(*batch, a.shape[1], b.shape[2])


@form_of("linear", table=COMPOSITES)
def _linear(op: Op, arguments: Arguments) -> Tensor:
    """PyTorch adds the bias within the product only if the input happens to be contiguous."""
    x, weight, bias = arguments.input, arguments.weight, arguments.bias
    only_if(x.dim() and weight.dim() == 2 and (bias is None or bias.dim() <= 1))
    rows = _rows(x).mm(weight.t()) if bias is None else torch.addmm(bias, _rows(x), weight.t())
    return torch.ops.aten._unsafe_view(rows, [*x.shape[:-1], len(weight)])


@form_of("bilinear", table=COMPOSITES)
def _bilinear(op: Op, arguments: Arguments) -> Tensor:
    """Two short sums, as PyTorch's own. One sum over all the pairs has over twice the error."""
    weight, bias = arguments.weight, arguments.bias
    only_if(weight.dim() == 3 and arguments.input1.shape[-1:] == weight.shape[1:2])
    only_if(arguments.input1.shape[:-1] == arguments.input2.shape[:-1])
    with torch._C._DisableAutocast():  # which has cast the arguments already, if it is to
        halves = torch.nn.functional.linear(arguments.input2, weight.flatten(0, 1))
        result = (halves.unflatten(-1, weight.shape[:2]) * arguments.input1.unsqueeze(-2)).sum(-1)
    return result if bias is None else result + bias


@form_of("tensordot", table=COMPOSITES)
def _tensordot(op: Op, arguments: Arguments) -> Tensor:
    """PyTorch takes another way when the result is a single number, as for a batch of one."""
    count = len(arguments.dims_self)
    a = arguments.self.movedim(arguments.dims_self, list(range(-count, 0)))
    b = arguments.other.movedim(arguments.dims_other, list(range(count)))
    kept, summed = a.shape[: a.dim() - count], a.shape[a.dim() - count :]
    only_if(summed == b.shape[:count])
    return (a.reshape(-1, prod(summed)) @ b.reshape(prod(summed), -1)).view(kept + b.shape[count:])


@form_of("linalg_multi_dot", table=COMPOSITES)
def _in_a_fixed_order(op: Op, arguments: Arguments) -> Tensor:
    only_if(len(arguments.tensors) > 2 and all(t.dim() <= 2 for t in arguments.tensors))
    return reduce(torch.matmul, arguments.tensors)
