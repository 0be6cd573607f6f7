"""Elementwise functions. A CPU's vector loop and its scalar tail can round differently.

So the values are laid out in one line, and padded until no thread's share has a tail.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from samebits.frameworks.torch.batch.invariant.groups import padded
from samebits.frameworks.torch.batch.invariant.table import form_of
from samebits.frameworks.torch.kernels.overrides import Arguments, Op, call, outs_of
from samebits.frameworks.torch.kernels.tensors import unpermuted, widened

_LOOP = 128  # elements; a multiple of every vector loop's stride
_UNSHARED = 2048  # no kernel splits fewer among threads
_SHARE = 32768  # every kernel uses all threads once each would get so many


def _without_tails(count: int) -> int:
    threads = 1 if count <= _UNSHARED else torch.get_num_threads()
    unit = _LOOP * threads
    return -(-max(count, _SHARE * threads if threads > 1 else 0) // unit) * unit


def evenly(function: Callable[..., Any], *tensors: Tensor) -> Any:
    """Apply an elementwise function so that every element goes through the vector loop.

    The result keeps the first tensor's order in memory, as natively.
    """
    first = tensors[0]
    if (
        len(tensors) == 1
        and first.is_contiguous()
        and _without_tails(first.numel()) == first.numel()
    ):
        if isinstance(result := function(first.view(-1)), Tensor):
            return result.view(first.shape)
        return tree_map_only(Tensor, lambda line: line.view(first.shape), result)
    # A single number stays as it is, since it takes another part in choosing the result's type.
    is_spread = [
        t.dim() > 0 or (n == 0 and not any(o.dim() for o in tensors)) for n, t in enumerate(tensors)
    ]
    spread = torch.broadcast_tensors(
        *(t for t, wanted in zip(tensors, is_spread, strict=True) if wanted)
    )
    lead = next((t for t in spread if 0 not in t.stride()), None)
    order = sorted(range(spread[0].dim()), key=lambda d: 0 if lead is None else -lead.stride()[d])
    shape, count = spread[0].permute(order).shape, spread[0].numel()
    lines = (padded(t.permute(order).reshape(-1), [_without_tails(count)], 1) for t in spread)
    result = function(
        *(next(lines) if wanted else t for t, wanted in zip(tensors, is_spread, strict=True))
    )
    return tree_map_only(Tensor, lambda line: unpermuted(line[:count].view(shape), order), result)


@form_of(
    "celu",
    "elu",
    "gelu",
    "hardsigmoid",
    "hardswish",
    "mish",
    "polar",
    "silu",
    "softplus",
    "floor_divide",
    "softshrink",
    "hardshrink",
)
def pointwise(op: Op, arguments: Arguments) -> Any:
    """Run any elementwise operation through `evenly`."""
    outs = {name: arguments[name].new_empty(0) for name in outs_of(op)}
    names = [n for n, value in arguments.items() if isinstance(value, Tensor) and n not in outs]

    def function(*lines: Tensor) -> Any:
        return call(op, arguments.but(**dict(zip(names, lines, strict=True)), **outs))

    return evenly(function, *(arguments[name] for name in names))


@form_of("add", "sub", "rsub", "mul", "div")
def _arithmetic(op: Op, arguments: Arguments) -> Any:
    operands = [value for value in arguments.values() if isinstance(value, Tensor)]
    is_real = not any(operand.is_complex() for operand in operands)
    # A kernel may take a lone half-precision value for a number, and work with it more precisely.
    is_wide = all(
        operand.element_size() > 2 or not operand.is_floating_point() for operand in operands
    )
    if is_real and is_wide and arguments.alpha in (None, 1) and arguments.rounding_mode is None:
        return call(op, arguments)  # one correctly rounded operation
    return pointwise(op, arguments)


@form_of("glu")
def _glu(op: Op, arguments: Arguments) -> Tensor:
    value, gate = widened(arguments.self).chunk(2, arguments.dim)
    return (value * evenly(torch.sigmoid, gate)).to(arguments.self.dtype)


@form_of("log_sigmoid_forward")
def _log_sigmoid(op: Op, arguments: Arguments) -> tuple[Tensor, Tensor]:
    values = arguments.self.contiguous()
    if values.is_cpu:
        return evenly(torch.ops.aten.log_sigmoid_forward, values)
    return torch.ops.aten.log_sigmoid_forward(values)  # its second result is empty there
