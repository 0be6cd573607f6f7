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


class Layer(NamedTuple):
    """The relative gap and the noise of one output, gradient or the like."""

    stage: str
    name: str
    gap: float
    noise: float
    is_shown: bool


class Sizes(NamedTuple):
    """The gaps between two sides beside the noise, by step, and by layer in one step."""

    stage: str  # whose median the steps have
    gaps: Mapping[int, float]
    noise: Mapping[int, float]
    step: int
    layers: Sequence[Layer]
    left_out: int


class Figures(NamedTuple):
    """What is drawn of two traces."""

    losses: tuple[Mapping[int, float], Mapping[int, float]] = {}, {}  # of each run, by step
    operations: Sequence[Operation] = ()
    grid: Grid | None = None
    sizes: Sizes | None = None


@dataclass
class RunEntry:
    """One run of a check, and what it showed."""

    number: int
    purpose: str
    conditions: str
    result: str = ""
    verdict: str = ""  # of its comparison with an earlier run, if it had one
    seconds: float = 0.0
