"""The replacements, by the operation that each replaces."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from samebits.probe.patches import Function

F = TypeVar("F", bound=Function)


class Replacement(NamedTuple):
    kernel: Function
    keys: tuple[str, ...]  # dispatch keys


class DeclinedError(Exception):
    """This call is left to the native kernel: it repeats as it is, or its arguments are bad."""


REPLACEMENTS: dict[str, Replacement] = {}


def replaces(*families: str, keys: tuple[str, ...] = ("CUDA",)) -> Callable[[F], F]:
    """A kernel gets the schema's arguments in order, `out=` aside, and returns new tensors."""

    def register(kernel: F) -> F:
        REPLACEMENTS.update(dict.fromkeys(families, Replacement(kernel, keys)))
        return kernel

    return register


def only_if(condition: object) -> None:
    if not condition:
        raise DeclinedError
