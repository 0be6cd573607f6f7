"""Finds and replaces the tensors in nested arguments and results."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import fields, is_dataclass
from typing import Any

import torch
from torch import Tensor

Path = tuple[Any, ...]


def parts_of(value: Any) -> list[tuple[Any, Any]] | None:
    """None for what is not a container."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, (list, tuple)):
        return list(enumerate(value))
    if is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in fields(value)]
    return None


def tensors_of(value: Any, path: Path = ()) -> Iterator[tuple[Path, Tensor]]:
    if isinstance(value, Tensor):
        yield path, value
    for key, part in parts_of(value) or ():
        yield from tensors_of(part, (*path, key))


def rebuilt(
    value: Any,
    replace: Callable[[Path, Tensor], Tensor],
    path: Path = (),
    copies_others: bool = True,
) -> Any:
    """A copy, since a model may change what it is given, as it does a cache of keys."""
    if isinstance(value, Tensor):
        return replace(path, value)
    if (parts := parts_of(value)) is None:
        return _copied(value) if copies_others else value
    new = {key: rebuilt(part, replace, (*path, key), copies_others) for key, part in parts}
    if isinstance(value, (list, tuple)):
        return getattr(type(value), "_make", type(value))(new.values())
    if isinstance(value, Mapping) and not isinstance(value, MutableMapping):
        return new
    value = copy.copy(value)
    for key, part in new.items():
        (value.__setitem__ if isinstance(value, MutableMapping) else vars(value).__setitem__)(
            key, part
        )
    return value


def _copied(value: Any) -> Any:
    try:
        return value if isinstance(value, torch.nn.Module) else copy.deepcopy(value)
    except Exception:
        return value


def name_of(path: Path) -> str:
    return f"{path[0]}{''.join(f'[{key!r}]' for key in path[1:])}"
