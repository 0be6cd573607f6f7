"""Explains the difference that stays when every suspect is held still."""

from __future__ import annotations

from typing import NamedTuple

from samebits.causes.findings import Proof, Wording, finding_for
from samebits.causes.interfaces import LastResort, OfALine
from samebits.causes.suspects import Case, at_difference
from samebits.compare.line_origin import LineOrigin
from samebits.diagnose.lines import LineZoom, is_from_outside, moved_to, sharpen
from samebits.diagnose.planner import Plan, Planner
from samebits.diagnose.search import Conclusion
from samebits.probe.places import Pin
from samebits.remedies import Edit
from samebits.remedies.modes import applied
from samebits.report.fields import UNKNOWN, Finding, FirstDifference
from samebits.report.words import some

_UNEXPLAINED = Proof(
    "likely", "the difference stayed, or came and went, with every suspect held still"
)
_LOOK_OUTSIDE = Edit(
    "look at what feeds this line from outside Python's reach: a C library, another program, the "
    "network, a changing file"
)


class Remainder(NamedTuple):
    """The finding, and a pin that was seen to remove its difference."""

    finding: Finding
    is_explained: bool = False  # by a zoom on the lines
    cure: Pin | None = None


def explain_remainder(
    planner: Planner, case: Case, conclusion: Conclusion, first: FirstDifference | None
) -> Plan[Remainder]:
    """Zoom on the lines, or else ask the last resorts. `first` is sharpened if it is given."""
    causes, held, origin = planner.causes_that_are(OfALine), conclusion.all_held, None
    resorts = (cause.last_resort(case) for cause in planner.causes_that_are(LastResort))
    resort = next(filter(None, resorts), None)
    if held and is_from_outside(case.difference):
        runs = held, held._replace(variant=1)
        zoom = LineZoom(planner, case, runs, lambda found: any(c.fits(found) for c in causes))
        origin = yield from zoom.find(is_thorough=True)
    if origin is None:
        return Remainder(resort or _unknown(case, None))
    cause = next((cause for cause in causes if cause.fits(origin)), None)
    if first and (origin.is_linked or cause):
        sharpen(first, origin)
    if cause is None or (resort and not origin.is_sure):
        is_linked = origin.is_linked
        return Remainder(
            resort or _unknown(*(moved_to(case, origin), origin) if is_linked else (case, None))
        )
    is_cured = False if cause.may_cure in planner.modes.pins else None
    if planner.options.command and is_cured is None:  # such a pin needs a fresh process
        stays = yield from zoom.stays_with(applied([cause.may_cure], planner.modes), origin)
        is_cured = None if stays is None else not stays
    doubt = "not every other source could be held" if conclusion.notes else None
    finding = cause.finding(origin, is_cured, doubt)
    if first is None and origin.contrast:
        finding.summary += f": {origin.contrast.words}"
    return Remainder(finding, True, cause.may_cure if is_cured else None)


def _unknown(case: Case, origin: LineOrigin | None) -> Finding:
    words = Wording("the runs differ here, and no experiment explains why", [_LOOK_OUTSIDE])
    if origin and (outside := origin.at.outside):
        uses = some([f"`{name}`" if " " not in name else name for name in outside])
        words = words._replace(summary=f"{words.summary}; this line uses {uses}")
    difference = case.difference
    return finding_for(at_difference(UNKNOWN, "", difference), difference, _UNEXPLAINED, words)
