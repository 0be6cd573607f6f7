"""Lets a conclusion stand only after a control, since any one trial may have agreed by luck.

The runs that verify the fix are that control, so it usually costs nothing. Otherwise it is one more
run, with the guilty held and the innocent free.
"""

from __future__ import annotations

from typing import NamedTuple

from samebits.causes.suspects import Case, suspect_of
from samebits.diagnose.fix import verify
from samebits.diagnose.investigation import investigate
from samebits.diagnose.levels import recording_of_fix
from samebits.diagnose.planner import Plan, Planner
from samebits.diagnose.search import Conclusion
from samebits.diagnose.shortcuts import bears_out, guess, search_briefly
from samebits.probe.places import Hold
from samebits.remedies.modes import effect_of
from samebits.run.experiment import RunError
from samebits.trace.events import Sighting

MAY_HIDE = "other causes may hide behind this difference: check again when it is mended"
_ATTEMPTS = 2


class Confirmed(NamedTuple):
    """A conclusion, and what came of its fix, which is the planner's proposal."""

    conclusion: Conclusion
    has_fix: bool = False  # every guilty suspect has a remedy that applies from outside
    flaw: str | None = None  # why the fix is not verified
    costs: tuple[str, ...] = ()
    is_doubtful: bool = False  # no attempt passed its control


def confirm(planner: Planner, case: Case) -> Plan[Confirmed]:
    """Find the guilty and try their fix. If the control of a full search fails, search again."""
    before, failed = planner.proposal, []
    for shortcut in guess, search_briefly:
        planner.proposal = before
        if (conclusion := (yield from shortcut(planner, case))) is None:
            continue
        confirmed = _proposed(planner, case, conclusion)
        if confirmed.has_fix and not conclusion.residual:
            against_luck = _may_agree_by_luck(planner, case, conclusion)
            if (yield from bears_out(planner, case, conclusion, against_luck)):
                return confirmed
            failed.append(planner.proposal.modes)
        elif (yield from _passes_control(planner, confirmed)):
            conclusion.notes += [MAY_HIDE] * (not conclusion.residual)
            return confirmed
        planner.journal.found("that did not settle it, so a fuller search follows")
    for attempt in range(_ATTEMPTS):
        planner.proposal, planner.fixed_run = before, None
        conclusion = yield from investigate(planner, case, leaves_last_trial=not attempt)
        confirmed = _proposed(planner, case, conclusion)
        if confirmed.has_fix and not conclusion.residual:
            is_in_doubt = attempt > 0 or planner.proposal.modes in failed
            against_luck = is_in_doubt or _may_agree_by_luck(planner, case, conclusion)
            flaw = yield from verify(planner, against_luck=against_luck)
            confirmed = confirmed._replace(flaw=flaw)
        if (yield from _passes_control(planner, confirmed)):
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


def _proposed(planner: Planner, case: Case, conclusion: Conclusion) -> Confirmed:
    """Add the remedies of the guilty to the proposal, if each has one that applies from outside."""
    planner.suspected = [suspect.unit for suspect in conclusion.guilty]
    words = [planner.testable[s.unit.cause].word(s, case) for s in conclusion.guilty]
    if not (words and all(any(map(effect_of, each.remedies)) for each in words)):
        return Confirmed(conclusion)
    # Only the ignored lines stay held while the fix is verified.
    held = frozenset(Hold(*suspect.unit[:2]) for suspect in conclusion.intended)
    free = frozenset(s.unit for s in conclusion.suspects if s.unit[:2] in held)
    remedies = [remedy for each in words for remedy in each.remedies]
    planner.propose(remedies, planner.steering._replace(held=held, free=free))
    flaw = "other differences remain" if conclusion.residual else None
    costs = tuple(dict.fromkeys(each.cost for each in words if each.cost))
    return Confirmed(conclusion, True, flaw, costs)


def _passes_control(planner: Planner, confirmed: Confirmed) -> Plan[bool]:
    if (search := confirmed.conclusion.search) is None:
        return True
    is_controlled = confirmed.flaw is None and (confirmed.has_fix or search.is_controlled)
    try:
        if not (
            yield from search.passes_last_trial(planner.fixed_run, recording_of_fix(planner)[1])
        ):
            return False
        return is_controlled or (yield from search.passes_control())
    except RunError:
        return False
