"""Replaces hashing by address with hashing by a serial number, which repeats from run to run."""

from __future__ import annotations

import builtins
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from types import MethodType
from typing import Any

from samebits.probe import sites
from samebits.probe.patches import Function, Patches


class Serials:
    """Serial numbers that objects hash by, given out in the order of their first hashing."""

    def __init__(self, patches: Patches) -> None:
        self._patches = patches
        self._next = count(1)
        self._known: dict[int, tuple[int, weakref.ref[Any]]] = {}
        self._hashes: dict[object, Function] = {}  # and what each of them numbers
        patches.wrap(builtins, "__build_class__", self._build_class)
        patches.on_import("concurrent.futures", lambda futures: self.number(futures.Future))

    def number(self, cls: type, is_users: bool = False) -> None:
        """Make the instances of a class hash by serial number.

        Call this only before it has instances in a set or a dict: they would be lost there.
        """
        known, remember = self._known, self._remember

        def __hash__(instance: Any) -> int:
            if (entry := known.get(id(instance))) is not None:
                return entry[0]
            # A subclass may also inherit from something that hashes by value.
            order = type(instance).__mro__
            for base in order[order.index(cls) + 1 :]:
                if "__hash__" in vars(base) and base not in cls.__mro__:
                    return vars(base)["__hash__"](instance)  # type: ignore[no-any-return]
            return remember(instance, next(self._next))

        method = _HiddenMethod(__hash__) if is_users else __hash__
        self._hashes[method] = lambda instance: instance
        self._patches.set(cls, "__hash__", method)

    def renumber(self, cls: type, subject: Function = lambda instance: instance) -> None:
        """Do as `number` does for a class with a `__hash__` of its own.

        That method must give the address of the instance's `subject`, or raise.
        """
        original = cls.__hash__

        def __hash__(instance: Any) -> int:
            address, target = original(instance), subject(instance)  # type: ignore[call-arg]
            if not type(target).__weakrefoffset__:
                return address
            entry = self._known.get(id(target))
            return entry[0] if entry else self._remember(target, next(self._next))

        self._hashes[__hash__] = subject
        self._patches.set(cls, "__hash__", __hash__)

    def is_numbered(self, instance: object) -> bool:
        """Tell whether an object hashes by a serial number of ours."""
        subject = self._hashes.get(type(instance).__hash__)
        return subject is not None and bool(hash(instance)) and id(subject(instance)) in self._known

    @contextmanager
    def unwatched(self, *instances: object) -> Iterator[None]:
        """Drop our weak references for a moment."""
        serials = [(instance, self._known.pop(id(instance), (0,))[0]) for instance in instances]
        try:
            yield
        finally:
            for instance, serial in serials:
                if serial:
                    self._remember(instance, serial)

    def _remember(self, instance: object, serial: int) -> int:
        address, known = id(instance), self._known
        entry = serial, weakref.ref(instance, lambda _: known.pop(address, None))
        return known.setdefault(address, entry)[0]

    def _build_class(self, build: Function, body: Any, /, *args: Any, **kwargs: Any) -> Any:
        cls = build(body, *args, **kwargs)
        is_users = sites.owners[body.__code__.co_filename][0] is sites.USER
        if is_users and _hashes_by_address(cls) and not _is_decorated(body):
            self.number(cls, is_users=True)
        return cls


class _HiddenMethod:
    """A method that TorchScript does not compile, and that cloudpickle stores as the default."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self._function, instance)

    def __set__(self, instance: object, value: object) -> None:
        # Without this `inspect` sees a routine with no code, and TorchScript refuses the class.
        vars(instance)["__hash__"] = value

    def __call__(self, instance: object) -> Any:
        return self._function(instance)

    def __reduce__(self) -> Any:
        return getattr, (object, "__hash__")


def _hashes_by_address(cls: Any) -> bool:
    method: object = cls.__hash__
    if getattr(cls, "_is_protocol", False):  # it would demand a hash of all that conforms to it
        return False
    return isinstance(cls, type) and method is object.__hash__ and bool(cls.__weakrefoffset__)


def _is_decorated(body: Any) -> bool:
    # `dataclass` and its kin would take our `__hash__` for the author's, and not write their own.
    import linecache

    line = linecache.getline(body.__code__.co_filename, body.__code__.co_firstlineno)
    return not line.lstrip("\ufeff \t").startswith("class")
