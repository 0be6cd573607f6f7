"""Finds and replaces the tensors in nested arguments and results."""

from __future__ import annotations

import copy
from collections import UserDict
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import fields, is_dataclass
from typing import Any

import torch
from torch import Tensor

Path = tuple[Any, ...]


def parts_of(value: Any) -> list[tuple[Any, Any]] | None:
    """Return the keys and items of a mapping, list, tuple or dataclass, and otherwise None."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, (list, tuple)):
        return list(enumerate(value))
    if is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in fields(value)]
    return None


def tensors_of(value: Any, path: Path = ()) -> Iterator[tuple[Path, Tensor]]:
    """Yield each tensor in a nested value, with the keys that lead to it."""
    if isinstance(value, Tensor):
        yield path, value
    for key, part in parts_of(value) or ():
        yield from tensors_of(part, (*path, key))


def stored_tensors(value: Any) -> Iterator[Tensor]:
    """Like `tensors_of`, but run none of the program's code, such as a lazy mapping's."""
    kind = type(value)
    parts: Iterable[Any] = ()
    if issubclass(kind, Tensor):
        yield value
    elif issubclass(kind, dict):
        parts = list(dict.values(value))
    elif issubclass(kind, (list, tuple)):
        parts = (list if issubclass(kind, list) else tuple).__iter__(value)
    elif issubclass(kind, UserDict) or is_dataclass(kind):
        parts = [getattr(value, "__dict__", None)]
    for part in parts:
        yield from stored_tensors(part)


def rebuilt(value: Any, replace: Callable[[Path, Tensor], Tensor], path: Path = ()) -> Any:
    """Copy a nested value, with `replace(path, tensor)` in the place of each tensor.

    The rest is copied too, since a model may change what it is given, as it does a cache of keys.
    """
    if isinstance(value, Tensor):
        return replace(path, value)
    if (parts := parts_of(value)) is None:
        return _copied(value)
    new = {key: rebuilt(part, replace, (*path, key)) for key, part in parts}
    if isinstance(value, (list, tuple)):
        return getattr(type(value), "_make", type(value))(new.values())
    if isinstance(value, Mapping) and not isinstance(value, MutableMapping):
        return new
    value = copy.copy(value)
    for key, part in new.items():
        table = value if isinstance(value, MutableMapping) else vars(value)
        table[key] = part
    return value


def as_tensors(result: Any, objects_left: int = 3) -> Any:
    """Turn all in a result that could be a sample's into plain containers of dense tensors."""
    if isinstance(result, Tensor):
        return result.to_dense()
    if isinstance(result, str):
        return torch.tensor(list(result.encode()), dtype=torch.uint8)
    if hasattr(result, "__array_interface__"):
        is_numeric = result.dtype.kind not in "OSU"
        return torch.tensor(result.copy()) if is_numeric else as_tensors(result.tolist())
    if isinstance(result, (list, tuple)):
        if result and all(type(item) in (bool, int, float) for item in result):
            return torch.tensor(result, dtype=torch.float64)
        return [as_tensors(item, objects_left) for item in result]
    if (parts := parts_of(result)) is not None:
        return {key: as_tensors(part, objects_left) for key, part in parts}
    if not objects_left or callable(result):
        return None
    # Such as a distribution or a cache. Only its tensors count, not its settings.
    held = as_tensors(getattr(result, "__dict__", {}), objects_left - 1)
    return {key: part for key, part in held.items() if not isinstance(vars(result)[key], str)}


def _copied(value: Any) -> Any:
    try:
        return value if isinstance(value, torch.nn.Module) else copy.deepcopy(value)
    except Exception:
        return value


def name_of(path: Path) -> str:
    """Write a path as Python would, such as `args[0]['mask']`."""
    return f"{path[0]}{''.join(f'[{key!r}]' for key in path[1:])}"
