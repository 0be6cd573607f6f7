"""The kernels that CUDA chooses by shape, so that a sample depends on the size of its batch."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.cuda.conditions import factors_of
from samebits.frameworks.torch.cuda.reorderings import in_order_of_channels
from samebits.frameworks.torch.kernels import overrides
from samebits.frameworks.torch.kernels.overrides import Arguments, Op
from samebits.probe.patches import Function, Patches
from samebits.probe.session import stable_bits

_PRODUCTS = "mm", "addmm", "bmm", "baddbmm"
LIBRARIES = {"aten::convolution": "cuDNN", **{f"aten::{op}": "cuBLAS" for op in _PRODUCTS}}


def rehearse(patches: Patches) -> None:
    """Have the CPU's products and convolutions add in an order of each shape's own."""
    for name in LIBRARIES:
        op = getattr(torch.ops.aten, name.removeprefix("aten::")).default
        overrides.add(op, "CPU", _convolution if "conv" in name else _product, patches)


def _order_for(terms: int, *operands: Tensor) -> Tensor:
    seed = stable_bits([tuple(operand.shape) for operand in operands]) >> 1
    return torch.randperm(terms, generator=torch.Generator().manual_seed(seed), device="cpu")


def _convolution(op: Op, native: Function, call: Arguments) -> Any:
    if call.transposed or not call.weight.is_floating_point():
        return native(call)
    order = _order_for(call.weight.shape[1], call.input, call.weight)
    return native(in_order_of_channels(call, order))


def _product(op: Op, native: Function, call: Arguments) -> Any:
    left, right = ["batch1", "batch2"] if "batch1" in call else factors_of(call)
    a, b = call[left], call[right]
    if not a.is_floating_point() or a.dim() < 2 or b.dim() < 2 or a.shape[-1] != b.shape[-2]:
        return native(call)
    order = _order_for(a.shape[-1], a, b)
    return native(call.but(**{left: a.index_select(-1, order), right: b.index_select(-2, order)}))
