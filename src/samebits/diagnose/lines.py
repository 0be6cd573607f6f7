"""Zooms on the user's lines, for a difference that comes from outside any framework."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from samebits.causes.suspects import Case
from samebits.compare.difference import Difference
from samebits.compare.line_origin import LineOrigin, Preference, line_origin
from samebits.compare.spot import Spot
from samebits.diagnose.planner import Plan, Planner, soon_after
from samebits.diagnose.search import Conclusion
from samebits.probe.settings import Modes, Steering
from samebits.report.fields import FirstDifference, Reached, ValueDifference
from samebits.report.words import at, short_path
from samebits.run.experiment import Experiment, RunError
from samebits.trace.events import BRANCH, LINE, RETURN, RETURNED, LineRun, Traits
from samebits.trace.reader import Trace

_CHANCES = 3  # for a later run to differ from the first
_FROM_OUTSIDE = "output", "arrival", "arguments", "choice", "order", "paths"
_WHY = "the difference comes from outside a framework, so each line's values are digested"


def is_from_outside(difference: Difference) -> bool:
    """Tell whether a difference began in plain Python, or in a library that is no framework."""
    site = difference.spot.site
    return (difference.kind in _FROM_OUTSIDE and site.phase != "backward") or site.op == RETURN


def is_at_an_outcome(difference: Difference) -> bool:
    """Tell whether a difference is placed only where it is printed, saved, held or returned."""
    return difference.output is not None or difference.spot.site.op == RETURN


class LineZoom:
    """The runs that look for the line at which a case begins."""

    def __init__(
        self, planner: Planner, case: Case, runs: tuple[Steering, Steering], prefer: Preference
    ) -> None:
        """`runs` are steerings that give two results. `prefer` chooses among origins."""
        self._planner, self._case, self._runs, self._prefer = planner, case, runs, prefer
        self._effort: Literal["brief", "long"] = "brief"
        self._has_skipped = False

    def find(self, is_thorough: bool = False) -> Plan[LineOrigin | None]:
        """Return the first execution that turned equal values into different ones, if it shows.

        A thorough search looks again and for longer, if a hot loop or a large value leaves doubt.
        """
        try:
            origin = yield from self._look("zooming in on the lines", self._planner.modes, _CHANCES)
            if (
                is_thorough
                and self._has_skipped
                and not (origin and origin.is_sure and self._prefer(origin))
            ):
                self._effort = "long"
                purpose = "zooming in for longer"
                origin = (yield from self._look(purpose, self._planner.modes, _CHANCES)) or origin
        except RunError:
            return None
        return origin or None

    def stays_with(self, modes: Modes, origin: LineOrigin) -> Plan[bool | None]:
        """Tell whether a line differs under other modes too, or None if they break the program."""
        try:
            again = yield from self._look("trying one thread", modes, 1)
        except RunError:
            return None
        return None if again is None else bool(again and again.at.site[2:4] == origin.at.site[2:4])

    def _look(
        self, purpose: str, modes: Modes, chances: int
    ) -> Plan[LineOrigin | Literal[False] | None]:
        """Return False if the runs agree, and None if they differ at a line that is not found."""
        first = yield from self._run(purpose, modes, self._runs[0])
        for _ in range(chances):
            later = yield from self._run(purpose, modes, self._runs[1])
            comparison = self._planner.compare(first, later)
            if comparison.reason:
                raise RunError(comparison.reason)
            if comparison.difference:
                runs = (run for process in first.processes for run in process.all(LineRun))
                self._has_skipped = any(map(_has_left_out, runs))
                origin = line_origin(first, later, comparison.difference, self._prefer)
                site = origin and origin.at.site
                self._planner.journal.remark(
                    "begins", at(*site[2:4]) if site else "at no line seen"
                )
                return origin
        return False

    def _run(self, purpose: str, modes: Modes, steering: Steering) -> Plan[Trace]:
        steering, limits = steering._replace(lines=self._effort), soon_after(self._case.difference)
        return self._planner.carry_out(Experiment(purpose, modes, steering, limits=limits), _WHY)


def _has_left_out(run: LineRun) -> bool:
    return run.is_skipped or any(v.traits & Traits.SAMPLED for v in (*run.given, *run.made))


def to_the_line(
    planner: Planner, case: Case, first: FirstDifference, conclusion: Conclusion
) -> Plan[Case]:
    """Sharpen `first` and the case, where the guilty are known but the traces say too little."""
    difference, places = case.difference, [suspect.place for suspect in conclusion.guilty]
    is_needed = is_from_outside(difference) and (is_at_an_outcome(difference) or None in places)
    if not (is_needed and conclusion.contrast):
        return case

    def is_guilty(origin: LineOrigin) -> bool:
        return any(place and origin.at.covers(*place) for place in places)

    origin = yield from LineZoom(planner, case, conclusion.contrast, is_guilty).find()
    if not (origin and origin.is_linked):
        return case
    sharpen(first, origin)
    return moved_to(case, origin)


def moved_to(case: Case, origin: LineOrigin) -> Case:
    """Return the case with its difference placed at the line where it begins."""
    spot = Spot(origin.at.process, 0, origin.at.site)
    return replace(case, difference=replace(case.difference, a=spot, b=spot))


def sharpen(first: FirstDifference, origin: LineOrigin) -> None:
    """Move the report's first difference back to the line at which it begins."""
    site = origin.at.site
    place = short_path(site.file), site.line
    if origin.value is None and place == (first.file, first.line):
        first.inputs_equal = origin.inputs_equal if first.output else first.inputs_equal
        return
    first.reaches = Reached(first.file, first.line, first.summary)
    first.op, first.module, first.other_run, first.compiled_call = LINE, None, None, None
    first.file, first.line = place
    is_draw = bool(origin.at.given) and all(a.traits & Traits.GENERATOR for a, _ in origin.at.given)
    first.inputs_equal = origin.inputs_equal or is_draw
    first.location = "exact" if origin.is_sure or is_draw else "approximate"
    first.summary = summary_of(origin)
    if origin.value and origin.value.a.name != BRANCH:
        name = origin.value.a.name.removeprefix(RETURNED)
        first.value = ValueDifference(name, *(origin.contrast or (None, None)))


def summary_of(origin: LineOrigin) -> str:
    """Say in one sentence which value the line made different, and how it differs."""
    if origin.value is None:
        return "this line gives another result in each run"
    value, how = origin.value.a, f": {origin.contrast.words}" if origin.contrast else ""
    if value.name == BRANCH:
        return "the runs take different ways from this line"
    what = f"`{value.name}`"
    what = "what it returns" if value.name == RETURNED else what
    what = f"the file {value.name}" if value.traits & Traits.FILE else what
    what = f"the state of {what}" if value.traits & Traits.GENERATOR else what
    if origin.value in origin.at.made:
        return f"this line makes {what} differ{how}"
    if origin.inputs_equal:
        return f"this line hands a different {what} to your function{how}"
    return f"this is the first line to be given {what} with other contents{how}"
