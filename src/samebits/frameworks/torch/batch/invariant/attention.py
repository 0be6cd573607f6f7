"""Attention, in blocks that depend only on position. A block of masked keys adds exact zeros."""

from __future__ import annotations

from functools import partial, reduce
from math import inf, nan, prod

import torch
from torch import Tensor

from samebits.frameworks.torch.batch.invariant.groups import (
    Draw,
    blocks,
    is_even,
    larger_off_cpu,
    smallest_alike,
)
from samebits.frameworks.torch.batch.invariant.pointwise import evenly
from samebits.frameworks.torch.kernels.catalogue import only_if
from samebits.frameworks.torch.kernels.overrides import Arguments
from samebits.frameworks.torch.kernels.tensors import wide, widened

_HEADS = 32  # in one call


def attend(arguments: Arguments) -> Tensor:
    """Compute `scaled_dot_product_attention`, without dropout, for groups of heads in turn."""
    query, key, value, mask = arguments.query, arguments.key, arguments.value, arguments.attn_mask
    only_if(query.dtype == key.dtype == value.dtype and key.shape[-2] == value.shape[-2])
    only_if(query.shape[-1] == key.shape[-1] and not (arguments.is_causal and mask is not None))
    if arguments.enable_gqa:
        key, value = (t.repeat_interleave(query.shape[-3] // t.shape[-3], -3) for t in (key, value))
    batch = torch.broadcast_tensors(*(t[..., :0, :0] for t in (query, key, value)))[0].shape[:-2]
    queries, keys = query.shape[-2], key.shape[-2]
    if arguments.is_causal:
        mask = query.new_ones(queries, keys, dtype=torch.bool).tril_()
    scale = query.shape[-1] ** -0.5 if arguments.scale is None else arguments.scale
    tensors = [t.expand(*batch, -1, -1) for t in (query, key, value)]
    masks = None if mask is None else torch.atleast_2d(mask).expand(*batch, -1, -1)

    size = larger_off_cpu(_HEADS, query)
    # Over whole blocks, so that the answer holds for every length that has these blocks.
    shapes = tuple((blocks(t.shape[-2])[-1].stop, t.shape[-1]) for t in tensors)
    count, like, trial = prod(batch), widened(query[..., :0]), partial(_trial, shapes)
    if not is_even(("attention", shapes), like, partial(trial, size)):
        size = 1
    size = smallest_alike(("attention", shapes), like, trial, count, size)
    cut = [_in_blocks(tensor, -(-count // size) * size) for tensor in tensors]
    result = query.new_empty(count, queries, value.shape[-1])
    for start in range(0, count, size):
        heads = slice(start, start + size)
        own = None if masks is None else _picked(masks, heads).expand(-1, queries, keys)
        group = _attend_group([[block[heads] for block in t] for t in cut], keys, own, scale)
        result[heads] = group[: count - start, :queries]
    result = result.view(*batch, queries, -1)
    # The fused kernels lay their result out as the queries are, and programs view it so.
    is_fused = result.shape == query.shape and query.dim() == 4 and not query.is_contiguous()
    return torch.empty_like(query).copy_(result) if is_fused else result


def _in_blocks(tensor: Tensor, heads: int) -> list[Tensor]:
    """(..., length, width) to blocks of (heads, block's length, width), filled up with zeros."""
    found = []
    for cut in blocks(tensor.shape[-2]):
        part = tensor[..., cut, :]
        block = part.new_zeros(heads, cut.stop - cut.start, part.shape[-1], dtype=wide(part.dtype))
        real = block[: prod(part.shape[:-2]), : part.shape[-2]]
        real.view(part.shape).copy_(part)
        found.append(block)
    return found


def _picked(masks: Tensor, heads: slice) -> Tensor:
    batch = masks.shape[:-2]
    if not any(masks.stride()[:-2]):  # all heads share it
        return masks[(0,) * len(batch)][None]
    nth = torch.arange(heads.start, heads.stop, device=masks.device).clamp_(max=prod(batch) - 1)
    return masks[tuple(nth // prod(batch[axis + 1 :]) % size for axis, size in enumerate(batch))]


def _trial(shapes: tuple[tuple[int, int], ...], size: int, draw: Draw) -> Tensor:
    cut = [_in_blocks(draw(*shape).expand(size, -1, -1), size) for shape in shapes]
    return _attend_group(cut, shapes[1][0], None, 1.0)


def _attend_group(cut: list[list[Tensor]], count: int, mask: Tensor | None, scale: float) -> Tensor:
    """Attend, given the blocks of the queries, keys and values. `count` of the keys are real."""
    queries, keys, values = cut
    cuts, results = blocks(count), []
    for rows, own in zip(blocks(sum(block.shape[1] for block in queries)), queries, strict=True):
        scores = [own.bmm(block.mT).mul_(scale) for block in keys]
        scores[-1][:, :, count - cuts[-1].start :] = -inf
        if mask is not None:
            for block, columns in zip(scores, cuts, strict=True):
                _hide(block, mask[:, rows, columns])
        highest = reduce(torch.maximum, (block.amax(2, keepdim=True) for block in scores))
        highest.nan_to_num_(nan, inf, 0)
        weights = [evenly(torch.exp_, block.sub_(highest)) for block in scores]
        sums = reduce(Tensor.add_, (block.sum(2, keepdim=True) for block in weights))
        mixed = reduce(Tensor.add_, map(torch.bmm, weights, values))
        # A sum is at least 1, or 0 in a row with no key. Adding 0 turns -0 into what padding gives.
        results.append(mixed.div_(sums.clamp_(min=1)).add_(0))
    return torch.cat(results, 1)


def _hide(scores: Tensor, mask: Tensor) -> None:
    real = scores[:, : mask.shape[1], : mask.shape[2]]
    if mask.dtype == torch.bool:
        real.masked_fill_(~mask, -inf)
    else:
        real.add_(mask)
