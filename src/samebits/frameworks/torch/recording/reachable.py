"""Finds the tensors that the program can reach from its variables, without running its code.

The garbage collector's list would be simpler, but it has no names, and it has garbage.
"""

from __future__ import annotations

import dis
import re
import sys
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from inspect import CO_OPTIMIZED
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import Module
from torch.utils.data import DataLoader, Dataset

from samebits.probe import sites

_MOST_OBJECTS = 30_000  # beyond which only modules are followed
_LONGEST = 10_000  # a longer list or dictionary is data
_ATOMS = {str, bytes, int, float, bool, type(None), type, set}
_REGISTRIES = "_parameters", "_buffers", "_modules"
_SHOWN_KEY = re.compile(r"[\w.]{1,100}")  # any other key may be the user's data
_SHARE_LOCALS = {"locals", "vars", "exec", "eval"}

Named = tuple[str, Any]


class Held(NamedTuple):
    """A tensor, with an expression for it and the object that holds it."""

    name: str
    tensor: Tensor
    holder: object  # None for a variable
    is_registered: bool = False  # as a module's parameter or buffer


def tensors(is_in_a_call: bool) -> list[Held]:
    """List each reachable tensor once, under the name by which a module or a container has it.

    With `is_in_a_call`, the program is only the function that samebits has called.
    """
    found: dict[int, Held] = {}
    variables = _variables(is_in_a_call)
    pending: deque[tuple[object, Iterable[Named]]] = deque([(None, variables)])
    seen: dict[int, object] = {}
    while pending:
        holder, parts = pending.popleft()
        for name, value in parts:
            if issubclass(kind := type(value), Tensor):
                held = Held(name, value, holder, _is_registered(holder, name))
                if id(value) not in found or _standing(held) > _standing(found[id(value)]):
                    found[id(value)] = held
            elif id(value) not in seen and (issubclass(kind, Module) or len(seen) < _MOST_OBJECTS):
                seen[id(value)] = value
                pending.append((value, _parts(name, value)))
    return list(found.values())


def _standing(held: Held) -> tuple[bool, bool]:
    return held.is_registered, held.holder is not None


def _is_registered(holder: object, name: str) -> bool:
    return issubclass(type(holder), Module) and name.rpartition(".")[2] not in vars(holder)


def _variables(is_in_a_call: bool) -> list[Named]:
    """List the variables of the user's frames and of the libraries that they have called."""
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    while is_in_a_call and sites.owner_of(frames[-1]) is not sites.OURS:
        frames.pop()
    frames = [frame for frame in frames if sites.owner_of(frame) in (sites.USER, sites.LIBRARY)]
    while frames and sites.owner_of(frames[-1]) is not sites.USER:
        frames.pop()
    found = [named for frame in reversed(frames) for named in _locals(frame)]
    scopes = [frame.f_globals for frame in frames if sites.owner_of(frame) is sites.USER]
    if not (scopes or is_in_a_call):  # the program has ended
        scopes = [vars(sys.modules["__main__"])]
    for scope in {id(scope): scope for scope in scopes}.values():
        found += [named for named in list(scope.items()) if not str(named[0]).startswith("__")]
    return found


def _locals(frame: FrameType) -> list[Named]:
    # Before Python 3.13 this fills a dictionary that `locals()` shares, and which would keep every
    # value alive for as long as the frame runs.
    code = frame.f_code
    if not code.co_flags & CO_OPTIMIZED or _shares_its_locals(code):
        return []
    found = list((snapshot := frame.f_locals).items())
    # Its holders are the frame, this function and the call, unless the program has it too.
    if type(snapshot) is dict and frame.f_trace is None and sys.getrefcount(snapshot) <= 3:
        snapshot.clear()
    return found


@lru_cache(maxsize=256)
def _shares_its_locals(code: CodeType) -> bool:
    """Tell whether a function calls `locals` or its kin. `model.eval()` is none of them."""
    if _SHARE_LOCALS.isdisjoint(code.co_names):
        return False
    loaded = (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    return not _SHARE_LOCALS.isdisjoint(loaded)


def _parts(name: str, value: Any) -> Iterator[Named]:
    kind = type(value)  # `isinstance` would wake a lazy proxy
    if issubclass(kind, dict):
        items = list(dict.items(value)) if dict.__len__(value) <= _LONGEST else []
        for position, (key, item) in enumerate(items):
            if type(item) not in _ATOMS:
                is_shown = type(key) is str and _SHOWN_KEY.fullmatch(key)
                yield f"{name}[{key if is_shown else position!r}]", item
    elif base := next((b for b in (list, tuple, deque) if issubclass(kind, b)), None):
        listed = list(base.__iter__(value)) if base.__len__(value) <= _LONGEST else []
        yield from ((f"{name}[{n}]", v) for n, v in enumerate(listed) if type(v) not in _ATOMS)
    elif kind is MethodType:
        yield name, value.__self__
    elif kind is FunctionType:
        for variable, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # it is empty
                yield variable, cell.cell_contents
    else:
        attributes = []
        with suppress(AttributeError, TypeError, RuntimeError):  # it has none, or is half built
            attributes = _attributes(value)
        yield from ((f"{name}.{key}", v) for key, v in attributes if type(v) not in _ATOMS)


def _attributes(value: Any) -> list[Named]:
    kind: type = type(value)
    if kind is ModuleType:
        return list(vars(value).items()) if _owner(value) is sites.USER else []
    if not _may_keep_state(kind):
        return []
    attributes = dict(object.__getattribute__(value, "__dict__"))
    if issubclass(kind, Module):
        for registry in _REGISTRIES:
            attributes.update(attributes.pop(registry, {}).items())
        # Every module has a dozen empty dictionaries of hooks.
        return [(k, v) for k, v in attributes.items() if type(v) is not OrderedDict or v]
    return list(attributes.items())


@lru_cache(maxsize=1024)
def _may_keep_state(kind: type) -> bool:
    """Data is left out, since it is fetched ahead by as much as timing allows."""
    if issubclass(kind, (Module, SimpleNamespace)):
        return True
    is_theirs = kind.__module__ == "__main__" or _owner(sys.modules.get(kind.__module__)) in (
        sites.USER,
        sites.LIBRARY,
    )
    return is_theirs and Dataset not in kind.__mro__ and DataLoader not in kind.__mro__


def _owner(module: object) -> str | None:
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    return sites.owners[file][0] if isinstance(file, str) else None
