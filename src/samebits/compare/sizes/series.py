"""One run's sketches, by series and step, with the parts of all its ranks put together."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from samebits.compare.step_losses import in_steps
from samebits.registry import is_compiled
from samebits.trace import sketch
from samebits.trace.events import RATES, Site, Sketch, SketchKind
from samebits.trace.process import Process
from samebits.trace.reader import Trace

Key = tuple[SketchKind, str, tuple[int, ...]]

_NEAR = 10_000  # steps


class Point(NamedTuple):
    """A series in one step, as the first rank that has it recorded it."""

    process: Process
    sketch: Sketch  # with the other ranks' parts added

    @property
    def site(self) -> Site:
        """Where it was taken."""
        site: Site = self.process.sites[self.sketch.site]
        return site

    @property
    def key(self) -> Key:
        """What is equal for its series in another run of the same command."""
        kind, name, _, _, shape = self.sketch[:5]
        if kind == "read":
            name = f"{self.site.op} {self.site.file}:{self.site.line}"
        return kind, name, tuple(shape)

    def times(self, factor: float) -> Point:
        """Return it with all its values multiplied."""
        scaled = self.sketch.summary.times(factor)
        return self._replace(sketch=self.sketch._replace(**scaled._asdict()))

    def plus(self, part: Sketch) -> Point:
        """Return it with another part added."""
        whole = self.sketch.summary.plus(part.summary)
        return self._replace(sketch=self.sketch._replace(**whole._asdict()))


@dataclass(eq=False)
class Series:
    """The sketches of one module's output, one gradient or the like."""

    kind: SketchKind
    name: str
    shape: tuple[int, ...]
    points: dict[int, Point] = field(default_factory=dict)

    @property
    def first(self) -> Point:
        """Its earliest point."""
        return next(iter(self.points.values()))


class RunSizes:
    """All that a trace says of the sizes of its values, in the process that trains on each rank."""

    def __init__(self, trace: Trace, near: int | None = None) -> None:
        """With `near`, a long run's losses and rates are kept only around that step."""
        self.trace, self._near = trace, near
        self.series: dict[Key, Series] = {}
        self.operations: dict[int, list[Point]] = defaultdict(list)  # by step
        self.unshared: set[tuple[str, int]] = set()  # gradients and steps in which ranks disagree
        self.processes = [_trainer_among(rank) for _, rank in sorted(trace.ranks.items())]
        for process in self.processes:
            for each in filter(lambda s: _is_sound(s, process), process.stream(Sketch)):
                if each.kind == "operation":
                    self.operations[each.step].append(Point(process, each))
                else:
                    self._add(Point(process, each))

    def of_kind(self, *kinds: SketchKind) -> list[Series]:
        """List the series of these kinds, in the order in which they first came."""
        return [series for series in self.series.values() if series.kind in kinds]

    def related(self, series: Series, kind: SketchKind) -> dict[int, Point]:
        """Return the points of another kind for the same parameter, or for a run's twin."""
        other = self.series.get((kind, series.name, series.shape))
        return other.points if other else {}

    @cached_property
    def eps(self) -> float:
        """The spacing of the coarsest dtype in which its model computes."""
        computed = self.of_kind("output", "prediction", "gradient")
        spacings = [series.first.sketch.eps for series in computed]
        forms = (
            form.dtype.removeprefix("torch.")
            for process in self.processes[:1]
            for form in process.forms
        )
        return max([*spacings, *(sketch.HALVES.get(dtype, 0.0) for dtype in forms)], default=0.0)

    @property
    def is_compiled(self) -> bool:
        """Whether parts of it ran as compiled regions, which hide their operations."""
        return any(is_compiled(site.op) for process in self.processes for site in process.sites)

    @cached_property
    def steps_with_gradients(self) -> set[int]:
        """The steps in which gradients were sketched."""
        return {step for series in self.of_kind("gradient") for step in series.points}

    @cached_property
    def losses(self) -> dict[int, list[float]]:
        """The loss of each backward pass, on all ranks, by step."""
        return {step: of_step for step, of_step in in_steps(self.processes) if self._keeps(step)}

    def _keeps(self, step: int) -> bool:
        return self._near is None or not step or abs(step - self._near) <= _NEAR

    @cached_property
    def rates(self) -> dict[int, list[float]]:
        """The learning rates of each step, of all optimizers so far."""
        return {
            step: sorted({float(r) for text in _rates_in(state) for r in text.split(", ") if r})
            for process in self.processes[:1]
            for step, state in enumerate(process.states())
            if self._keeps(step)
        }

    def _add(self, point: Point) -> None:
        key, kind, step = point.key, point.sketch.kind, point.sketch.step
        points = self.series.setdefault(key, Series(*key)).points
        if (known := points.get(step)) is None:
            points[step] = point
        elif known.process is point.process:
            is_summed = kind in ("data", "output", "prediction", "read")
            points[step] = known.plus(point.sketch) if is_summed else point
        elif point.sketch.is_part:
            points[step] = known.plus(point.sketch)
        elif kind == "gradient" and point.sketch.values != known.sketch.values:
            self.unshared.add((point.sketch.name, step))


def _trainer_among(processes: list[Process]) -> Process:
    return max(processes, key=lambda p: (p.role == "main", len(p.steps), len(p.outcomes)))


def _is_sound(found: Sketch, process: Process) -> bool:
    numbers = [found.squares, found.eps, *found.values]
    is_whole = len(found.values) == sketch.SIZE and all(map(math.isfinite, numbers))
    return is_whole and found.squares >= 0 and 0 <= found.site < len(process.sites)


def _rates_in(state: dict[str, int | str]) -> list[str]:
    return [str(value) for part, value in state.items() if part.startswith(f"{RATES}:")]
