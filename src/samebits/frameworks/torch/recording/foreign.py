"""Records the kernels that PyTorch does not dispatch: Triton's, an extension's, a C library's.

They write through a tensor's pointer, so each call is one operation that may write any argument.
"""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader
from types import BuiltinFunctionType, ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage
from torch.utils._pytree import tree_map_only

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.geometry import Geometry, geometry_of, span_of, view_of
from samebits.frameworks.torch.recording.memory import Provenance
from samebits.frameworks.torch.recording.operators import Operator, on_copies, tensors_in
from samebits.frameworks.torch.recording.outcomes import inspecting
from samebits.frameworks.torch.recording.tracer import Tracer
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session

TRITON, AUTOTUNED = "triton", "triton_autotuned"  # namespaces
_LAUNCHERS = {
    "triton.runtime.jit": {"JITFunction": TRITON},
    "triton.runtime.interpreter": {"InterpretedFunction": TRITON},
    "triton.runtime.autotuner": {"Heuristics": TRITON, "Autotuner": AUTOTUNED},
}
_OF_LIBTORCH = "aoti_torch_device_type_cpu"  # a symbol with a plain name
_RECENT_POINTERS = 64


class Foreign(Operator):
    """One such kernel. Each call brings the function that runs it."""

    def __init__(self, name: str) -> None:
        def repeat(*args: Any, _run: Function, **kwargs: Any) -> Any:
            with on_copies((args, kwargs), partial(_in_copied_storage, {})) as (args, kwargs):
                return [_run(*args, **kwargs), args, list(kwargs.values())]

        super().__init__(repeat, name)
        self.draws = True  # as an attention with dropout does
        self.run = lambda call: _run_with(*call.args, **call.kwargs)


def _in_copied_storage(copies: dict[int, UntypedStorage], tensor: Tensor) -> Tensor:
    """A kernel may go beyond the view whose pointer it is given."""
    storage = tensor.untyped_storage()
    if storage._cdata not in copies:
        copies[storage._cdata] = storage.clone()
    return view_of(copies[storage._cdata], geometry_of(tensor))


class _Pointer(NamedTuple):
    """A pointer that the program took. The tensor may have been a temporary, as `x.data` is."""

    address: int
    storage: weakref.ref[UntypedStorage]
    geometry: Geometry

    def tensor(self) -> Tensor | None:
        storage, span = self.storage(), span_of(self.geometry)
        if storage is None or span.stop > storage.nbytes():
            return None
        has_moved = storage.data_ptr() + span.start != self.address
        return None if has_moved else view_of(storage, self.geometry)


def _run_with(*args: Any, _run: Function, **kwargs: Any) -> Any:
    return _run(*args, **kwargs)


class ForeignKernels:
    """Sends each call that is given a tensor, or a tensor's pointer, through the tracer."""

    def __init__(self, session: Session, tracer: Tracer, provenance: Provenance) -> None:
        self._session, self._tracer, self._provenance = session, tracer, provenance
        self._patches = patches = session.patches
        self._operators: dict[str, Operator] = {}
        self._pointers: deque[_Pointer] = deque(maxlen=_RECENT_POINTERS)
        self._c_types: weakref.WeakSet[type] = weakref.WeakSet()
        for module, launchers in _LAUNCHERS.items():
            patches.on_import(module, partial(self._follow_triton, launchers))
        patches.wrap(ExtensionFileLoader, "exec_module", self._load)
        for loaded in [] if session.began_with_process else list(sys.modules.values()):
            self._follow_extension(loaded)
        patches.wrap(Tensor, "data_ptr", self._take_pointer)

    def _call(self, name: str, run: Function, /, *args: Any, **kwargs: Any) -> Any:
        given = tensors_in([args, list(kwargs.values())])
        if not (given and self._tracer.is_watching() and all(map(digest.is_dense, given))):
            return run(*args, **kwargs)
        if name not in self._operators:
            self._operators[name] = self._tracer.hooked(Foreign(name))
        return self._tracer.record_foreign(self._operators[name], args, kwargs | {"_run": run})

    def _follow_triton(self, launchers: dict[str, str], module: Any) -> None:
        def launch(namespace: str, run: Function, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
            function = kernel
            while hasattr(function, "fn"):  # each decorator holds the next
                function = function.fn
            name = f"{namespace}::{function.__name__}"
            return self._call(name, partial(run, kernel), *args, **kwargs)

        for launcher, namespace in launchers.items():
            self._patches.wrap(getattr(module, launcher), "run", partial(launch, namespace))

    def _load(self, original: Function, loader: object, module: ModuleType) -> None:
        original(loader, module)
        self._follow_extension(module)

    def _follow_extension(self, module: object) -> None:
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if not (isinstance(file, str) and file.endswith(tuple(EXTENSION_SUFFIXES))):
            return
        is_theirs = sites.owners[file][0] in (sites.USER, sites.LIBRARY)
        if is_theirs and hasattr(ctypes.CDLL(file), _OF_LIBTORCH):  # or in a library that it needs
            self._wrap_functions(module)

    def _wrap_functions(self, module: Any) -> None:
        package = module.__name__.partition(".")[0]
        for name, value in list(vars(module).items()):
            if isinstance(value, BuiltinFunctionType):
                self._patches.stand_in(module, name, partial(self._call, f"{package}::{name}"))
            elif isinstance(value, ModuleType) and value.__name__ == f"{module.__name__}.{name}":
                self._wrap_functions(value)

    def _take_pointer(self, method: Callable[[Tensor], int], tensor: Tensor, /) -> int:
        pointer = method(tensor)
        if self._tracer.is_in_a_region():  # whose writes are seen as it ends
            return pointer
        with inspecting(self._session):
            self._provenance.lend(tensor)
            is_theirs = sites.owner_of(sites.direct_caller()) is not sites.FRAMEWORK
            if is_theirs and pointer and digest.is_dense(tensor):
                storage = weakref.ref(tensor.untyped_storage())
                self._pointers.append(_Pointer(pointer, storage, geometry_of(tensor)))
                self._follow_ctypes()
        return pointer

    def _follow_ctypes(self) -> None:
        """Each library that `ctypes` has loaded has a class of its own for its functions."""
        for kind in ctypes._CFuncPtr.__subclasses__():  # type: ignore[attr-defined]
            if kind.__name__ == "_FuncPtr" and kind not in self._c_types:
                self._c_types.add(kind)
                self._patches.wrap(kind, "__call__", self._call_c)

    def _call_c(self, call: Function, function: Any, /, *args: Any) -> Any:
        lent = {pointer.address: pointer for pointer in list(self._pointers)}
        tensors = [lent[a].tensor() if a in lent else None for a in map(_address_in, args)]
        if all(tensor is None for tensor in tensors):
            return call(function, *args)

        def run(*values: Any) -> Any:
            pointers = tree_map_only(Tensor, torch._C.TensorBase.data_ptr, values)
            pairs = zip(args, pointers, tensors, strict=True)
            return call(function, *(old if t is None else type(old)(new) for old, new, t in pairs))

        values = (a if tensor is None else tensor for a, tensor in zip(args, tensors, strict=True))
        return self._call(f"ctypes::{getattr(function, '__name__', 'function')}", run, *values)


def _address_in(value: object) -> int:
    address = value.value if type(value) is ctypes.c_void_p else value
    return address if type(address) is int else 0
