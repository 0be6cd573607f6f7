"""The replacements, by the operation that each replaces."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from samebits.probe.patches import Function

F = TypeVar("F", bound=Function)


class Replacement(NamedTuple):
    """A deterministic kernel, and the dispatch keys for which it replaces PyTorch's."""

    kernel: Function
    keys: tuple[str, ...]  # dispatch keys


class DeclinedError(Exception):
    """A signal to leave a call to the native kernel: it repeats, or its arguments are bad."""


REPLACEMENTS: dict[str, Replacement] = {}


def replaces(*families: str, keys: tuple[str, ...] = ("CUDA",)) -> Callable[[F], F]:
    """Register the decorated kernel as the replacement of these operations.

    A kernel gets the schema's arguments in order, `out=` aside, and returns new tensors.
    """
    return entering(REPLACEMENTS, families, lambda kernel: Replacement(kernel, keys))


def entering(
    table: dict[str, Any], families: Iterable[str], entry: Function = lambda function: function
) -> Callable[[F], F]:
    """Return a decorator that enters a function in a table, under each of these operations."""

    def enter(function: F) -> F:
        table.update(dict.fromkeys(families, entry(function)))
        return function

    return enter


def only_if(condition: object) -> None:
    """Leave the call to the native kernel unless the condition holds."""
    if not condition:
        raise DeclinedError
