"""Earns each cause by experiment.

One baseline run holds every suspect still. Each trial then frees some of them: if its outcomes
equal the baseline's they are all innocent, and if not, halving finds a guilty one.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from samebits.causes.suspects import Case, Suspect
from samebits.compare import Comparison
from samebits.compare.alignment import SiteKey
from samebits.compare.difference import Difference
from samebits.diagnose.journal import listing
from samebits.diagnose.planner import Plan, Planner, soon_after
from samebits.diagnose.ranking import group_key, ranked
from samebits.probe.places import ANY_SOURCE
from samebits.probe.settings import Steering
from samebits.run.experiment import Experiment, RunError
from samebits.trace.reader import Trace

_TRIAL = 2  # the variant that is sure to differ from a held value
_SECOND_CHANCES = 2  # for a suspect that may have agreed by luck
_STEADY_RUNS = 3  # that must also agree, when results have been seen to recur by chance


@dataclass
class Conclusion:
    """What the trials against one baseline have shown."""

    guilty: list[Suspect] = field(default_factory=list)  # in the order in which they show
    residual: Case | None = None  # a difference that stays with everything held
    agreement: Comparison | None = None  # of two whole runs, with only the intended held
    intended: list[Suspect] = field(default_factory=list)  # at lines named by `--ignore`
    suspects: list[Suspect] = field(default_factory=list)  # all that were tried
    notes: list[str] = field(default_factory=list)
    contrast: tuple[Steering, Steering] | None = None  # with the guilty held, and with them free
    search: Search | None = None  # that found the guilty
    shown: dict[Suspect, list[Difference]] = field(default_factory=dict)  # by freeing the guilty
    all_held: Steering | None = None  # of the last baseline


class Search:
    """The trials against one baseline, which was run with this steering."""

    def __init__(
        self,
        planner: Planner,
        case: Case,
        steering: Steering,
        baseline: Trace,
        until: Difference | None,
    ) -> None:
        """`until` is the difference soon after which the baseline ended, if it did."""
        self._planner, self._case = planner, case
        self._steering, self._baseline, self._until = steering, baseline, until
        held = held_suspects(planner, case, steering, baseline)
        # What is intended stays held in every run, and so is no suspect.
        ignore = planner.options.ignore
        self._intended = [s for s in held if any(p.matches(*s.unit[2:]) for p in ignore)]
        suspects = [suspect for suspect in held if suspect not in self._intended]
        self._suspects = ranked(suspects, case.difference, planner.testable)
        self._lead = self._group_of(self._suspects[0]) if self._suspects else []
        self._trials: dict[tuple[frozenset[Suspect], bool], Comparison] = {}
        self._residual: Case | None = None
        self._innocent: list[Suspect] = []
        self._owes_trial = False  # of the lead by itself
        self.is_controlled = False  # further runs with everything held have agreed
        self._tell("candidates, likeliest first", self._suspects)

    def find_residual(self) -> Plan[Case | None]:
        """Look for a difference between runs that both hold everything."""
        why = "if this agrees with the baseline, only the likeliest suspect is left"
        if (yield from self._trial(self._without(self._lead), why)).difference:
            why = "the runs may differ even with every suspect held"
            self._note_residual((yield from self._trial([], why)))
        return self._residual

    def conclude(self, leaves_last_trial: bool) -> Plan[Conclusion]:
        """Find the guilty suspects."""
        self._owes_trial = leaves_last_trial and self._is_lead_left_over()
        guilty = self._lead if self._owes_trial else (yield from self._search())
        if guilty and not self._residual and not (yield from self._is_steady(guilty)):
            guilty = yield from self._search()  # with the difference that comes and goes set apart
        self._innocent = self._without([s for each in guilty for s in self._group_of(each)])
        guilty = sorted((yield from self._without_distortions(guilty)), key=self._onset)
        self._tell("guilty", guilty)
        is_tried = guilty and not (self._residual or self._owes_trial)
        if is_tried and not (yield from self._brings_back_the_case(guilty)):
            self._residual = self._case
        conclusion = Conclusion(guilty, self._residual, None, self._intended, self._suspects)
        conclusion.shown = {suspect: self._shown_by(suspect) for suspect in guilty}
        if guilty:
            conclusion.contrast = self._steering, freeing(self._steering, guilty)
            conclusion.search = self
        if guilty or self._residual:
            return conclusion
        why = "the runs should agree with only the ignored lines held"
        if (
            self._intended
            and not (free := (yield from self._trial(self._suspects, why))).difference
        ):
            conclusion.agreement = free
        else:  # the difference went, but freeing nothing brings it back: that was luck
            conclusion.residual = self._case
        return conclusion

    def passes_last_trial(
        self, fixed_run: Trace | None, excused: Collection[SiteKey]
    ) -> Plan[bool]:
        """Show that a suspect which was only left over changes the results, as soon as was seen.

        A run with its fix usually shows that, since it differs from the baseline in nothing else.
        """
        if not self._owes_trial:
            return True
        if fixed_run and differs_as_soon(
            self._planner.compare(self._baseline, fixed_run, excused), self._case
        ):
            return True
        found = yield from self._first_guilty(self._lead, self._case.difference)
        return found is not None and (yield from self._brings_back_the_case([found]))

    def passes_control(self) -> Plan[bool]:
        """Free the innocent once more. A new difference shows that some trial agreed by luck."""
        why = "a trial may have agreed by chance, and no verified fix rules that out"
        return not self._counts((yield from self._run("ruling out luck", why, self._innocent)))

    def _is_lead_left_over(self) -> bool:
        """Whether one run has cleared all the rest, and a run with its fix can be its own trial."""
        if len(self._lead) != 1 or self._lead[0].is_unlikely or self._intended:
            return False
        if any(trial.difference for trial in self._trials.values()):
            return False
        return self._planner.testable[self._lead[0].unit.cause].is_freed_by_pin and is_new(
            self._planner, self._case, self._baseline
        )

    def _search(self) -> Plan[list[Suspect]]:
        guilty: list[Suspect] = []
        rest, difference = self._without(self._lead), self._case.difference
        # Usually the likeliest suspect is the only one, and a single run clears all the rest.
        while rest:
            trial = yield from self._trial(rest, "another of the suspects may be guilty too")
            if not self._counts(trial):
                break
            likeliest = self._group_of(rest[0])
            found = yield from self._first_guilty(likeliest, trial.difference, likeliest == rest)
            if found is None and (others := rest[len(likeliest) :]):
                found = yield from self._first_guilty(others, trial.difference, len(others) > 1)
            if found is None:
                break
            guilty.append(found)
            rest = [suspect for suspect in rest if suspect not in self._group_of(found)]
        if not self._lead:
            return guilty
        if self._lead[0].is_shown and (
            not self._residual or _precedes(difference, self._residual.difference)
        ):
            return [*guilty, self._lead[0]]
        found = yield from self._first_guilty(self._lead, None if guilty else difference)
        for _ in range(_SECOND_CHANCES):
            if not (guilty or found or self._residual or self._intended):
                self._trials.clear()
                found = yield from self._first_guilty(self._suspects, None)
        return [*guilty, found] if found else guilty

    def _first_guilty(
        self, suspects: Sequence[Suspect], until: Difference | None, must_differ: bool = False
    ) -> Plan[Suspect | None]:
        if not must_differ:
            why = "if this run differs from the baseline, a freed suspect is guilty"
            if not self._counts((yield from self._trial(suspects, why, until))):
                return None
        if len(suspects) == 1:
            return suspects[0]
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        if found := (yield from self._first_guilty(first, until)):
            return found
        # The second half must hold it, but the last suspect standing is always tried alone.
        return (yield from self._first_guilty(second, until, must_differ=len(second) > 1))

    def _is_steady(self, guilty: list[Suspect]) -> Plan[bool]:
        """Where the same results recur by chance, agreeing once proves little."""
        if all(suspect.is_shown for suspect in guilty):
            return True
        base = self._case.comparison
        runs = [self._baseline, *(c.b for c in self._trials.values() if c.difference)]
        pairs = (self._planner.compare(run, other) for run in runs for other in (base.a, base.b))
        if all(_sound(pair).difference for pair in pairs):
            return True
        for _ in range(_STEADY_RUNS):
            why = "this program has few possible results, so a trial may have agreed by chance"
            self._note_residual(
                (yield from self._run("ruling out luck", why, [], self._case.difference))
            )
            if self._residual:
                return False
        self.is_controlled = True
        return True

    def _without_distortions(self, guilty: list[Suspect]) -> Plan[list[Suspect]]:
        """Drop what differs from the baseline only because holding it changed the results."""
        for cause, explainer in self._planner.testable.items():
            others = [suspect for suspect in guilty if suspect.unit.cause != cause]
            is_in_doubt = others or self._residual or explainer.is_made_up_when_free
            if explainer.distorts and others != guilty and is_in_doubt:
                held = frozenset(hold for hold in self._steering.held if hold.cause != cause)
                why = f"holding {cause} can itself change the results, so two runs leave it alone"
                purpose, steering = (
                    f"testing {cause}",
                    self._steering._replace(held=held, variant=0),
                )
                first = yield from self._planner.run(purpose, why, steering, self._until)
                steering = steering._replace(variant=1)
                for _ in range(1 if others else 1 + _SECOND_CHANCES):
                    again = self._planner.run_again(purpose, why, steering, first, self._until)
                    if self._counts(_sound((yield from again))):
                        break
                else:
                    guilty = others
        return guilty

    def _brings_back_the_case(self, guilty: list[Suspect]) -> Plan[bool]:
        """Whether freeing the guilty gives the difference first seen, or an earlier one."""
        first = self._case.difference
        if any(suspect.is_shown or suspect.is_at(first) for suspect in guilty):
            return True
        trials = (trial for (free, _), trial in self._trials.items() if not free.isdisjoint(guilty))
        if any(trial.difference and _accounts_for(trial.difference, first) for trial in trials):
            return True
        why = "the trials so far differed only after the difference that was first seen"
        for _ in range(_SECOND_CHANCES):
            found = (yield from self._run("ruling out luck", why, guilty, first)).difference
            if found and _accounts_for(found, first):
                return True
        return False

    def _trial(
        self, free: Sequence[Suspect], why: str, until: Difference | None = None
    ) -> Plan[Comparison]:
        key = frozenset(free), until is None
        if key not in self._trials:
            causes = ", ".join(dict.fromkeys(suspect.unit.cause for suspect in free))
            purpose = f"testing {causes or 'with all held'}"
            self._trials[key] = yield from self._run(purpose, why, free, until)
        return self._trials[key]

    def _run(
        self, purpose: str, why: str, free: Sequence[Suspect], until: Difference | None = None
    ) -> Plan[Comparison]:
        steering, limits = freeing(self._steering, free), soon_after(until or self._until)
        trial = Experiment(purpose, self._planner.modes, steering, limits=limits)
        return _sound((yield from self._planner.run_beside(self._baseline, trial, why)))

    def _note_residual(self, comparison: Comparison) -> None:
        if comparison.difference:
            self._residual = Case(comparison, comparison.difference, self._steering)

    def _counts(self, trial: Comparison) -> bool:
        """Whether the trial differs sooner than runs that hold everything do."""
        if trial.difference is None or self._residual is None:
            return trial.difference is not None
        return _precedes(trial.difference, self._residual.difference)

    def _onset(self, suspect: Suspect) -> tuple[int, int]:
        """When a guilty suspect shows: the latest difference among the trials that freed it."""
        return max(((d.step, d.position) for d in self._shown_by(suspect)), default=(0, 0))

    def _shown_by(self, suspect: Suspect) -> list[Difference]:
        trials = (trial for (free, _), trial in self._trials.items() if suspect in free)
        return [trial.difference for trial in trials if trial.difference]

    def _tell(self, label: str, suspects: Sequence[Suspect]) -> None:
        self._planner.journal.remark(label, listing(suspect.unit for suspect in suspects))

    def _group_of(self, suspect: Suspect) -> list[Suspect]:
        return [other for other in self._suspects if group_key(other) == group_key(suspect)]

    def _without(self, suspects: Collection[Suspect]) -> list[Suspect]:
        return [suspect for suspect in self._suspects if suspect not in suspects]


def held_suspects(planner: Planner, case: Case, steering: Steering, run: Trace) -> list[Suspect]:
    """List the suspects of a run that the steering holds still."""
    return [
        suspect
        for cause, explainer in planner.testable.items()
        if any(hold.cause == cause for hold in steering.held)
        for suspect in explainer.suspects(case, run)
        if not steering.held.isdisjoint([suspect.unit[:2], (cause, ANY_SOURCE)])
    ]


def freeing(baseline: Steering, suspects: Sequence[Suspect]) -> Steering:
    """Return the steering of a trial in which these suspects differ from the baseline."""
    return baseline._replace(free=frozenset(s.unit for s in suspects), variant=_TRIAL)


def is_new(planner: Planner, case: Case, run: Trace) -> bool:
    """Tell whether a run differs from both plain runs, as soon as they do from each other."""
    plain = case.comparison.a, case.comparison.b
    return all(differs_as_soon(planner.compare(each, run), case) for each in plain)


def differs_as_soon(comparison: Comparison, case: Case) -> bool:
    """Tell whether two runs differ no later than those of the case do."""

    def reach(difference: Difference) -> tuple[int, ...]:
        outcome = difference.mismatch.either.outcome
        return difference.output is not None, outcome.steps, outcome.reads

    def origin(difference: Difference) -> tuple[object, ...]:
        site = difference.spot.site
        return difference.kind, difference.step, site.file, site.line

    if (found := comparison.difference) is None:
        return False
    # An outcome with few values, such as a sampled action, can agree for a while by chance.
    is_from_same_place = found.kind != "output" and origin(found) == origin(case.difference)
    return is_from_same_place or reach(found) <= reach(case.difference)


def _sound(comparison: Comparison) -> Comparison:
    if comparison.reason:
        raise RunError(comparison.reason)
    return comparison


def _accounts_for(trial: Difference, first: Difference) -> bool:
    """Where runs part, they do so at any line and step, as a timer or a race decides."""
    return trial.kind == first.kind == "paths" or not _precedes(first, trial)


def _precedes(one: Difference, other: Difference) -> bool:
    """At another line, too: a difference that comes and goes begins at a new step each time."""
    a, b = one.spot.site, other.spot.site
    is_sooner = (one.step, one.position) < (other.step, other.position)
    return is_sooner and (a.file, a.line) != (b.file, b.line)
