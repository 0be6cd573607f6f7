"""Arithmetic on single elements, with PyTorch's rules for dtypes and broadcasting."""

from __future__ import annotations

import struct
from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.arithmetic.dispatch import FLOATS, guarded, promoted, rounded
from samebits.frameworks.torch.arithmetic.loops import Operand, apply
from samebits.frameworks.torch.arithmetic.table import ELEMENTWISE, replaces
from samebits.frameworks.torch.kernels.catalogue import DeclinedError, only_if
from samebits.frameworks.torch.kernels.overrides import (
    Arguments,
    Op,
    Shortcut,
    deliver,
    family_of,
    outs_of,
)
from samebits.frameworks.torch.kernels.tensors import wide
from samebits.probe.patches import Function

formula = partial(replaces, table=ELEMENTWISE)

# Of integers, these give integers. So does a division that rounds.
_KEEP_INTEGERS = {"add", "addcmul", "mul", "pow", "relu", "rsub", "sub"}
_KEEP_INTEGERS |= {"floor_divide", "fmod", "remainder"}
# Of integers, these give floats. The rest refuse integers.
MAKE_FLOATS = {"div", "rsqrt", "sigmoid", "sqrt"}
# The formulas of these always answer with a `Loop`, but for a division that rounds.
LOOPS = {"add", "addcdiv", "addcmul", "div", "mul", "rsub", "sub"}


# A formula's answer when one loop of the C library computes it, which can then work in place: the
# loop's name, its operands and its parameter.
Loop = tuple[str, tuple[Operand, ...], float]


class Elementwise(Shortcut):
    """One operation's handler. It promotes, computes in float32 or float64, and rounds once."""

    def __init__(self, op: Op) -> None:
        inputs = [argument for argument in op._schema.arguments if not argument.is_out]
        self._formula, self._count = ELEMENTWISE[family_of(op)], len(inputs)
        self._operands = [
            position
            for position, argument in enumerate(inputs)
            if str(argument.type) == "Tensor" or argument.name in ("self", "exponent")
        ]
        self._is_in_place, self._has_out = op._schema.name.endswith("_"), bool(outs_of(op))
        is_a_loop = family_of(op) in LOOPS and not op.name().endswith("_mode")
        self._is_one_loop = is_a_loop and not self._has_out

    def attempt(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor | None:
        """Answer a call that is one loop on tensors of one dtype."""
        if not self._is_one_loop:
            return None
        try:
            name, operands, p = self._formula(*args, **kwargs)
            out = apply(name, *operands, p=p, may_overwrite=self._is_in_place)
        except (DeclinedError, struct.error):  # other dtypes, bad shapes, a complex number
            return None
        if not self._is_in_place or out is args[0]:
            return out
        return args[0].copy_(out) if out.shape == args[0].shape else None

    def __call__(self, op: Op, native: Function, arguments: Arguments) -> Any:
        """Handle any call."""
        return guarded(self._in_general, op, native, arguments)

    def _in_general(self, op: Op, native: Function, arguments: Arguments) -> Any:
        values, compute = list(arguments.values())[: self._count], self._formula
        dtype = promoted(*(values[n] for n in self._operands))
        if not (dtype.is_floating_point or dtype.is_complex):
            if family_of(op) not in MAKE_FLOATS or arguments.rounding_mode:
                only_if(family_of(op) in _KEEP_INTEGERS or arguments.rounding_mode)
                return native(arguments)
            dtype = torch.get_default_dtype()
        if dtype not in FLOATS:
            only_if(dtype.is_complex and compute in _OF_COMPLEX)
            compute = _OF_COMPLEX[compute]
        keeps_numbers = dtype in FLOATS and any(isinstance(x, Tensor) for x in values)
        for n in self._operands:
            if isinstance(values[n], Tensor) or not keeps_numbers:
                values[n] = torch.as_tensor(values[n], dtype=wide(dtype), device="cpu")
        only_if(dtype.is_complex or complex not in map(type, values))
        if not isinstance(result := compute(*values), Tensor):
            result = apply(result[0], *result[1], p=result[2])
        if not (self._is_in_place or self._has_out):
            return rounded(result, dtype)
        out = arguments[outs_of(op)[0] if self._has_out else "self"]
        only_if(torch.can_cast(dtype, out.dtype) and (self._has_out or out.shape == result.shape))
        return deliver(op, arguments, rounded(rounded(result, dtype), out.dtype))


def use_loops(*families: str) -> None:
    """Have these operations hand all their arguments to the loop of the same name."""
    LOOPS.update(families)
    for name in families:
        ELEMENTWISE[name] = lambda *operands, name=name: (name, operands, 0.0)


@formula("add")
def _add(a: Operand, b: Operand, alpha: float = 1) -> Loop:
    return "add_scaled", (a, b), alpha


@formula("sub")
def _sub(a: Operand, b: Operand, alpha: float = 1) -> Loop:
    return "add_scaled", (a, b), -alpha


@formula("rsub")
def _rsub(a: Operand, b: Operand, alpha: float = 1) -> Loop:
    return "add_scaled", (b, a), -alpha


@formula("mul")
def _mul(a: Operand, b: Operand) -> Loop:
    return ("multiply", (a, b), 0.0)


@formula("div")
def _div(a: Operand, b: Operand, rounding: str | None = None) -> Loop | Tensor:
    only_if(rounding in (None, "trunc", "floor"))
    if rounding == "floor":
        return "floor_divide", (a, b), 0.0
    return apply("divide", a, b).trunc_() if rounding else ("divide", (a, b), 0.0)


@formula("addcmul")
def _addcmul(a: Tensor, b: Tensor, c: Tensor, value: float = 1) -> Loop:
    return "addcmul", (a, b, c), value


@formula("addcdiv")
def _addcdiv(a: Tensor, b: Tensor, c: Tensor, value: float = 1) -> Loop:
    return "addcdiv", (a, b, c), value


@formula("pow")
def _pow(base: Operand, exponent: Operand) -> Loop | Tensor:
    if not isinstance(exponent, Tensor):
        if exponent in (0.5, -0.5):
            return ("sqrt" if exponent > 0 else "rsqrt", (base,), 0.0)
        if exponent in (1, 2, 3):
            square = apply("multiply", base, base) if exponent == 3 else base
            return ("multiply", (square, base if exponent > 1 else 1), 0.0)
    return ("pow", (base, exponent), 0.0)


use_loops("floor_divide", "fmod", "lerp", "relu", "remainder", "rsqrt", "sigmoid", "sqrt")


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
