"""Lets a conclusion stand only after a control, since any one trial may have agreed by luck.

The runs that verify the fix are that control, so it usually costs nothing. Otherwise it is one more
run, with the guilty held and the innocent free.
"""

from __future__ import annotations

from typing import NamedTuple

from samebits.causes.suspects import Case, suspect_of
from samebits.diagnose.fix import verify
from samebits.diagnose.investigation import investigate
from samebits.diagnose.planner import Plan, Planner
from samebits.diagnose.search import Conclusion
from samebits.probe.places import Hold
from samebits.remedies.modes import effect_of
from samebits.run.experiment import RunError
from samebits.trace.events import Sighting

_ATTEMPTS = 2


class Confirmed(NamedTuple):
    """A conclusion, and what came of its fix, which is the planner's proposal."""

    conclusion: Conclusion
    has_fix: bool = False  # every guilty suspect has a remedy that applies from outside
    flaw: str | None = None  # why the fix is not verified
    costs: tuple[str, ...] = ()
    is_doubtful: bool = False  # no attempt passed its control


def confirm(planner: Planner, case: Case) -> Plan[Confirmed]:
    """Investigate and try the fix. If the control fails, do both once more."""
    before = planner.proposal
    for attempt in range(_ATTEMPTS):
        planner.proposal = before
        conclusion = yield from investigate(planner, case)
        against_luck = attempt > 0 or _may_agree_by_luck(planner, case, conclusion)
        confirmed = yield from _with_fix(planner, case, conclusion, against_luck)
        if (yield from _passes_control(confirmed)):
            return confirmed
        planner.journal.remark("so", "an earlier trial agreed by luck")
    return confirmed._replace(is_doubtful=True)


def _may_agree_by_luck(planner: Planner, case: Case, conclusion: Conclusion) -> bool:
    """Whether results were seen to recur, or a scheduler has a say in what the guilty do."""
    if conclusion.search is not None and conclusion.search.is_controlled:
        return True
    guilty = {suspect.unit for suspect in conclusion.guilty}
    if any(planner.testable[unit.cause].is_up_to_scheduler for unit in guilty):
        return True
    for process in case.comparison.a.processes + case.comparison.b.processes:
        for sighting in process.all(Sighting):
            site = process.sites[sighting.site]
            is_aside = process.role == "pool" or not site.main_thread
            if is_aside and suspect_of(sighting, site).unit in guilty:
                return True
    return False


def _with_fix(
    planner: Planner, case: Case, conclusion: Conclusion, against_luck: bool
) -> Plan[Confirmed]:
    words = [planner.testable[s.unit.cause].word(s, case) for s in conclusion.guilty]
    if not (words and all(any(map(effect_of, each.remedies)) for each in words)):
        return Confirmed(conclusion)
    # Only the ignored lines stay held while the fix is verified.
    held = frozenset(Hold(*suspect.unit[:2]) for suspect in conclusion.intended)
    free = frozenset(s.unit for s in conclusion.suspects if s.unit[:2] in held)
    remedies = [remedy for each in words for remedy in each.remedies]
    planner.propose(remedies, planner.steering._replace(held=held, free=free))
    flaw: str | None = "other differences remain"
    if not conclusion.residual:
        flaw = yield from verify(planner, against_luck=against_luck)
    costs = tuple(dict.fromkeys(each.cost for each in words if each.cost))
    return Confirmed(conclusion, True, flaw, costs)


def _passes_control(confirmed: Confirmed) -> Plan[bool]:
    search, flaw = confirmed.conclusion.search, confirmed.flaw
    if search is None or (flaw is None and (confirmed.has_fix or search.is_controlled)):
        return True
    try:
        return (yield from search.passes_control())
    except RunError:
        return False
