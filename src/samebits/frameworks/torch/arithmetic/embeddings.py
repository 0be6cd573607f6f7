"""`index_add` and the embeddings, which add rows in the order of their indices."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.arithmetic.dispatch import exact_serially, serially, widened
from samebits.frameworks.torch.arithmetic.table import HANDLERS, replaces
from samebits.frameworks.torch.kernels.overrides import Arguments, Op
from samebits.probe.patches import Function

SUM, MEAN, MAX = range(3)


@replaces("index_add", table=HANDLERS)
def _index_add(op: Op, native: Function, arguments: Arguments) -> Any:
    if arguments.alpha != 1 and arguments.source.is_floating_point():
        arguments = arguments.but(source=arguments.source * arguments.alpha, alpha=1)
    return exact_serially(op, native, arguments)


def _table_of(
    terms: Tensor, indices: Tensor, rows: int, padding: int, by_frequency: bool
) -> Tensor:
    if by_frequency:
        terms = terms / indices.bincount()[indices, None]
    table = terms.new_zeros(rows, terms.shape[1]).index_add_(0, indices.long(), terms)
    if padding >= 0:
        table[padding] = 0
    return table


@replaces("embedding_dense_backward")
def _embedding_backward(grad: Tensor, indices: Tensor, *options: Any) -> Tensor:
    return _table_of(grad.reshape(-1, grad.shape[-1]), indices.flatten(), *options)


def _bags_of(indices: Tensor, offsets: Tensor) -> Tensor:
    return (
        torch.searchsorted(offsets.contiguous(), torch.arange(len(indices)).to(offsets), right=True)
        - 1
    )


@replaces("_embedding_bag", "_embedding_bag_forward_only", table=HANDLERS)
def _bag(op: Op, native: Function, arguments: Arguments) -> Any:
    out, *others = serially(native, arguments)  # for its checks, and the integers that it returns
    if arguments.mode != MAX:
        indices, factors = arguments.indices, arguments.per_sample_weights
        bags = _bags_of(indices, arguments.offsets)
        is_used = (indices != arguments.padding_idx) & (bags < len(out))
        terms, bags = widened(arguments.weight[indices[is_used]]), bags[is_used]
        terms = terms if factors is None else terms * factors[is_used, None]
        sums = terms.new_zeros(out.shape).index_add_(0, bags, terms)
        counts = bags.bincount(minlength=len(out)).clamp(min=1)
        out.copy_(sums / counts[:, None] if arguments.mode == MEAN else sums)
    return out, *others


@replaces("_embedding_bag_dense_backward")
def _bag_backward(
    grad: Tensor,
    indices: Tensor,
    bags: Tensor,
    sizes: Tensor,
    largest: Tensor,
    rows: int,
    by_frequency: bool,
    mode: int,
    factors: Tensor | None,
    padding: int,
) -> Tensor:
    if mode == MAX:
        is_full = sizes[: len(grad)] > 0
        table = grad.new_zeros(rows, grad.shape[1])
        return table.scatter_add_(0, largest[is_full].long(), grad[is_full])
    terms = (grad / sizes[: len(grad), None].clamp(min=1) if mode == MEAN else grad)[bags]
    terms = terms if factors is None else terms * factors[:, None]
    return _table_of(terms, indices, rows, padding, by_frequency)


@replaces("_embedding_bag_per_sample_weights_backward")
def _factors_backward(
    grad: Tensor,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    bags: Tensor,
    mode: int,
    padding: int,
) -> Tensor:
    sums = (grad[_bags_of(indices, offsets).clamp(max=len(grad) - 1)] * weight[indices]).sum(1)
    return sums.masked_fill_(indices == padding, 0)
