"""The replacements, by the operation that each replaces."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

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

    def register(kernel: F) -> F:
        REPLACEMENTS.update(dict.fromkeys(families, Replacement(kernel, keys)))
        return kernel

    return register


def only_if(condition: object) -> None:
    """Leave the call to the native kernel unless the condition holds."""
    if not condition:
        raise DeclinedError
