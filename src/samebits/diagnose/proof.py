"""Proves a patch by fresh runs of the patched program, or says what is wrong with it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from samebits.causes.suspects import sighted
from samebits.compare import Comparison
from samebits.compare.alignment import SiteKey
from samebits.compare.losses import first_nan
from samebits.compare.work import least
from samebits.diagnose.evidence import Conditions
from samebits.diagnose.ignoring import why_hidden
from samebits.diagnose.journal import Journal
from samebits.diagnose.planner import Options, Plan, Planner
from samebits.edits.faults import Fault
from samebits.edits.patch.applying import Patch
from samebits.probe.places import ANY_SOURCE, Hold, Place
from samebits.report.words import at, count
from samebits.run.experiment import Experiment, RunError
from samebits.trace.events import Seeded
from samebits.trace.reader import Trace

_SHARE_OF_STEPS = 0.5  # that must remain, since another seed can stop a training sooner


class Flaw(NamedTuple):
    """Why a patch is no fix."""

    words: str
    is_difference: bool = False  # it does no harm, but the runs still differ


class Proof:
    """The runs of one patch. Nothing is pinned, and nothing held but what `--ignore` names."""

    def __init__(
        self, patch: Patch, conditions: Conditions, options: Options, journal: Journal
    ) -> None:
        self._patch, self._conditions = patch, conditions
        self._planner = planner_for(patch, options, journal)
        lines = tuple(map(patch.moved, conditions.ignored.lines))
        self._planner.ignored = conditions.ignored._replace(lines=lines)

    def find_flaw(self, faults: Collection[Fault]) -> Plan[Flaw | None]:
        """Try everything that could show that the patch fails to mend these faults."""
        try:
            flaw = yield from self._plain_runs(faults)
            if not flaw and self._patch.watched != self._patch.new:
                flaw = yield from self.find_harm(faults)
            return flaw or (yield from self._forced(faults))
        except RunError as error:
            return Flaw(str(error))

    def find_harm(self, faults: Collection[Fault]) -> Plan[Flaw | None]:
        """Run the program once, to see that it works and that no new seed is used twice."""
        why = "the patch must keep the work, and give no two generators or calls the same stream"
        try:
            run = yield from self._run("watching the patch", why, sources=self._patch.watched)
        except RunError as error:
            return Flaw(str(error))
        seeds = Counter(seed for process in run.processes for seed in process.all(Seeded))
        if max(seeds.values(), default=0) > 1:
            self._planner.journal.conclude(words := "the same seed would be used more than once")
            return Flaw(words)
        return self._harm_in(run, faults)

    def _plain_runs(self, faults: Collection[Fault]) -> Plan[Flaw | None]:
        first, runs = None, self._conditions.runs
        for n in range(runs):
            purpose = f"proving the patch, run {n + 1} of {runs}"
            run = yield from self._run(
                purpose, "fresh runs of the patched program must agree", n % 2
            )
            if harm := self._harm_in(run, faults):
                return harm
            if first is None:
                first = run
            elif flaw := self._flaw_in(self._planner.compare(first, run, self._excused())):
                return flaw
        return None

    def _forced(self, faults: Collection[Fault]) -> Plan[Flaw | None]:
        """Push the sources both ways, since a small set or a slow clock often agrees by luck."""
        planner = self._planner
        held = frozenset(
            Hold(fault.cause, source)
            for fault in faults
            if fault.cause in planner.testable
            for source in planner.testable[fault.cause].sources_to_force(fault.clues.source)
        )
        if not held:
            return None
        why = "the patched program must not care which way these sources go"
        steering = planner.steering._replace(held=held)
        baseline = yield from planner.run("forcing the patched program one way", why, steering)
        units = (
            s.unit for cause in {hold.cause for hold in held} for s in sighted(cause, baseline)
        )
        free = frozenset(u for u in units if not held.isdisjoint([u[:2], (u.cause, ANY_SOURCE)]))
        if not free:
            return None
        other = yield from planner.run(
            "and the other way", why, steering._replace(free=free, variant=2)
        )
        return self._flaw_in(planner.compare(baseline, other))

    def _run(
        self, purpose: str, why: str, variant: int = 0, sources: Mapping[str, bytes] | None = None
    ) -> Plan[Trace]:
        planner = self._planner
        steering = planner.steering._replace(variant=variant)
        if sources:
            steering = steering._replace(substitutes=tuple(sources.items()))
        return planner.carry_out(
            Experiment(purpose, planner.modes, steering, self._conditions.level), why
        )

    def _excused(self) -> list[SiteKey]:
        keys = ((op, Place(file or "", line or 0)) for op, file, line in self._conditions.excused)
        return [(op, *self._patch.moved(place)) for op, place in keys] + [
            key for key in self._conditions.excused if key[1] is None
        ]

    def _harm_in(self, run: Trace, faults: Collection[Fault]) -> Flaw | None:
        if (step := first_nan(run)) is not None and not self._conditions.has_nan:
            return Flaw(f"the loss is NaN at step {step}")
        if run.cut or not (steps := self._conditions.steps):
            return None
        causes = (self._planner.testable.get(fault.cause) for fault in faults)
        steers = any(cause and cause.is_made_up_when_free for cause in causes)
        if run.steps < (least(*steps) if steers else min(steps) * _SHARE_OF_STEPS):
            return Flaw(
                f"it takes {count(run.steps, 'step')}, where it took {min(steps):,} or more"
            )
        return None

    def _flaw_in(self, comparison: Comparison) -> Flaw | None:
        if difference := comparison.difference:
            site = difference.spot.site
            place = self._patch.original(Place(site.file or "", site.line or 0))
            return Flaw(f"the runs still differ, at {at(*place)}", is_difference=True)
        reason = comparison.reason or why_hidden(comparison)
        return Flaw(reason) if reason else None


def planner_for(patch: Patch, options: Options, journal: Journal) -> Planner:
    """Make the planner of a check whose runs have the patched files."""
    ignore = tuple(map(patch.moved, options.ignore))
    planner = Planner(options._replace(ignore=ignore, quick=False, capture=None), journal)
    planner.steering = planner.steering._replace(substitutes=tuple(patch.new.items()))
    return planner
