"""Digests any value inside the user's process, without changing it or running the user's code."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from samebits.frameworks.python.copier import Copier
from samebits.frameworks.python.digester import BUDGET, MEMBER_COST, Digester, encoded
from samebits.frameworks.python.held import Held, Search
from samebits.trace import digest, snapshots

__all__ = ["Held", "Look", "arrays_in", "look", "snapshot"]


class Look(NamedTuple):
    """What one look at a value found."""

    digest: int  # equal in two processes for equal values
    cost: int  # an estimate of the work in nanoseconds, from sizes alone
    is_whole: bool  # False if a bound made it skip or sample something
    is_opaque: bool  # some part has state that cannot be read, as an iterator has


def look(value: object, budget: int = BUDGET) -> Look:
    """Digest a value, leaving out a library's timings and the names of temporary files.

    Beyond about `budget` nanoseconds of estimated work, it reads an even sample.
    """
    cls = type(value)
    if cls is float or cls is int:
        return Look(digest.of_bytes(encoded(value)), MEMBER_COST, True, False)
    digester = Digester(budget)
    try:
        found = digester.of(value)
    except Exception:  # the program is near its limit of recursion or of memory
        return Look(0, digester.cost, False, True)
    return Look(found, digester.cost, not digester.cuts, digester.is_opaque)


def snapshot(value: object) -> bytes | None:
    """Return plain data from which `compare.contrast` can say how two values differ."""
    try:
        return snapshots.encode(Copier().part(value))
    except Exception:
        return None


def arrays_in(value: object, blank: Callable[[Any], Any] = lambda array: array) -> Iterator[Held]:
    """Yield the arrays, sparse matrices, columns, graphs, boosters and floats inside a value.

    Each of NumPy's arrays passes through `blank` before it is digested.
    """
    return Search(blank).within(value)
