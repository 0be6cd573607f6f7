"""What the page shows beyond the report's fields, as plain data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

ABSENT, EQUAL, DIFFERENT = range(3)  # the cells of a `Grid`


class Operation(NamedTuple):
    """An operation near the first difference."""

    op: str
    place: str
    module: str
    phase: str
    result: str
    is_equal: bool | None  # None for fresh memory
    is_first: bool


class Grid(NamedTuple):
    """For each module and span of steps, whether the runs agree there."""

    spans: list[range]  # the steps of each column
    modules: dict[str, list[int]]
    left_out: int


class Figures(NamedTuple):
    """What is drawn of two traces."""

    losses: tuple[Mapping[int, float], Mapping[int, float]] = {}, {}  # of each run, by step
    operations: Sequence[Operation] = ()
    grid: Grid | None = None


@dataclass
class RunEntry:
    """One run of a check, and what it showed."""

    number: int
    purpose: str
    conditions: str
    result: str = ""
    verdict: str = ""  # of its comparison with an earlier run, if it had one
