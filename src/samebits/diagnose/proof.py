"""Proves a patch by fresh runs of the patched program, or says what is wrong with it."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from samebits.causes.clock.edit import makes_a_seed
from samebits.causes.clock.inside import CAUSE as CLOCK
from samebits.causes.findings import Proof
from samebits.causes.suspects import Case, sighted
from samebits.compare import Comparison
from samebits.compare.alignment import SiteKey
from samebits.compare.losses import first_nan
from samebits.compare.work import least
from samebits.diagnose.evidence import Conditions, uses_of
from samebits.diagnose.ignoring import why_hidden
from samebits.diagnose.journal import Journal
from samebits.diagnose.planner import MANY_RUNS, Options, Plan, Planner
from samebits.edits.change import Change
from samebits.edits.faults import Fault
from samebits.edits.patch.applying import BadChangeError, Patch
from samebits.edits.seeds.clashes import is_repeated, is_taken, with_own_seeds_marked
from samebits.edits.syntax.program import Program
from samebits.probe.places import ANY_SOURCE, Hold, Place
from samebits.probe.settings import Steering
from samebits.report.fields import Finding
from samebits.report.words import at, count
from samebits.run.experiment import Experiment, RunError
from samebits.trace.events import PatchError, Seeded
from samebits.trace.reader import Trace

_SHARE_OF_STEPS = 0.5  # that must remain, since another seed can stop a training sooner
_ON_ANOTHER_DAY = Proof("confirmed", "the patched program differs when its clock shows another day")


class Flaw(NamedTuple):
    """Why a patch is no fix."""

    words: str
    is_difference: bool = False  # it does no harm, but the runs still differ
    behind: tuple[tuple[Fault, Finding], ...] = ()  # what makes them, at the patched lines


SEED_IS_TAKEN = Flaw("a new seed would be one that the program gives another generator")


class PatchRuns:
    """The runs of one patch. Nothing is pinned, and nothing held but what `--ignore` names."""

    def __init__(
        self,
        change: Change,
        program: Program,
        conditions: Conditions,
        options: Options,
        journal: Journal,
    ) -> None:
        self._change, self._program, self._conditions = change, program, conditions
        self._patch = patch = Patch(change, program.sources)
        self._plain: list[Trace] = []
        self.runs = conditions.runs  # that must agree
        self._planner = planner_for(patch, options, journal)
        lines = tuple(map(patch.moved, conditions.ignored.lines))
        self._planner.ignored = conditions.ignored._replace(lines=lines)

    def find_flaw(self, faults: Collection[Fault]) -> Plan[Flaw | None]:
        """Try everything that could show that the patch fails to mend these faults."""
        try:
            flaw = (yield from self._plain_runs(faults)) or (yield from self.find_harm(faults))
            flaw = flaw or (yield from self._forced(faults))
            return flaw or (yield from self._on_another_day())
        except RunError as error:
            return Flaw(str(error))

    def find_harm(self, faults: Collection[Fault]) -> Plan[Flaw | None]:
        """Run the program once, to see that no patched line raises and no seed is used twice."""
        try:
            run = yield from self._watched_run()
        except RunError as error:
            return Flaw(str(error))
        seeds = [seed for process in run.processes for seed in process.all(Seeded)]
        errors = (error for process in run.processes for error in process.all(PatchError))
        harms = [f"{at(*self._patch.original(Place(*e[:2])))} raises {e.message}" for e in errors]
        harms += ["the same seed would be used more than once"] * is_repeated(seeds)
        harms += [SEED_IS_TAKEN.words] * is_taken(seeds)
        if harms:
            self._planner.journal.conclude(harms[0])
        return Flaw(harms[0]) if harms else self._harm_in(run, faults)

    def unforced(self, faults: Collection[Fault]) -> list[Fault]:
        """List the faults whose source a plain run shows, and that the proof cannot force."""
        return [fault for fault in faults if fault.uses_here and not self._holds_for([fault])]

    def still_has(self, faults: Collection[Fault]) -> Plan[bool]:
        """Tell whether a line of these faults still uses its source, which no luck can hide."""
        why = "an edit is needed if its line still uses the source without it"
        try:
            run = yield from self._planner.run("leaving an edit out", why, self._planner.steering)
        except RunError:
            return True
        return any(
            suspect.unit.source == fault.clues.source
            and suspect.place
            and self._patch.original(suspect.place) == fault.place
            for fault in faults
            for suspect in sighted(fault.cause, run)
        )

    def _watched_run(self) -> Plan[Trace]:
        """Record the patch's seeds and errors, and beside any seed those of the program."""

        def run(patch: Patch) -> Plan[Trace]:
            why = "the patch must keep the work, and give no two generators the same stream"
            steering = self._planner.steering._replace(
                substitutes=tuple(patch.watched.items()), patched_lines=self._patch.places()
            )
            return self._run("watching the patch", why, steering)

        marked = with_own_seeds_marked(self._change, self._program)
        if self._patch.watched != self._patch.new and marked != self._change:
            with suppress(BadChangeError, RunError):  # no mark works in code that is compiled
                return (yield from run(Patch(marked, self._program.sources)))
        return (yield from run(self._patch))

    def _plain_runs(self, faults: Collection[Fault]) -> Plan[Flaw | None]:
        planner, runs = self._planner, self._plain
        while len(runs) < self.runs:
            purpose = f"proving the patch, run {len(runs) + 1} of {self.runs}"
            steering = planner.steering._replace(variant=len(runs) % 2)
            run = yield from self._run(
                purpose, "fresh runs of the patched program must agree", steering
            )
            if harm := self._harm_in(run, faults):
                return harm
            if runs and (flaw := self._flaw_in(planner.compare(runs[0], run, self._excused()))):
                return flaw
            if any(cause.leaves_to_chance(run) for cause in planner.testable.values()):
                self.runs = max(self.runs, MANY_RUNS)
            runs.append(run)
        return None

    def _forced(self, faults: Collection[Fault]) -> Plan[Flaw | None]:
        """Push the sources both ways, since a small set or a slow clock often agrees by luck."""
        planner, held = self._planner, self._holds_for(faults)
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

    def _on_another_day(self) -> Plan[Flaw | None]:
        """Try each clock that still makes a seed, since the runs so far may share their second."""
        planner, plain = self._planner, self._plain[0]
        if not (read := [each for each in sighted(CLOCK, plain) if not each.library]):
            return None
        files = {path: source.data for path, source in self._program.sources.items()}
        patched = Program(files | self._patch.new, self._program.facts)
        seeding = [
            each
            for each in read
            if each.place
            and not any(line.matches(*each.place) for line in planner.ignored.lines)
            and makes_a_seed(each.place, patched)
        ]
        if not seeding:
            return None
        why = "a seed that comes from the clock must not reach the results"
        held = frozenset(Hold(CLOCK, each.unit.source) for each in seeding)
        steering = planner.steering._replace(held=held)
        baseline = yield from planner.run("holding the patched program's clock", why, steering)
        # The modes' seed chooses the made-up date, but also moves all else that is held.
        holds_more = bool(planner.ignored.lines or planner.modes.pins)
        modes = planner.modes._replace(seed=planner.modes.seed + (not holds_more))
        freed = steering._replace(free=frozenset(each.unit for each in seeding), variant=2)
        other = yield from planner.carry_out(Experiment("and moving it", modes, freed), why)
        comparison = planner.compare(baseline, other)
        if not ((flaw := self._flaw_in(comparison)) and comparison.difference):
            return flaw
        case, behind = Case(comparison, comparison.difference, steering), []
        for each in seeding:
            (finding,) = planner.testable[CLOCK].findings([each], case, _ON_ANOTHER_DAY)
            uses = tuple(uses_of(CLOCK, each.unit.source, plain))
            behind.append((Fault(CLOCK, each.place, finding._clues, uses), finding))
        return flaw._replace(behind=tuple(behind))

    def _holds_for(self, faults: Collection[Fault]) -> frozenset[Hold]:
        causes = self._planner.testable
        return frozenset(
            Hold(fault.cause, source)
            for fault in faults
            if fault.cause in causes
            for source in causes[fault.cause].sources_to_force(fault.clues.source)
        )

    def _run(self, purpose: str, why: str, steering: Steering) -> Plan[Trace]:
        experiment = Experiment(purpose, self._planner.modes, steering, self._conditions.level)
        return self._planner.carry_out(experiment, why)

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
