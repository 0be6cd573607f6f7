"""Reads the values of Python and its standard library, through the methods of the base class."""

from __future__ import annotations

import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from types import FunctionType, MethodType, ModuleType
from typing import Any

from samebits.frameworks.python.forms import (
    SCALARS,
    Column,
    Entries,
    Fields,
    Form,
    Items,
    Members,
    Opaque,
    Packed,
    Scalar,
    Table,
)
from samebits.frameworks.python.readers.classes import module_of, name_of, of_class, state_of

_MOST_ENTRIES = 1 << 20
_BYTES_AT_ONCE = 1 << 20


def listed(kind: str, items: Sequence[Any]) -> Items:
    """Present a plain list or tuple."""
    return Items(kind, len(items), items.__getitem__)


def sequence(base: Any, value: Any) -> Form:
    """Read a list or a tuple."""
    return Items(name_of(type(value)), base.__len__(value), partial(base.__getitem__, value))


def queue(value: Any) -> Form:
    """Read a deque."""
    return listed(name_of(type(value)), list(deque.__iter__(value)))


def mapping(value: Any, base: Any = dict) -> Form:
    """Read a dict."""
    size = dict.__len__(value)
    keys, values = base.keys(value), base.values(value)
    if size > _MOST_ENTRIES:
        step = size // _MOST_ENTRIES * 4
        keys, values = islice(keys, 0, None, step), islice(values, 0, None, step)
    return Entries(name_of(type(value)), size, list(keys), list(values))


def ordered_mapping(value: Any) -> Form:
    """Read an OrderedDict, in its own order unless that would call the keys' `__hash__`."""
    is_small = dict.__len__(value) <= _MOST_ENTRIES
    return mapping(value, OrderedDict if is_small and _are_plain(dict.keys(value)) else dict)


def _are_plain(keys: Any) -> bool:
    if SCALARS.issuperset(map(type, keys)):
        return True
    return all(type(key) in SCALARS or (type(key) is tuple and _are_plain(key)) for key in keys)


def members(base: Any, value: Any) -> Form:
    """Read a set."""
    is_stand_in = module_of(type(value)).startswith("samebits.")  # with a steered order
    kind = name_of(base if is_stand_in else type(value))
    return Members(kind, base.__len__(value), lambda: list(base.__iter__(value)))


def view(value: Any) -> Form:
    """Read a view of a dict, which iterating does not use up."""
    if len(value) > _MOST_ENTRIES:
        return Entries(name_of(type(value)), len(value), list(islice(value, _MOST_ENTRIES)), [])
    return listed(name_of(type(value)), list(value))


def scalar(convert: Callable[[Any], object], value: Any) -> Form:
    """Read a value of which `convert` says everything."""
    return Scalar(name_of(type(value)), convert(value))


def by_method(module: str, cls: str, method: str, value: Any) -> Form:
    """Read a value of which one method of a base class says everything."""
    return scalar(getattr(getattr(sys.modules[module], cls), method), value)


def path(value: Any) -> Form:
    """Read a path."""
    return Scalar("Path", sys.modules["pathlib"].PurePath.__str__(value))


def moment(cls: str, value: Any) -> Form:
    """Read a datetime or a time, without asking a time zone of the user's for its offset."""
    base = getattr(sys.modules["datetime"], cls)
    state, *zone = base.__reduce_ex__(value, 4)[1]
    naive = Scalar(cls, repr(base(state)))
    return Fields(cls, {"": naive, "tzinfo": zone[0]}) if zone else naive


def named(value: Any) -> Form:
    """Read a function, a class or a module, of which only the name counts."""
    cls = type(value)
    if issubclass(cls, type):
        return Scalar("class", f"{module_of(value)}.{of_class(value, '__qualname__')}")
    if issubclass(cls, ModuleType):
        return Scalar("module", state_of(value).get("__name__"))
    if cls is MethodType:
        return named(value.__func__) if type(value.__func__) is FunctionType else nothing(value)
    return Scalar("function", getattr(value, "__qualname__", None) or value.__name__)


def nothing(value: Any) -> Form:
    """Read a lock or a logger, of which only the type counts."""
    return Scalar(name_of(type(value)), None)


def opaque(value: Any) -> Form:
    """Leave a value untouched."""
    return Opaque(name_of(type(value)))


def bound_call(value: Any) -> Form:
    """Read a `functools.partial`."""
    names = ("func", "args", "keywords")
    return Fields("partial", {name: vars(partial)[name].__get__(value) for name in names})


def enumerated(value: Any) -> Form:
    """Read a member of an enumeration."""
    state = state_of(value)
    return listed(name_of(type(value)), (state.get("_name_"), state.get("_value_")))


def generator(value: Any) -> Form:
    """Read a `random.Random`."""
    words = sys.modules["_random"].Random.getstate(value)
    return Fields("Random", {"state": words, "gauss_next": state_of(value).get("gauss_next")})


def buffer(value: Any) -> Form:
    """Read an object's memory. A view that is kept would stop its owner from resizing it."""
    kind = name_of(type(value))
    with memoryview(value) as whole:
        code, shape, size = whole.format, whole.shape or (), whole.nbytes
        if any(pointer in code for pointer in "OPzZ&T"):  # addresses, or padding
            return Opaque(kind)
        if size <= _BYTES_AT_ONCE:
            dtype = {"d": "f8", "f": "f4"}.get(code, f"V{whole.itemsize}")
            return Fields(f"{kind}[{code}]", {"": Packed(dtype, shape, whole.tobytes())})

    def cells(rows: slice) -> Packed:
        with memoryview(value) as whole, whole.cast("B") as flat:
            data = flat[rows].tobytes()
        return Packed("u1", (len(data),), data)

    return Table(f"{kind}[{code}]", (size,), [Column(None, "u1", cells, _BYTES_AT_ONCE)], shape)


def error(value: Any) -> Form:
    """Read an exception."""
    return listed(name_of(type(value)), vars(BaseException)["args"].__get__(value))
