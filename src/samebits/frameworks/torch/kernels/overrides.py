"""Puts Python functions in the place of PyTorch's kernels, in a way that can be undone.

Each operation and dispatch key is registered once, with a chain of handlers behind it, so that
handlers can be removed in any order.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import torch

from samebits.probe.patches import Function, Patches

Op = Any  # an overload, such as `torch.ops.aten.cumsum.default`
Handler = Callable[[Op, Function, "Arguments"], Any]  # the operation, the next kernel, a call

NUMBERS = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}

_DisableTorchFunction = torch._C.DisableTorchFunction

TORCH = tuple(int(part) for part in torch.__version__.split(".")[:2])
ARE_POSSIBLE = hasattr(torch.library, "get_kernel")  # from torch 2.9


class Arguments(dict[str, Any]):
    """A call's arguments in the schema's order, defaults included. Absent ones read as None."""

    def __getattr__(self, name: str) -> Any:
        return self.get(name)

    @classmethod
    def of(cls, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Arguments:
        """Name the arguments of a call by the operation's schema, and fill in the defaults."""
        bound = cls(_defaults(op))
        bound.update(zip(bound, args, strict=False), **kwargs)
        return bound

    def but(self, /, **changes: Any) -> Arguments:
        """Return a copy with these arguments changed."""
        return Arguments(self | changes)


class Shortcut:
    """A handler that can answer the commonest calls before their arguments are even named."""

    def attempt(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Return the call's result, or None to have it handled in full."""


@cache
def _defaults(op: Op) -> dict[str, Any]:
    return {argument.name: argument.default_value for argument in op._schema.arguments}


@cache
def outs_of(op: Op) -> tuple[str, ...]:
    """Return the names of an operation's `out=` arguments."""
    return tuple(argument.name for argument in op._schema.arguments if argument.is_out)


def call(function: Function, arguments: Arguments, op: Op = None) -> Any:
    """Call an operation, or a function that has `op`'s signature."""
    count, items = _positional_count(op or function), list(arguments.items())
    return function(*(value for _, value in items[:count]), **dict(items[count:]))


@cache
def _positional_count(op: Op) -> int:
    return sum(not argument.kwarg_only for argument in op._schema.arguments)


def family_of(op: Op) -> str:
    """Return the name that an operation shares with its in-place and `out=` forms."""
    name: str = op._schema.name
    return name.removeprefix("aten::").removesuffix("_")


def overloads_of(family: str) -> Iterator[Op]:
    """Yield a family's overloads that the dispatcher knows, except those for named tensors."""
    namespace, _, name = family.rpartition("::")
    for suffix in "", "_":
        packet = getattr(getattr(torch.ops, namespace or "aten"), name + suffix, None)
        for overload in packet.overloads() if packet else ():
            op = getattr(packet, overload)
            is_by_name = "dimname" in overload.lower() or "names" in overload
            if not is_by_name and torch._C._dispatch_has_kernel(op.name()):
                yield op


def typed(op: Op, arguments: Arguments) -> Arguments:
    """Fill in a missing `dtype` from the `out=` tensor, which chooses the type to compute in."""
    if "dtype" in arguments and arguments.dtype is None and (outs := outs_of(op)):
        return arguments.but(dtype=arguments[outs[0]].dtype)
    return arguments


def deliver(op: Op, arguments: Arguments, result: Any) -> Any:
    """Hand over new tensors as this form of the operation does: returned, in place or in `out=`."""
    names = ["self"] if op._schema.name.endswith("_") else outs_of(op)
    if not (outs := [arguments[name] for name in names]):
        return result
    for out, value in zip(outs, result if len(outs) > 1 else [result], strict=True):
        if out.dtype != value.dtype:
            raise RuntimeError(
                f"Expected out tensor to have dtype {value.dtype}, but got {out.dtype}"
            )
        (out if out.shape == value.shape else out.resize_(value.shape)).copy_(value)
    return tuple(outs) if len(outs) > 1 else outs[0]


def add(op: Op, key: str, handler: Handler, patches: Patches) -> None:
    """Send the operation's calls for this dispatch key to `handler`. Later handlers go first."""
    if (op, key) not in _overrides:
        _overrides[op, key] = _Override(op, key)
    override = _overrides[op, key]
    override.handlers.append(handler)

    def remove() -> None:
        override.handlers.remove(handler)
        if not override.handlers:
            _overrides.pop((op, key)).close()

    patches.on_close(remove)


def has(op: Op, key: str) -> bool:
    """Tell whether the operation is overridden for this dispatch key."""
    return (op, key) in _overrides


def count() -> int:
    """Return how many kernels are overridden, which tells one mode from another."""
    return len(_overrides)


class _Override:
    def __init__(self, op: Op, key: str) -> None:
        self.handlers: list[Handler] = []
        self._op, self._key = op, key
        try:
            self._native: Any = torch.library.get_kernel(op, key)
        except RuntimeError:  # a build without CUDA
            self._native = None
        self._library = torch.library.Library(op.namespace, "IMPL")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a kernel is being overridden
            self._library.impl(op, self._enter, key, with_keyset=True, allow_override=True)

    def close(self) -> None:
        self._library._destroy()

    def _enter(self, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _DisableTorchFunction():  # the call has been through it already
            first = self.handlers[-1]
            if isinstance(first, Shortcut) and (result := first.attempt(args, kwargs)) is not None:
                return result
            kernel: Function = partial(self._call_native, keys)
            for handler in self.handlers:
                kernel = partial(handler, self._op, kernel)
            return kernel(Arguments.of(self._op, args, kwargs))

    def _call_native(self, keys: Any, arguments: Arguments) -> Any:
        if self._native is None:
            raise NotImplementedError(f"this PyTorch has no {self._key} kernel for {self._op}")
        return call(partial(self._native.call_boxed, keys), _boxed(self._op, arguments), self._op)


def _boxed(op: Op, arguments: Arguments) -> Arguments:
    """Turn back into tensors the numbers that PyTorch took out of them, as in `x + 2`."""
    if not (names := [n for n in _tensor_names(op) if type(arguments[n]) in NUMBERS]):
        return arguments
    dtype = torch.result_type(*(arguments[name] for name in _tensor_names(op)[:2]))
    exact = {n: torch.tensor(arguments[n], dtype=NUMBERS[type(arguments[n])]) for n in names}
    return arguments.but(**{name: number.to(dtype) for name, number in exact.items()})


@cache
def _tensor_names(op: Op) -> list[str]:
    return [a.name for a in op._schema.arguments if str(a.type) == "Tensor" and not a.is_out]


_overrides: dict[tuple[Op, str], _Override] = {}
