"""Attention, as two products and a softmax. Queries are taken a block at a time, to save memory."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf, sqrt

import torch
from torch import Tensor

from samebits.frameworks.torch.arithmetic.contraction import product
from samebits.frameworks.torch.arithmetic.dispatch import widened
from samebits.frameworks.torch.arithmetic.loops import apply
from samebits.frameworks.torch.arithmetic.sums import OF_ATTENTION, PRODUCTS, softmax, total
from samebits.frameworks.torch.arithmetic.table import HANDLERS, replaces
from samebits.frameworks.torch.kernels.catalogue import only_if
from samebits.frameworks.torch.kernels.overrides import Arguments, Op
from samebits.probe.patches import Function

_QUERIES = 256  # as many as a contraction has in a block, so the keys' gradients are one too


class _Attention:
    """The tensors of one call, each [batch, head, position, feature]."""

    def __init__(self, arguments: Arguments) -> None:
        given = arguments.query, arguments.key, arguments.value
        only_if(not arguments.dropout_p and all(x.dim() == 4 for x in given))
        self.dtype, self.is_causal = given[0].dtype, arguments.is_causal
        self.q, self.k, self.v = map(widened, given)
        self.sharing = self.q.shape[1] // self.k.shape[1]  # heads of queries for each of keys
        if self.sharing > 1:
            self.k, self.v = (x.repeat_interleave(self.sharing, 1) for x in (self.k, self.v))
        self.scale = 1 / sqrt(self.q.shape[3]) if arguments.scale is None else arguments.scale
        self.mask = None if arguments.attn_mask is None else arguments.attn_mask.to(self.q.dtype)

    def weights(self) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Yield each block of queries, with its weights and the logarithms of their sums."""
        queries, keys = self.q.shape[2], self.k.shape[2]
        for first in range(0, queries, _QUERIES):
            block = slice(first, first + _QUERIES)
            scores = product(self.q[:, :, block], self.k.mT)
            mask = self.mask
            if mask is not None and mask.shape[-2] > 1:
                mask = mask[..., block, :]
            if self.is_causal:
                future = scores.new_full((scores.shape[2], keys), -inf).triu_(first + 1)
                mask = future if mask is None else mask + future
            offset = 0 if mask is None else mask
            scores = apply("scale_and_shift", scores, offset, p=self.scale, may_overwrite=True)
            only_if(scores.is_contiguous())
            log_sums = scores.new_empty(scores.shape[:3])
            yield block, softmax(scores, OF_ATTENTION, scores, log_sums), log_sums

    def new_like(self, x: Tensor) -> Tensor:
        """Allocate a gradient with its positions before its heads, as PyTorch does."""
        batch, heads, positions, features = x.shape
        return x.new_empty((batch, positions, heads, features)).transpose(1, 2)


@replaces("_scaled_dot_product_flash_attention_for_cpu", table=HANDLERS)
def _forward(op: Op, native: Function, arguments: Arguments) -> tuple[Tensor, Tensor]:
    call = _Attention(arguments)
    out, log_sums = torch.empty_like(call.q), call.new_like(call.q[..., :1])[..., 0]
    for block, weights, logarithms in call.weights():
        product(weights, call.v, out=out[:, :, block])
        log_sums[:, :, block] = logarithms
    return out.to(call.dtype), log_sums


@replaces("_scaled_dot_product_flash_attention_for_cpu_backward", table=HANDLERS)
def _backward(op: Op, native: Function, arguments: Arguments) -> tuple[Tensor, ...]:
    call, grad = _Attention(arguments), widened(arguments.grad_out)
    of_q, of_k, of_v = map(call.new_like, (call.q, call.k, call.v))
    for block, weights, _ in call.weights():
        pulls = product(grad[:, :, block], call.v.mT)
        means = total(pulls, [3], PRODUCTS, y=weights).to(pulls.dtype)
        slopes = apply("softmax_backward", pulls, weights, means, p=call.scale, may_overwrite=True)
        product(slopes, call.k, out=of_q[:, :, block])
        for sums, a, b in (of_k, slopes, call.q), (of_v, weights, grad):
            if block.start:
                sums += product(a.mT, b[:, :, block])
            else:
                product(a.mT, b[:, :, block], out=sums)
    if call.sharing > 1:
        of_k, of_v = (x.unflatten(1, (-1, call.sharing)).sum(2) for x in (of_k, of_v))
    return tuple(x.to(call.dtype) for x in (of_q, of_k, of_v))
