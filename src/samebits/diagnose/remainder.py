"""Explains the difference that stays when every suspect is held still."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from samebits.causes.findings import Proof, Wording, finding_for
from samebits.causes.interfaces import LastResort, OfALine
from samebits.causes.suspects import Case, at_difference
from samebits.compare.difference import Difference
from samebits.compare.line_origin import LineOrigin
from samebits.diagnose.lines import LineZoom, is_at_an_outcome, is_from_outside, moved_to
from samebits.diagnose.planner import Plan, Planner
from samebits.diagnose.search import Conclusion
from samebits.probe.places import Pin
from samebits.registry import CAUSES
from samebits.remedies import Edit
from samebits.remedies.modes import applied
from samebits.report.fields import UNKNOWN, Finding
from samebits.report.words import some
from samebits.trace.events import Traits

_UNEXPLAINED = Proof(
    "likely", "the difference stayed, or came and went, with every suspect held still"
)
_LOOK_OUTSIDE = Edit(
    "look at what feeds this line from outside Python's reach: a C library, another program, the "
    "network, a changing file"
)


class Remainder(NamedTuple):
    """The finding, the line at which its difference begins, and a pin that removed it."""

    finding: Finding
    origin: LineOrigin | None = None
    cure: Pin | None = None
    if_cured: Finding | None = None  # takes the finding's place if more runs bear the cure out

    def accounts_for(self, differences: Collection[Difference]) -> bool:
        """Tell whether it may have made all of these, though they show sooner than it did.

        Rounding lets one race show now in one printed line, and now only in a later one.
        """
        origin = self.origin
        return bool(origin and differences and all(map(origin.may_explain, differences)))


def explain_remainder(planner: Planner, case: Case, conclusion: Conclusion) -> Plan[Remainder]:
    """Zoom on the lines, or else ask the last resorts."""
    causes, held = planner.causes_that_are(OfALine), conclusion.all_held
    resorts = (cause.last_resort(case) for cause in planner.causes_that_are(LastResort))
    resort = next(filter(None, resorts), None)
    if not (held and is_from_outside(case.difference)):
        return Remainder(resort or _unknown(case))
    runs = held, held._replace(variant=1)
    zoom = LineZoom(planner, case, runs, lambda found: any(cause.fits(found) for cause in causes))
    origin = yield from zoom.find(is_thorough=True)
    cause = next((cause for cause in causes if origin and cause.fits(origin)), None)
    if not (origin and cause) or (resort and not origin.is_sure):
        # A tensor's operation says more than a line that was merely given the difference, and
        # one inside a compiled call says more than the line of that call.
        is_closer = origin and origin.inputs_equal and not case.difference.can_be_zoomed
        says_more = is_closer or is_at_an_outcome(case.difference)
        origin = origin if origin and origin.is_linked and says_more else None
        return Remainder(resort or _unknown(case, origin), origin)
    pin = Pin(name) if (name := CAUSES[cause.cause].may_be_cured_by) else None
    is_cured = False if pin in planner.modes.pins else None
    if pin and planner.options.command and is_cured is None:  # it needs a fresh process
        stays = yield from zoom.stays_with(applied([pin], planner.modes), origin)
        is_cured = None if stays is None else not stays
    doubt = "not every other source could be held" if conclusion.notes else None
    if case.comparison.harmless and any(v.traits & Traits.OPAQUE for v in origin.at.run.given):
        doubt = "some tensors differ too, and it may have been given one"
    finding = cause.finding(origin, None if is_cured else is_cured, doubt)
    if not is_cured:
        return Remainder(finding, origin)
    return Remainder(finding, origin, pin, cause.finding(origin, True, doubt))


def _unknown(case: Case, origin: LineOrigin | None = None) -> Finding:
    words = Wording("the runs differ here, and no experiment explains why", [_LOOK_OUTSIDE])
    if origin and (outside := origin.at.outside):
        uses = some([f"`{name}`" if " " not in name else name for name in outside])
        words = words._replace(summary=f"{words.summary}; this line uses {uses}")
    difference = (moved_to(case, origin) if origin else case).difference
    return finding_for(at_difference(UNKNOWN, "", difference), difference, _UNEXPLAINED, words)
