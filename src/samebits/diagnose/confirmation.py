"""Lets a conclusion stand only after a control, since any one trial may have agreed by luck.

Two runs that verify the fix are that control, so it usually costs nothing. Otherwise it is one more
run, with the guilty held and the innocent free.
"""

from __future__ import annotations

from typing import NamedTuple

from samebits.causes.suspects import Case
from samebits.diagnose.fix import verify
from samebits.diagnose.investigation import investigate
from samebits.diagnose.planner import Plan, Planner
from samebits.diagnose.search import Conclusion
from samebits.probe.places import Hold
from samebits.remedies.modes import effect_of
from samebits.run.experiment import RunError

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
    for _ in range(_ATTEMPTS):
        planner.proposal = before
        confirmed = yield from _with_fix(planner, case, (yield from investigate(planner, case)))
        if (yield from _passes_control(confirmed)):
            return confirmed
        planner.journal.remark("so", "an earlier trial agreed by luck")
    return confirmed._replace(is_doubtful=True)


def _with_fix(planner: Planner, case: Case, conclusion: Conclusion) -> Plan[Confirmed]:
    words = [planner.testable[s.unit.cause].word(s, case) for s in conclusion.guilty]
    if not (words and all(any(map(effect_of, each.remedies)) for each in words)):
        return Confirmed(conclusion)
    # Only the ignored lines stay held while the fix is verified.
    held = frozenset(Hold(*suspect.unit[:2]) for suspect in conclusion.intended)
    free = frozenset(s.unit for s in conclusion.suspects if s.unit[:2] in held)
    remedies = [remedy for each in words for remedy in each.remedies]
    planner.propose(remedies, planner.steering._replace(held=held, free=free))
    flaw = "other differences remain" if conclusion.residual else (yield from verify(planner))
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
