"""Carries a call from PyTorch's dispatcher to its kernel, and the result back."""

from __future__ import annotations

import warnings
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from samebits.errors import SamebitsError
from samebits.frameworks.torch.arithmetic.library import one_thread
from samebits.frameworks.torch.arithmetic.loops import apply
from samebits.frameworks.torch.kernels.catalogue import DeclinedError, only_if
from samebits.frameworks.torch.kernels.overrides import (
    Arguments,
    Op,
    Shortcut,
    deliver,
    outs_of,
    typed,
)
from samebits.probe import sites
from samebits.probe.patches import Function

FLOATS = torch.float32, torch.float64, torch.bfloat16, torch.float16
_SINGLE, _HALVES = torch.float32, FLOATS[2:]
_UPDATED = "running_mean", "running_var"
_CANNOT = DeclinedError, RuntimeError, IndexError, ValueError, ZeroDivisionError

named: set[tuple[str, sites.Where]] = set()


def guarded(handler: Function, op: Op, native: Function, arguments: Arguments) -> Any:
    """Run a handler. If it fails, the native kernel raises its own error, or is warned of."""
    try:
        with torch._C._DisableAutocast():
            return handler(op, native, arguments)
    except _CANNOT as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
    return uncovered(op, native, arguments)


def uncovered(op: Op, native: Function, arguments: Arguments) -> Any:
    """Run the native kernel, and warn once for each line if any of its numbers can be rounded."""
    result = serially(native, arguments)
    tensors = [x for x in tree_leaves([result, list(arguments.values())]) if isinstance(x, Tensor)]
    if any(x.is_floating_point() or x.is_complex() or x.is_quantized for x in tensors):
        name, where = op.name().partition(".")[0], sites.locate()
        if (name, where) not in named:
            named.add((name, where))
            message = f"samebits cannot vouch that this call of `{name}` is hardware-invariant"
            message += next(filter(None, map(_unusual_kind, tensors)), "")
            warnings.warn_explicit(message, UserWarning, where.file or "<unknown>", where.line or 0)
    return result


def _unusual_kind(x: Tensor) -> str:
    kinds = {"sparse": "sparse" in str(x.layout), "complex": x.is_complex(), "nested": x.is_nested}
    return next((f", with a {kind} tensor" for kind, applies in kinds.items() if applies), "")


def serially(native: Function, arguments: Arguments) -> Any:
    """Run a native kernel on one thread.

    It runs with the GIL held, so a second thread that met one of our kernels would wait for ever.
    """
    with one_thread():
        return native(arguments)


def refuse(device: str, op: Op, native: Function, arguments: Arguments) -> None:
    """Raise an error, for a device that the arithmetic has not been written for."""
    raise SamebitsError(
        f"hardware invariance covers only the CPU, and `{op.name().partition('.')[0]}` was called "
        f"on {device}. Keep the model and its tensors on the CPU, or turn the mode off"
    )


def composed(formula: Function, op: Op, native: Function, arguments: Arguments) -> Any:
    """Run a formula whose operations autograd sees."""
    return formula(*arguments.values())


def exact_if_real(op: Op, native: Function, arguments: Arguments) -> Any:
    """Run the native kernel, unless the numbers are complex."""
    only_if(not arguments.self.is_complex())
    return native(arguments)


def without_negative_zeros(op: Op, native: Function, arguments: Arguments) -> Any:
    """Run the native kernel, and turn each -0.0 of its result into 0.0."""
    result = native(arguments)
    for x in result if isinstance(result, tuple) else [result]:
        if x.dtype in FLOATS:
            x.copy_(apply("add", widened(x), 0.0, may_overwrite=True))
    return result


def exact_serially(op: Op, native: Function, arguments: Arguments) -> Any:
    """Run the native kernel on one thread, and in float32 if it is given half precision."""
    tensors = {name: x for name, x in arguments.items() if isinstance(x, Tensor)}
    only_if(not any(x.is_complex() for x in tensors.values()) or _only_moves(arguments))
    halves = {name: x for name, x in tensors.items() if x.dtype in _HALVES}
    if not halves or arguments.dtype or _only_moves(arguments):
        return serially(native, arguments)
    result = serially(native, arguments.but(**{name: x.float() for name, x in halves.items()}))
    return deliver(op, arguments, result.to(next(iter(halves.values())).dtype))


def _only_moves(arguments: Arguments) -> bool:
    return arguments.accumulate is False


def rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert to a dtype. The way to float16 goes through float32, as only x86's does natively."""
    return (x.float() if dtype is torch.float16 else x).to(dtype)


def widened(value: Any) -> Any:
    """Convert a tensor of half precision to single. Return anything else as it is."""
    return value.float() if isinstance(value, Tensor) and value.dtype in _HALVES else value


class Kernel(Shortcut):
    """One operation's handler, for a kernel of the table."""

    def __init__(self, op: Op, kernel: Function) -> None:
        self._kernel = kernel
        self._defaults = tuple(argument.default_value for argument in op._schema.arguments)
        self._is_functional = not (outs_of(op) or op._schema.name.endswith("_"))

    def attempt(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Answer a call in float32, with no keywords."""
        if kwargs or not self._is_functional or torch.is_autocast_enabled("cpu"):
            return None
        if args[0].dtype is not _SINGLE or not args[0].numel():
            return None
        try:
            return _all_rounded(self._kernel(*args, *self._defaults[len(args) :]), _SINGLE, _SINGLE)
        except _CANNOT:
            return None

    def __call__(self, op: Op, native: Function, arguments: Arguments) -> Any:
        """Handle any call."""
        return guarded(partial(by_kernel, self._kernel), op, native, arguments)


def by_kernel(kernel: Function, op: Op, native: Function, arguments: Arguments) -> Any:
    """Run a kernel in float32 or float64, and round its results once."""
    outs = outs_of(op)
    given = {name: x for name, x in arguments.items() if name not in outs} if outs else arguments
    tensors = [x for x in given.values() if isinstance(x, Tensor)]
    dtype = typed(op, arguments).get("dtype") if "dtype" in given else None
    if dtype is not None:
        only_if(not tensors[0].is_complex())
        given = given | {"self": rounded(tensors[0], dtype)}
    else:
        dtype = next((x.dtype for x in tensors if x.is_floating_point() or x.is_complex()), None)
    if dtype is None or not (dtype.is_floating_point or dtype.is_complex) or not tensors[0].numel():
        return serially(native, arguments)
    only_if(dtype in FLOATS)
    if dtype not in _HALVES:
        return deliver(op, arguments, _all_rounded(kernel(*given.values()), dtype, dtype))
    wider = {name: widened(x) for name, x in given.items()}
    result = kernel(*wider.values())
    for name in _UPDATED:
        if wider.get(name) is not given.get(name):
            given[name].copy_(wider[name])
    # A normalisation's statistics and the weights' gradients have the precision of its weights.
    weights = next((given[n] for n in ("weight", *_UPDATED) if given.get(n) is not None), None)
    return deliver(
        op, arguments, _all_rounded(result, dtype, dtype if weights is None else weights.dtype)
    )


def _all_rounded(result: Any, dtype: torch.dtype, of_others: torch.dtype) -> Any:
    if isinstance(result, Tensor):
        return result if result.dtype is dtype else rounded(result, dtype)
    return tuple(
        x
        if x is None or not x.is_floating_point()
        else rounded(x, of_others if position else dtype)
        for position, x in enumerate(result)
    )


def promoted(*operands: Any) -> torch.dtype:
    """Return the dtype in which PyTorch combines these tensors and numbers."""

    def both(a: Any, b: Any) -> Tensor:
        dims = any(isinstance(x, Tensor) and x.dim() for x in (a, b))
        return torch.empty((0,) * dims, dtype=torch.result_type(a, b), device="cpu")

    return torch.result_type(first := reduce(both, operands), first)
