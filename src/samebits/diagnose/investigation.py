"""Holds more and more still until the runs agree, the gentlest sources first."""

from __future__ import annotations

from collections.abc import Iterable

from samebits.causes.interfaces import Measured
from samebits.causes.suspects import Case
from samebits.compare.difference import Difference
from samebits.compare.work import less_work
from samebits.diagnose.planner import Plan, Planner
from samebits.diagnose.search import Conclusion, Search
from samebits.probe.places import Hold
from samebits.registry import CAUSES
from samebits.run.experiment import RunError


def investigate(
    planner: Planner, case: Case, until: Difference | None = None, leaves_last_trial: bool = False
) -> Plan[Conclusion]:
    """Find the suspects that make the case's runs differ, and what remains with them all held.

    Every run ends soon after `until`, if that is given. `leaves_last_trial` lets the search leave
    one to `Search.passes_last_trial`, which the caller must then ask.
    """
    queue, conclusion = _HoldQueue(planner), Conclusion(residual=case)
    yield from queue.add_from(case)
    while batch := queue.take():
        try:
            steering = case.steering._replace(held=frozenset(queue.held | batch))
            why = "this is the baseline, with which each trial is compared"
            baseline = yield from planner.run("holding every suspect still", why, steering, until)
            if less_work(baseline, *case.comparison.whole_runs) and queue.put_off_distorting(batch):
                planner.journal.conclude("it did less work than the plain runs")
                continue
            search = Search(planner, case, steering, baseline, until)
            if residual := (yield from search.find_residual()):
                yield from queue.add_from(residual)
            if residual and queue.waiting:
                conclusion = Conclusion(residual=residual)
            else:
                conclusion = yield from search.conclude(leaves_last_trial)
        except RunError as error:
            queue.refuse(batch, error)
            continue
        queue.held |= batch
        conclusion.all_held = steering
        if conclusion.residual is None:
            queue.drop_waiting()
            for suspect in conclusion.guilty:
                queue.add(suspect.unit.cause, suspect.more_to_hold)
    conclusion.notes += queue.notes
    return conclusion


def gentle_holds(planner: Planner, case: Case) -> Plan[frozenset[Hold]]:
    """Return what the first baseline holds."""
    queue = _HoldQueue(planner)
    yield from queue.add_from(case)
    return frozenset(queue.take())


class _HoldQueue:
    """The sources that are held, and those that wait for their turn."""

    def __init__(self, planner: Planner) -> None:
        self.held: set[Hold] = set()
        self.waiting: set[Hold] = set()
        self.notes: list[str] = []
        self._planner = planner
        self._met: set[Hold] = set()
        self._one_cause_at_a_time = False
        self._put_off: set[Hold] = set()

    def add_from(self, case: Case) -> Plan[None]:
        for cause, explainer in self._planner.testable.items():
            if self._planner.options.command or not CAUSES[cause].needs_fresh_process:
                if isinstance(explainer, Measured):
                    yield from _measure(self._planner, explainer, case)
                self.add(cause, explainer.sources(case))

    def add(self, cause: str, sources: Iterable[str]) -> None:
        new = {Hold(cause, source) for source in sources} - self._met
        self._met |= new
        self.waiting |= new

    def drop_waiting(self) -> None:
        """They are not needed, unless a later difference brings them back."""
        self._met -= self.waiting
        self.waiting.clear()

    def take(self) -> set[Hold]:
        causes = self._planner.testable
        gentle = {hold for hold in self.waiting if not causes[hold.cause].is_invasive(hold.source)}
        gentle -= self._put_off
        batch = gentle or set(self.waiting)
        if batch and (self._one_cause_at_a_time or not gentle):
            first = min((hold.cause for hold in batch), key=list(causes).index)
            batch = {hold for hold in batch if hold.cause == first}
        self.waiting -= batch
        return batch

    def put_off_distorting(self, batch: set[Hold]) -> bool:
        """Try the rest of a batch first, since a made-up clock has tripped a time limit."""
        late = {hold for hold in batch if self._planner.testable[hold.cause].is_made_up_when_free}
        if not late or late == batch:
            return False
        self.waiting |= batch
        self._put_off |= late
        return True

    def refuse(self, batch: set[Hold], error: RunError) -> None:
        """The program broke with these held. Find out which cause it was, and go on without it."""
        cause, *others = {hold.cause for hold in batch}
        if others:
            self.waiting |= batch
            self._one_cause_at_a_time = True
        else:
            self.notes.append(f"{cause} could not be tested: {error}")


def _measure(planner: Planner, cause: Measured, case: Case) -> Plan[None]:
    if wanted := cause.measurement(case):
        run = yield from planner.run_replay(*wanted, case.difference)
        planner.journal.conclude(cause.learn(case, run))
