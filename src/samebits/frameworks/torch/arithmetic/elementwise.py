"""Arithmetic on single elements, with PyTorch's rules for dtypes and broadcasting."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.arithmetic.dispatch import FLOATS, promoted
from samebits.frameworks.torch.arithmetic.loops import Operand, apply
from samebits.frameworks.torch.arithmetic.table import ELEMENTWISE, replaces
from samebits.frameworks.torch.kernels.catalogue import only_if
from samebits.frameworks.torch.kernels.overrides import Arguments, Op, deliver, family_of, outs_of
from samebits.frameworks.torch.kernels.tensors import wide
from samebits.probe.patches import Function

formula = partial(replaces, table=ELEMENTWISE)

# Of integers, these give integers. So does a division that rounds.
_KEEP_INTEGERS = {"add", "addcmul", "mul", "pow", "relu", "rsub", "sub"}
# Of integers, these give floats. The rest refuse integers.
MAKE_FLOATS = {"div", "rsqrt", "sigmoid", "sqrt"}
_FULL = FLOATS[:2]


class Loop(NamedTuple):
    """A formula's answer when one loop of the C library computes it, which can work in place."""

    name: str
    operands: tuple[Operand, ...]
    p: float = 0.0


def by_formula(compute: Function, op: Op, native: Function, arguments: Arguments) -> Any:
    """Promote the operands, compute in float32 or float64, and round once."""
    places, count, target = _signature(op)
    values = list(arguments.values())[:count]
    dtypes = {values[n].dtype for n in places if isinstance(values[n], Tensor)}
    dtype = dtypes.pop() if len(dtypes) == 1 else None
    if dtype not in _FULL or complex in map(type, values):
        dtype = promoted(*(values[n] for n in places))
        if not (dtype.is_floating_point or dtype.is_complex):
            if family_of(op) not in MAKE_FLOATS or arguments.rounding_mode:
                only_if(family_of(op) in _KEEP_INTEGERS or arguments.rounding_mode)
                return native(arguments)
            dtype = torch.get_default_dtype()
        only_if(dtype in FLOATS or (dtype.is_complex and compute in _OF_COMPLEX))
        for n in places:
            if isinstance(values[n], Tensor):
                values[n] = values[n].to(wide(dtype))
        if dtype.is_complex or not any(isinstance(values[n], Tensor) for n in places):
            for n in places:
                values[n] = torch.as_tensor(values[n], dtype=wide(dtype), device="cpu")
            compute = _OF_COMPLEX[compute] if dtype.is_complex else compute
    out, result = arguments.get(target), compute(*values)
    if type(result) is Loop:
        is_in_place = out is result.operands[0]
        result = apply(result.name, *result.operands, p=result.p, may_overwrite=is_in_place)
    if result is out or (out is None and result.dtype is dtype):
        return result
    if out is None:
        return result.to(dtype)
    only_if(torch.can_cast(dtype, out.dtype) and (target != "self" or out.shape == result.shape))
    return deliver(op, arguments, result.to(dtype).to(out.dtype))


@cache
def _signature(op: Op) -> tuple[list[int], int, str]:
    """Return the operands' positions, the number of inputs, and the name of what is written."""
    inputs = [argument for argument in op._schema.arguments if not argument.is_out]
    places = [
        position
        for position, argument in enumerate(inputs)
        if str(argument.type) == "Tensor" or argument.name in ("self", "exponent")
    ]
    target = "self" if op._schema.name.endswith("_") else next(iter(outs_of(op)), "")
    return places, len(inputs), target


def loop_of(name: str) -> Callable[..., Loop]:
    """Return a formula that hands all its arguments to the loop of this name."""
    return lambda *operands: Loop(name, operands)


@formula("add")
def _add(a: Operand, b: Operand, alpha: float) -> Loop:
    return Loop("add_scaled", (a, b), alpha)


@formula("sub")
def _sub(a: Operand, b: Operand, alpha: float) -> Loop:
    return Loop("add_scaled", (a, b), -alpha)


@formula("rsub")
def _rsub(a: Operand, b: Operand, alpha: float) -> Loop:
    return Loop("add_scaled", (b, a), -alpha)


@formula("mul")
def _mul(a: Operand, b: Operand) -> Loop:
    return Loop("multiply", (a, b))


@formula("div")
def _div(a: Operand, b: Operand, rounding: str | None = None) -> Loop | Tensor:
    only_if(rounding in (None, "trunc", "floor"))
    if rounding == "floor":
        return torch.floor_divide(a, b)
    return apply("divide", a, b).trunc_() if rounding else Loop("divide", (a, b))


@formula("addcmul")
def _addcmul(a: Tensor, b: Tensor, c: Tensor, value: float) -> Loop:
    return Loop("addcmul", (a, b, c), value)


@formula("addcdiv")
def _addcdiv(a: Tensor, b: Tensor, c: Tensor, value: float) -> Loop:
    return Loop("addcdiv", (a, b, c), value)


@formula("pow")
def _pow(base: Operand, exponent: Operand) -> Loop | Tensor:
    if not isinstance(exponent, Tensor):
        if exponent in (0.5, -0.5):
            return Loop("sqrt" if exponent > 0 else "rsqrt", (base,))
        if exponent in (1, 2, 3):
            square = apply("multiply", base, base) if exponent == 3 else base
            return Loop("multiply", (square, base if exponent > 1 else 1))
    return Loop("pow", (base, exponent))


for _name in "lerp", "relu", "rsqrt", "sigmoid", "sqrt":
    ELEMENTWISE[_name] = loop_of(_name)


def _add_complex(a: Tensor, b: Tensor, alpha: complex) -> Tensor:
    only_if(not isinstance(alpha, complex))
    parts = torch.view_as_real(a), torch.view_as_real(b)
    return torch.complex(*apply("add_scaled", *parts, p=alpha.real).unbind(-1))


def _mul_complex(a: Tensor, b: Tensor) -> Tensor:
    return torch.complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


# These are what rotary embeddings use.
_OF_COMPLEX: dict[Function, Function] = {
    _add: _add_complex,
    _sub: lambda a, b, alpha: _add_complex(a, b, -alpha),
    _mul: _mul_complex,
}
