"""Replaces hashing by address with hashing by a serial number, which repeats from run to run."""

from __future__ import annotations

import builtins
import sys
import weakref
from _thread import allocate_lock
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache
from itertools import count
from types import MethodType
from typing import Any

from samebits.causes.hash_order import c
from samebits.probe import sites
from samebits.probe.patches import Function, Patches

_WORD = sys.hash_info.width // 8
_FEW = 4096


class Serials:
    """Serial numbers that objects hash by, given out in the order of their first hashing.

    An object has one plain weak reference, which has room to cache the object's hash. The number is
    kept there, since a table of our own would take several times the memory and the time.
    """

    def __init__(self, patches: Patches) -> None:
        self._patches = patches
        self._next = count(1)
        self._links: list[weakref.ref[Any]] = []  # to the objects that have a number
        self._others: dict[int, tuple[int, weakref.ref[Any]]] = {}  # by address
        self._prune_at, self._pruning = _FEW, allocate_lock()
        self._hashes: dict[object, Function] = {}  # and what each of them numbers
        patches.after_fork(lambda: setattr(self, "_pruning", allocate_lock()))
        patches.wrap(builtins, "__build_class__", self._build_class)
        patches.on_import("concurrent.futures", lambda futures: self.number(futures.Future))

    def number(self, cls: type, is_users: bool = False) -> None:
        """Make the instances of a class hash by serial number.

        Call this only before it has instances in a set or a dict: they would be lost there.
        """
        serial_of = self._serials()

        def __hash__(instance: Any) -> int:
            if (kind := type(instance)) is cls:
                return serial_of(instance)
            if by_value := _later_hash(kind, cls):  # type: ignore[arg-type]
                return by_value(instance)  # type: ignore[no-any-return]
            is_ours = kind.__hash__ in self._hashes
            return serial_of(instance) if is_ours else self._apart(instance)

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
            return self._apart(target) if type(target).__weakrefoffset__ else address

        self._hashes[__hash__] = subject
        self._patches.set(cls, "__hash__", __hash__)

    def is_numbered(self, instance: object) -> bool:
        """Tell whether an object hashes by a serial number of ours."""
        subject = self._hashes.get(type(instance).__hash__)
        if subject is None or not type(target := subject(instance)).__weakrefoffset__:
            return False
        cached = (
            _cached_hashes()[id(link := weakref.ref(target)) // _WORD] if hash(instance) else -1
        )
        return id(link()) in self._others or hash(instance) == cached

    @contextmanager
    def unwatched(self, *instances: object) -> Iterator[None]:
        """Drop our weak references for a moment."""
        cached, addresses = _cached_hashes(), set(map(id, instances))
        links = [weakref.ref(instance) for instance in instances]
        serials = [cached[id(link) // _WORD] for link in links]
        others = [self._others.pop(id(instance), (0,))[0] for instance in instances]
        del links
        with self._pruning:
            self._keep(lambda link: id(link()) not in addresses)
        try:
            yield
        finally:
            for instance, serial, other in zip(instances, serials, others, strict=True):
                self._links.append(link := weakref.ref(instance))
                cached[id(link) // _WORD] = serial
                if other:
                    self._apart(instance, other)

    def _apart(self, instance: object, serial: int = 0) -> int:
        """Number an object whose own hash is something else, which its weak reference must keep."""
        address, others = id(instance), self._others
        if (entry := others.get(address)) is None:
            link = weakref.ref(instance, lambda _: others.pop(address, None))
            entry = others.setdefault(address, (serial or next(self._next), link))
        return entry[0]

    def _serials(self) -> Callable[[object], int]:
        cached, links, numbers, link_to = _cached_hashes(), self._links, self._next, weakref.ref

        def serial_of(instance: object) -> int:
            at = id(link := link_to(instance)) // _WORD
            if cached[at] == -1:
                serial = next(numbers)
                if cached[at] == -1:  # no other thread has come in between
                    cached[at] = serial
                    links.append(link)
                if serial > self._prune_at:
                    self._prune()
            return cached[at]

        return serial_of

    def _prune(self) -> int:
        """Forget the objects that are gone, and return the number at which to do so again."""
        if self._pruning.acquire(blocking=False):
            try:
                self._keep(lambda link: link() is not None)
                self._prune_at += _FEW + 7 * len(self._links)
            finally:
                self._pruning.release()
        return self._prune_at

    def _keep(self, is_wanted: Callable[[weakref.ref[Any]], bool]) -> None:
        count = len(self._links)  # another thread may be adding more
        self._links[:count] = list(filter(is_wanted, self._links[:count]))

    @cached_property
    def _speed_up(self) -> Callable[[type], object]:
        import ctypes

        try:
            library = ctypes.PyDLL(c.INSTALLED or "absent")
        except OSError:  # installed without a compiler
            return lambda cls: None
        self._shared = self._next, self._links, self._prune
        library.begin(*map(ctypes.py_object, self._shared), ctypes.c_size_t(object.__basicsize__))
        return lambda cls: library.speed_up(ctypes.py_object(cls))

    def _build_class(self, build: Function, body: Any, /, *args: Any, **kwargs: Any) -> Any:
        cls = build(body, *args, **kwargs)
        is_users = sites.owners[body.__code__.co_filename][0] is sites.USER
        if is_users and _hashes_by_address(cls) and not _is_decorated(body):
            self.number(cls, is_users=True)
        method: object = getattr(cls, "__hash__", None)
        if is_users and isinstance(cls, type) and type(method) is _HiddenMethod:
            owner = next(base for base in cls.__mro__ if "__hash__" in vars(base))
            if _later_hash(cls, owner) is None:
                self._speed_up(cls)
        return cls


@cache
def _cached_hashes() -> memoryview:
    """Return the hash that each weak reference has cached, or -1, by its address in words."""
    import ctypes

    # It follows the object's header, the referent and the callback.
    words = ctypes.c_char * (sys.maxsize // 2 // _WORD * _WORD)
    cached = memoryview(words.from_address(object.__basicsize__ + 2 * _WORD)).cast("B")
    cached = cached.cast("q" if _WORD == 8 else "i")
    if hash(link := weakref.ref(Serials)) != cached[id(link) // _WORD]:
        raise RuntimeError("this Python's weak references are not laid out as CPython's are")
    return cached


@lru_cache(maxsize=64)
def _later_hash(subclass: type, cls: type) -> Function | None:
    """A subclass may also inherit from something that hashes by value."""
    later = (b for b in subclass.__mro__[subclass.__mro__.index(cls) + 1 :] if b not in cls.__mro__)
    return next((vars(base)["__hash__"] for base in later if "__hash__" in vars(base)), None)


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
