"""Dispatch modes that stay on, in this thread and in every thread started from now on."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode

from samebits.probe.patches import Function, Patches

_COMPOSITE = DispatchKey.CompositeImplicitAutograd
_CONJUGATE, _NEGATIVE = DispatchKey.Conjugate, DispatchKey.Negative
_exclude = torch._C._dispatch_tls_set_dispatch_key_excluded


class Mode(TorchDispatchMode):
    """A dispatch mode that is entered through `Patches`, and can be left in any order."""

    supports_higher_order_operators = True
    goes_lowest = False  # so that every other mode sees the program's operations, not its own

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation would import Dynamo

    def enter_new_threads(self, patches: Patches) -> None:
        """Enter the mode in each thread that starts before `patches` is closed."""

        def run_thread(run: Function, thread: threading.Thread) -> None:
            self._enter()
            try:
                run(thread)
            finally:
                self._leave()

        patches.wrap(threading.Thread, "_bootstrap_inner", run_thread)

    def enter_this_thread(self, patches: Patches) -> None:
        """Enter the mode in this thread, until `patches` is closed or the process exits."""
        patches.set(Tensor, "__new__", staticmethod(_new_tensor))
        self._enter()
        atexit.register(self._leave)
        patches.on_close(lambda: atexit.unregister(self._leave))
        patches.on_close(self._leave)

    @contextmanager
    def again(self) -> Iterator[None]:
        """Re-enter from inside `__torch_dispatch__`, to see the operations that make up a call."""
        torch._C._push_on_torch_dispatch_stack(self)
        try:
            yield
        finally:
            torch._C._pop_torch_dispatch_stack(None)

    def is_entered(self) -> bool:
        """Tell whether the mode is on this thread's dispatch stack."""
        depth = torch._C._len_torch_dispatch_stack()
        return any(torch._C._get_dispatch_stack_at(n) is self for n in range(depth))

    def _enter(self) -> None:
        _restack(lambda stack: [self, *stack] if self.goes_lowest else [*stack, self])

    def _leave(self) -> None:
        _restack(lambda stack: [mode for mode in stack if mode is not self])


def honour_lazy_signs() -> None:
    """Have kernels resolve the conjugate and negative views that they make, as outside a mode.

    Complex `pinv` is wrong without this. It lasts until `__torch_dispatch__` returns.
    """
    _exclude(_CONJUGATE, False)
    _exclude(_NEGATIVE, False)


def is_composite(op: Any) -> bool:
    """Tell whether an operation is only ever made of others. Modes meet those in inference mode."""
    has = op.has_kernel_for_dispatch_key
    own = DispatchKey.CPU, DispatchKey.CUDA, DispatchKey.CompositeExplicitAutograd
    is_known = torch._C._dispatch_has_kernel(op.name())
    return (
        is_known
        and torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), _COMPOSITE)
        and not any(map(has, own))
    )


def decompose(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Run a composite operation as the operations that PyTorch's C++ makes it of."""
    # `op.decompose` would prefer a decomposition that is written in Python.
    return op._op_dk(_COMPOSITE, *args, **kwargs)


def _restack(change: Callable[[list[Any]], list[Any]]) -> None:
    depth = torch._C._len_torch_dispatch_stack()
    for mode in change([torch._C._pop_torch_dispatch_stack(None) for _ in range(depth)][::-1]):
        torch._C._push_on_torch_dispatch_stack(mode)


def _new_tensor(*args: Any, **kwargs: Any) -> Tensor:
    # Under a mode the constructor's result already has a Python type, and `Subclass(x)` raises.
    cls, *rest = args  # Dynamo insists on this function's signature
    tensor: Tensor = torch._C.TensorBase.__new__(Tensor, *rest, **kwargs)
    if cls is Tensor:
        return tensor
    with torch._C.DisableTorchFunction():
        return Tensor.as_subclass(tensor, cls)
