"""Attention, in blocks that depend only on position. A block of masked keys adds exact zeros."""

from __future__ import annotations

from functools import partial
from math import inf, prod

import torch
from torch import Tensor

from samebits.batch.invariant.groups import Draw, blocks, is_even, larger_off_cpu, padded
from samebits.batch.invariant.pointwise import evenly
from samebits.kernels.catalogue import only_if
from samebits.kernels.overrides import Arguments
from samebits.kernels.tensors import widened

_HEADS = 32  # in one call


def attend(arguments: Arguments) -> Tensor:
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
    if not is_even(("attention", shapes), widened(query[..., :0]), partial(_trial, size, shapes)):
        size = 1
    result = query.new_empty(prod(batch), queries, value.shape[-1])
    for start in range(0, len(result), size):
        # A short last group repeats its last head.
        heads = torch.arange(start, start + size, device=query.device).clamp_(max=len(result) - 1)
        index = [heads // prod(batch[axis + 1 :]) % length for axis, length in enumerate(batch)]
        queried, keyed, valued = (_picked(tensor, index, size) for tensor in tensors)
        own = None if masks is None else _picked(masks, index, size)
        group = _attend_group(queried, keyed, valued, own, scale)
        result[start : start + size] = group[: len(result) - start, :queries]
    return result.view(*batch, queries, -1)


def _picked(tensor: Tensor, index: list[Tensor], size: int) -> Tensor:
    if not any(tensor.stride()[:-2]):  # all heads share it
        return tensor[(0,) * len(index)].expand(size, -1, -1)
    return tensor[tuple(index)]


def _trial(size: int, shapes: tuple[tuple[int, int], ...], draw: Draw) -> Tensor:
    query, key, value = (draw(*shape).expand(size, -1, -1) for shape in shapes)
    return _attend_group(query, key, value, None, 1.0)


def _cut(tensor: Tensor, cut: slice) -> Tensor:
    return padded(widened(tensor[:, cut]), (len(tensor), cut.stop - cut.start, tensor.shape[2]))


def _attend_group(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float
) -> Tensor:
    cuts, count = blocks(key.shape[1]), key.shape[1]
    keys, values = [_cut(key, cut).mT for cut in cuts], [_cut(value, cut) for cut in cuts]
    if mask is not None:
        mask = mask.expand(-1, query.shape[1], count)
    results = []
    for rows in blocks(query.shape[1]):
        own = _cut(query, rows)
        scores = [own.bmm(block).mul_(scale) for block in keys]
        scores[-1][:, :, count - cuts[-1].start :] = -inf
        for block, cut in zip(scores, cuts, strict=True) if mask is not None else ():
            part = mask[:, rows, cut]  # type: ignore[index]
            real = block[:, : part.shape[1], : part.shape[2]]
            real.masked_fill_(~part, -inf) if part.dtype == torch.bool else real.add_(part)
        highest = torch.stack([block.amax(2, keepdim=True) for block in scores]).amax(0)
        highest.masked_fill_(highest == -inf, 0)
        sums = torch.zeros_like(highest)
        mixed = own.new_zeros(*own.shape[:2], value.shape[2])
        for block, block_values in zip(scores, values, strict=True):
            weights = evenly(torch.exp_, block.sub_(highest))
            sums += weights.sum(2, keepdim=True)
            mixed += weights.bmm(block_values)
        results.append(mixed.div_(sums.masked_fill_(sums == 0, 1)))  # a row with no key gives zeros
    return torch.cat(results, 1)
