"""The mode under which a sample's result has the same bits in every batch."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from samebits.errors import SamebitsError
from samebits.frameworks.torch.batch.invariant import attention, layers, products, recurrent, table  # noqa: F401  (each registers its forms)
from samebits.frameworks.torch.batch.invariant.pointwise import pointwise
from samebits.frameworks.torch.cuda.routes import is_real
from samebits.frameworks.torch.kernels import overrides
from samebits.frameworks.torch.kernels.catalogue import DeclinedError
from samebits.frameworks.torch.kernels.modes import Mode, decompose, is_composite
from samebits.frameworks.torch.kernels.overrides import (
    Arguments,
    Op,
    call,
    deliver,
    family_of,
    typed,
)
from samebits.frameworks.torch.recording.operators import tensors_in
from samebits.probe import sites
from samebits.probe.patches import Function, Patches, Shared

_AUTOGRAD_KEYS = "AutogradCPU", "AutogradCUDA", "AutogradMPS", "AutogradXPU"
_DROPOUT = {"bernoulli", "native_dropout", "rrelu_with_noise"}
_NOT_A_MODELS_WORK = (
    "_foreach_",
    "_fused_adam",
    "_fused_sgd",
    "_amp_",
    "profiler::",
    "c10d::",
    "prim::",
)

_active: list[Invariant] = []
_thread = threading.local()


def begin(patches: Patches) -> None:
    """Turn the mode on, in this thread and in new ones, until `patches` is closed."""
    if not overrides.ARE_POSSIBLE:
        raise SamebitsError(f"batch invariance needs torch 2.9 or later, not {torch.__version__}")
    _shared.join(patches)
    if not _active[0].is_entered():
        _active[0].enter_this_thread(patches)


def is_on() -> bool:
    """Tell whether the mode is in force in this process."""
    return _shared.users > 0


def _set_up(patches: Patches) -> None:
    mode = Invariant()
    _active.append(mode)
    patches.on_close(_active.clear)
    for family in table.COMPOSITES:
        for op in overrides.overloads_of(family):
            for key in _AUTOGRAD_KEYS:
                overrides.add(op, key, mode.above_autograd, patches)
    # One fuses whole layers, and the other orders an `einsum` by its sizes.
    patches.set(torch.backends.mha, "_is_fastpath_enabled", False)
    patches.set(torch.backends.opt_einsum, "enabled", False)
    mode.enter_new_threads(patches)


_shared = Shared(_set_up)


class Invariant(Mode):
    """A dispatch mode that runs each operation in its batch-invariant form.

    An operation that has no such form runs natively, with one warning.
    """

    goes_lowest = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._named: set[str] = set()

    def __torch_dispatch__(
        self,
        func: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if any(kind is not Tensor for kind in types):
            return NotImplemented  # a subclass first turns the call into ones on plain tensors
        with torch._C.DisableTorchFunction():
            form = _form_for(func)
            if form is None or self not in _active or _is_left_alone():
                return func(*args, **kwargs)
            tensors = tensors_in([args, list(kwargs.values())] if kwargs else args)
            # Composites come here in inference mode, where autograd has not decomposed them.
            if form is _decompose and all(map(_is_plain, tensors)):
                with self.again():
                    arguments = Arguments.of(func, args, kwargs)
                    return self.above_autograd(func, partial(_decompose, func), arguments)
            if form is not pointwise and not any(map(_is_inexact, tensors)):
                return func(*args, **kwargs)
            if not all(
                t.numel() and not t.is_meta for t in (tensors_in(args) if kwargs else tensors)
            ):
                return func(*args, **kwargs)
            try:
                if form is not _unvouched and all(map(_is_plain, tensors)):
                    arguments = typed(func, Arguments.of(func, args, kwargs))
                    with torch._C._DisableAutocast():
                        return _delivered(func, arguments, form(func, arguments))
            except DeclinedError:
                pass
            except (IndexError, RuntimeError):
                func(*args, **kwargs)  # for its own error, if the arguments are bad
                raise
            result = func(*args, **kwargs)
            self._warn(func.name().partition(".")[0])
            return result

    def above_autograd(self, op: Op, native: Function, arguments: Arguments) -> Any:
        """Run a composite operation in its invariant form, or natively if it has none."""
        form, tensors = table.COMPOSITES.get(family_of(op)), tensors_in(list(arguments.values()))
        if form is None or getattr(_thread, "is_native", False) or not self.is_entered():
            return native(arguments)
        try:
            if all(t.numel() and t.layout == torch.strided and not t.is_nested for t in tensors):
                return deliver(op, arguments, form(op, arguments))
        except DeclinedError:
            pass
        return native(arguments)

    def _warn(self, name: str) -> None:
        if name not in self._named:
            self._named.add(name)
            where = sites.locate()
            message = f"samebits cannot vouch that this call of `{name}` is batch-invariant"
            warnings.warn_explicit(message, UserWarning, where.file or "<unknown>", where.line or 0)


def _delivered(op: Op, arguments: Arguments, result: Any) -> Any:
    is_in_place_already = any(result is value for value in arguments.values())
    return result if is_in_place_already else deliver(op, arguments, result)


def _is_left_alone() -> bool:
    """Tell whether to run natively, as a backward pass does: gradients are not promised."""
    in_backward = torch._C._current_graph_task_id() != -1 and not torch.is_grad_enabled()
    return in_backward or getattr(_thread, "is_native", False)


def _is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex() or tensor.is_quantized


def _is_plain(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)


@cache
def _form_for(op: Op) -> table.Form | None:
    """Return an operation's invariant form, or None if it is invariant as it is."""
    if not hasattr(op, "_schema"):
        return _unvouched
    family = family_of(op)
    if is_composite(op):
        return _decompose
    if family in table.KERNELS:
        return table.KERNELS[family]
    is_random = (
        torch.Tag.nondeterministic_seeded in op.tags
        and "attention" not in family
        and "rnn" not in family
    )
    if is_random and op.namespace == "aten":
        return _unvouched if family in _DROPOUT else None
    if op.is_view or family in table.EXACT or family.startswith(_NOT_A_MODELS_WORK):
        return None
    if family in table.EXACT_ON_CPU:
        return _on_cpu
    return pointwise if _is_pointwise(op) else _unvouched


def _is_pointwise(op: Op) -> bool:
    """Look at all of an operation's overloads, since PyTorch tags only some of them."""
    return any(torch.Tag.pointwise in form.tags for form in overrides.overloads_of(family_of(op)))


def _decompose(op: Op, arguments: Arguments) -> Any:
    return call(partial(decompose, op), arguments, op)


def _unvouched(op: Op, arguments: Arguments) -> Any:
    raise DeclinedError


def _on_cpu(op: Op, arguments: Arguments) -> Any:
    if not arguments.self.is_cpu:
        raise DeclinedError
    return call(op, arguments)


@contextmanager
def _natively() -> Iterator[None]:
    _thread.is_native = True
    try:
        yield
    finally:
        _thread.is_native = False


@table.form_of("scaled_dot_product_attention", table=table.COMPOSITES)
def _attention(op: Op, arguments: Arguments) -> Tensor:
    tensors = tensors_in(list(arguments.values()))
    if arguments.dropout_p or not all(map(is_real, tensors)):
        raise DeclinedError
    with torch._C._DisableTorchDispatch(), torch.no_grad(), torch._C._DisableAutocast():
        result = attention.attend(arguments)
    if not (torch.is_grad_enabled() and any(t.requires_grad for t in tensors)):
        return result
    with _natively():  # for its backward pass; the values are then replaced
        tracked = call(op, arguments)
        tracked.data.copy_(result)
    return tracked
