"""Replaces functions in a way that can be undone, now or once their module is imported."""

from __future__ import annotations

import functools
import gc
import os
import sys
from _thread import RLock
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any

Function = Callable[..., Any]
_ABSENT = object()
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


class Patches:
    """Changes that are undone together. `on_error` keeps a failed hook out of an import."""

    def __init__(self, on_error: Callable[[Exception], object] | None = None) -> None:
        self._on_error = on_error
        self._undo: list[Callable[[], object]] = []
        self.is_open = True

    def set(self, owner: Any, name: str, value: object) -> None:
        """Set an attribute until the patches are closed, even on a built-in type."""
        before = vars(owner).get(name, _ABSENT)
        _assign(owner, name, value)
        self.on_close(lambda: _assign(owner, name, before))

    def set_variable(self, name: str, value: str) -> None:
        """Set an environment variable until the patches are closed."""
        before = os.environ.get(name)
        os.environ[name] = value
        if before is None:
            self.on_close(lambda: os.environ.pop(name, None))
        else:
            self.on_close(lambda: os.environ.update({name: before}))

    def wrap(self, owner: Any, name: str, replacement: Function) -> None:
        """Route calls to `replacement(original, *args, **kwargs)`. The name must be there."""
        original = getattr(owner, name)
        if isinstance(original, (BuiltinFunctionType, MethodType)) and not isinstance(owner, type):
            self.stand_in(owner, name, replacement)
            return

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs)

        self.set(owner, name, wrapper)

    def stand_in(self, module: Any, name: str, replacement: Function) -> None:
        """Wrap a module's compiled function in something that equals it."""
        self.set(module, name, _Builtin(getattr(module, name), replacement))

    def wrap_if_present(self, owner: Any, name: str, replacement: Function) -> None:
        """Wrap a function that some versions lack, where nothing is missed without it."""
        if hasattr(owner, name):
            self.wrap(owner, name, replacement)

    def on_import(self, name: str, hook: Callable[[Any], object]) -> None:
        """Call the hook with the module once the program has imported it."""

        def callback(module: Any) -> None:
            try:
                hook(module)
            except Exception as error:
                if self._on_error is None:
                    raise
                self._on_error(error)

        spec = getattr(sys.modules.get(name), "__spec__", None)
        if type(spec) is ModuleSpec and getattr(spec, "_initializing", False):
            spec.__class__ = _UnfinishedSpec  # it is what imported the framework that now attaches
        elif name in sys.modules and type(spec) is not _UnfinishedSpec:
            callback(sys.modules[name])
            return
        if _watcher not in sys.meta_path:
            sys.meta_path.insert(0, _watcher)
            self.on_close(_watcher.leave_if_idle)
        _watcher.waiting.setdefault(name, []).append(callback)
        self.on_close(lambda: _watcher.forget(name, callback))

    def after_fork(self, callback: Callable[[], object]) -> None:
        """Call back in each forked child, after the callbacks registered so far."""
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: self.is_open and callback())

    def on_close(self, undo: Callable[[], object]) -> None:
        """Have `close` call this."""
        self._undo.append(undo)

    def close(self) -> None:
        """Undo every change, the latest first."""
        self.is_open = False
        while self._undo:
            self._undo.pop()()


class Shared:
    """A set-up that lasts as long as any of its users, in whatever order they leave."""

    def __init__(self, set_up: Callable[[Patches], object]) -> None:
        self.users = 0
        self._set_up = set_up
        self._own = Patches()
        self._lock = RLock()

    def join(self, patches: Patches) -> None:
        """Use the set-up until `patches` is closed. The first user brings it about."""
        with self._lock:
            patches.on_close(self._leave)
            self.users += 1
            if self.users == 1:
                self._own = Patches()
                self._set_up(self._own)

    def _leave(self) -> None:
        with self._lock:
            self.users -= 1
            if not self.users:
                self._own.close()


def _assign(owner: Any, name: str, value: object) -> None:
    if isinstance(owner, type) and owner.__flags__ & _IMMUTABLE_TYPE:
        # A subclass in its place would break `isinstance` and pickles, so edit the C type itself.
        import ctypes

        gc.get_referents(vars(owner))[0][name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
    elif value is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, value)


class _Builtin:
    """Stands in for a C function or a bound method, which a class that holds it does not bind.

    It equals the original, which is what `__array_function__` and its kin look up in their tables.
    """

    def __init__(self, original: Function, replacement: Function) -> None:
        functools.update_wrapper(self, original)
        self._original, self._replacement = original, replacement

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._replacement(self._original, *args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return self is other or self._original == other

    def __hash__(self) -> int:
        return hash(self._original)

    def __reduce__(self) -> Any:
        import pkgutil

        owner = getattr(self._original, "__self__", None)
        if isinstance(owner, ModuleType):
            module = "os" if owner.__name__ in ("posix", "nt") else owner.__name__
            return pkgutil.resolve_name, (f"{module}:{self._original.__name__}",)
        return self._original.__reduce__()

    def __repr__(self) -> str:
        return repr(self._original)


class _ImportWatcher:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[Any], object]]] = {}

    def forget(self, name: str, callback: Callable[[Any], object]) -> None:
        if callback in self.waiting.get(name, ()):
            self.waiting[name].remove(callback)

    def notify(self, name: str) -> None:
        for callback in self.waiting.pop(name, []):
            callback(sys.modules[name])

    def leave_if_idle(self) -> None:
        if self in sys.meta_path and not any(self.waiting.values()):
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not self.waiting.get(name):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _NotifyingLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _NotifyingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        spec = module.__spec__
        spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _watcher.notify(spec.name)


class _UnfinishedSpec(ModuleSpec):
    """The spec of a half-imported module. It tells the watcher when the import ends."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "_initializing" and not value:
            self.__class__ = ModuleSpec  # type: ignore[assignment]
            if self.name in sys.modules:  # else the import failed
                _watcher.notify(self.name)


_watcher = _ImportWatcher()
