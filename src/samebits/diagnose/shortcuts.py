"""Two cheap ways to a conclusion, and the runs that must bear one out.

The plain runs have shown the difference with the guilty free. If runs under their pins agree while
every other suspect is made to differ, the conclusion is confirmed and the fix verified at once.
If not, the search at full length takes over.
"""

from __future__ import annotations

from samebits.causes.suspects import Case, Suspect, sighted
from samebits.diagnose.fix import flaw_beside, verify, verifying, with_fix
from samebits.diagnose.investigation import gentle_holds, investigate
from samebits.diagnose.journal import listing
from samebits.diagnose.levels import needs_operations
from samebits.diagnose.planner import Plan, Planner, soon_after
from samebits.diagnose.ranking import group_key, ranked
from samebits.diagnose.search import Conclusion, freeing, held_suspects, is_new
from samebits.probe.places import Hold
from samebits.probe.settings import Modes, Steering
from samebits.remedies.modes import applied
from samebits.run.experiment import RunError

_LONG_RUN = 20.0  # seconds


def guess(planner: Planner, case: Case) -> Plan[Conclusion | None]:
    """Conclude what the search would if the one obvious suspect is guilty, or return None."""
    if planner.options.ignore or not planner.options.command:
        return None
    all_held, suspects = yield from _in_plain_sight(planner, case)
    if not (obvious := _obvious(planner, suspects)):
        return None
    if not _can_stand_alone(planner, case, obvious, suspects):
        return None
    contrast = all_held, freeing(all_held, obvious[:1])
    return Conclusion(obvious[:1], suspects=suspects, contrast=contrast, all_held=all_held)


def search_briefly(planner: Planner, case: Case) -> Plan[Conclusion | None]:
    """Search only the start of a long run, and return what that shows, if anything."""
    first, limits = case.comparison.a, soon_after(case.difference)
    saves_much = limits and 0 < limits[0][1].steps < first.steps / 2
    if planner.options.ignore or not saves_much or planner.journal.seconds_of(first) < _LONG_RUN:
        return None
    _, suspects = yield from _in_plain_sight(planner, case)
    if len(set(map(group_key, _obvious(planner, suspects)))) > 1:
        return None  # one may matter only later, and be cured unseen by the other's pin
    conclusion = yield from investigate(planner, case, until=case.difference)
    conclusion.suspects += suspects
    return None if conclusion.residual is case else conclusion


def _in_plain_sight(planner: Planner, case: Case) -> Plan[tuple[Steering, list[Suspect]]]:
    """Return the first baseline's steering, and those of its suspects that a plain run shows."""
    all_held = case.steering._replace(held=(yield from gentle_holds(planner, case)))
    seen = held_suspects(planner, case, all_held, case.comparison.a)
    return all_held, ranked(seen, case.difference, planner.testable)


def _obvious(planner: Planner, suspects: list[Suspect]) -> list[Suspect]:
    return [s for s in suspects if s.is_shown or planner.testable[s.unit.cause].is_obvious(s)]


def _can_stand_alone(
    planner: Planner, case: Case, obvious: list[Suspect], suspects: list[Suspect]
) -> bool:
    """Whether the first one's pin, if it cures the program, can only have cured that line."""
    lead, difference = obvious[0], case.difference
    group = [suspect for suspect in suspects if group_key(suspect) == group_key(lead)]
    pinned = applied(planner.testable[lead.unit.cause].word(lead, case).remedies, Modes())
    covered = {pin.cause for pin in pinned.pins if pin.place is None}
    others = (s for s in suspects if s not in group and s.unit.cause in covered)
    if not pinned.pins or any(suspect.group or not suspect.is_unlikely for suspect in others):
        return False  # the pin leaves no way to free them, or they may well be guilty too
    if lead.is_shown:
        return True
    is_parallel = any(
        explainer.is_up_to_scheduler and explainer.sources(case)
        for explainer in planner.testable.values()
    )
    in_time = [suspect for suspect in group if suspect.step <= difference.step]
    return (in_time == [lead] or lead.is_at(difference)) and not is_parallel


def bears_out(
    planner: Planner, case: Case, conclusion: Conclusion, against_luck: bool
) -> Plan[bool]:
    """Verify the proposed fix by runs that also clear, to their end, every other suspect."""
    try:
        return (yield from _bears_out(planner, case, conclusion, against_luck))
    except RunError:
        return False


def _bears_out(
    planner: Planner, case: Case, conclusion: Conclusion, against_luck: bool
) -> Plan[bool]:
    planner.journal.found(f"testing the suspect: {listing(s.unit for s in conclusion.guilty)}")
    planner.expect_luck(against_luck)
    experiment, _ = verifying(planner, 1)
    # Only with its operations can a run's fresh memory be chosen.
    experiment = experiment._replace(steering=_unsettling(planner, conclusion), level="ops")
    why = "with the fix no other suspect may matter, so each is made to differ"
    first = yield from planner.carry_out(experiment, why)
    needs_contrast = conclusion.search is None and not conclusion.guilty[0].is_shown
    if needs_contrast and not is_new(planner, case, first):
        planner.journal.remark("so", "it confirms nothing, since it begins just as a plain run did")
        return False
    if (yield from verify(planner, earlier=first)):
        return False
    # Left to itself, a small set often has the very order in which it was held.
    chancy = frozenset(
        suspect.unit
        for cause, explainer in planner.testable.items()
        if explainer.agrees_when_held
        for suspect in sighted(cause, first)
    )
    conclusion.notes += _unsearched(planner, case, conclusion)
    has_more = needs_operations(first)
    if not (chancy or has_more or (needs_contrast and not against_luck)):
        return True
    held = frozenset(Hold(*unit[:2]) for unit in chancy)
    steering = experiment.steering._replace(held=held, free=chancy, variant=0)
    last = with_fix(planner, "ruling out luck", steering)
    last = last._replace(level="ops") if has_more else last
    last = last if chancy or has_more else last._replace(limits=soon_after(case.difference))
    return not (yield from flaw_beside(planner, first, last, "two runs could agree by luck"))


def _unsearched(planner: Planner, case: Case, conclusion: Conclusion) -> list[str]:
    """Name the causes whose pins would cure a later fault too, which no run has looked for."""
    is_short = conclusion.search is not None or case.comparison.is_lopsided
    return [
        f"the fix also cures any other {cause} that matters only later; none was looked for"
        for cause in dict.fromkeys(suspect.unit.cause for suspect in conclusion.guilty)
        if is_short and not planner.testable[cause].is_sighted_in_plain_runs
    ]


def _unsettling(planner: Planner, conclusion: Conclusion) -> Steering:
    """Steer each innocent suspect away from what it does in a run that is left alone."""
    assert conclusion.all_held is not None
    causes = {suspect.unit.cause for suspect in conclusion.guilty}
    groups = set(map(group_key, conclusion.guilty))
    held = (
        hold
        for hold in conclusion.all_held.held
        if hold.cause not in causes and planner.testable[hold.cause].repeats_when_free
    )
    pinned = (s for s in conclusion.suspects if s.unit.cause in causes and not s.group)
    unpinned = frozenset(s.unit for s in pinned if group_key(s) not in groups)
    return planner.steering._replace(held=frozenset(held), unpinned=unpinned, variant=1)
