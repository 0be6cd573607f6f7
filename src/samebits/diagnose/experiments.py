"""Earns each cause by experiment.

One baseline run holds every suspect still. Each trial then frees some of them: if its outcomes
equal the baseline's they are all innocent, and if not, halving finds a guilty one.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from samebits.causes.explainer import Explainer, Suspect, explainer_of, explainers
from samebits.causes.lab import Case, RunError
from samebits.compare import Comparison, compare
from samebits.compare.difference import Difference
from samebits.probe.settings import ANY_SOURCE, Place, Settings
from samebits.trace.reader import Trace

Source = tuple[str, str]  # a cause and one of its sources

_TRIAL = 2  # the variant that is sure to differ from a held value
_SECOND_CHANCES = 2  # for a suspect that may have agreed by luck
_STEADY_RUNS = 3  # that must also agree, when results have been seen to recur by chance


@dataclass
class Conclusion:
    guilty: list[Suspect] = field(default_factory=list)
    residual: Case | None = None  # a difference that stays with everything held
    agreement: Comparison | None = None  # of two whole runs with only the guilty held
    notes: list[str] = field(default_factory=list)


def investigate(case: Case, ignore: Collection[Place]) -> Conclusion:
    """Hold more and more until the runs agree, the gentlest sources first."""
    usable = [e for e in explainers() if case.lab.has_fresh_processes or not e.needs_fresh_process]
    held: set[Source] = set()
    untried = _sources(case, usable)
    refused: set[Source] = set()
    conclusion, notes, one_by_one = Conclusion(residual=case), [], False
    while batch := _next_batch(untried - held - refused, one_by_one):
        try:
            round_ = _Round(case, held | batch, ignore)
            can_go_on = bool(untried - held - refused - batch)
            if residual := round_.unsettled():
                conclusion = Conclusion(residual=residual)
                untried |= _sources(residual, usable)
                can_go_on = bool(untried - held - refused - batch)
            if not (residual and can_go_on):
                conclusion = round_.conclude()
        except RunError as error:
            causes = sorted({cause for cause, _ in batch})
            if len(causes) == 1:
                refused |= batch
                notes.append(
                    f"{causes[0]} could not be tested: with it held still, {str(error).splitlines()[0]}"
                )
            one_by_one = True
            continue
        held |= batch
        closer = {
            (s.unit.cause, more)
            for s in conclusion.guilty
            for more in explainer_of(s.unit.cause).closer_look(s)
        }
        if conclusion.residual is None:
            if not conclusion.guilty:  # the baseline's agreement was luck
                conclusion.residual = case
            elif not closer - held - refused:
                break
        untried |= closer
    conclusion.notes += notes
    return conclusion


def _sources(case: Case, usable: list[Explainer]) -> set[Source]:
    return {(explainer.cause, source) for explainer in usable for source in explainer.sources(case)}


def _next_batch(sources: set[Source], one_by_one: bool) -> set[Source]:
    batch = {
        (c, source) for c, source in sources if not explainer_of(c).is_invasive(source)
    } or sources
    causes = [e.cause for e in explainers() if any(cause == e.cause for cause, _ in batch)]
    # Invasive sources are always tried a cause at a time.
    if one_by_one or batch is sources:
        return {(cause, source) for cause, source in batch if cause in causes[:1]}
    return batch


class _Round:
    """One baseline, and the trials against it."""

    def __init__(self, case: Case, held: set[Source], ignore: Collection[Place]) -> None:
        self._case, self._ignore = case, ignore
        self._settings = case.settings._replace(held=tuple(sorted(held)))
        self._baseline = case.lab.run("holding every suspect still", self._settings)
        causes = {cause for cause, _ in held}
        found = [
            s for e in explainers() if e.cause in causes for s in e.suspects(case, self._baseline)
        ]
        is_held = [
            s for s in found if {(s.unit.cause, s.unit.source), (s.unit.cause, ANY_SOURCE)} & held
        ]
        self._suspects = sorted(is_held, key=self._unlikeliness)
        self._lead = self._group_of(self._suspects[0]) if self._suspects else []
        self._trials: dict[tuple[frozenset[Suspect], bool], Comparison] = {}
        self._residual: Case | None = None

    def unsettled(self) -> Case | None:
        """A difference between runs that both hold everything."""
        if self._trial(self._without(self._lead)).difference:
            self._note_residual(self._trial([]))
        return self._residual

    def conclude(self) -> Conclusion:
        guilty = self._search()
        if guilty and not self._residual and not self._is_steady(guilty):
            guilty = self._search()  # now with the difference that comes and goes set apart
        guilty = sorted(self._without_distortions(guilty), key=self._suspects.index)
        agreements = [c for (_, whole), c in self._trials.items() if whole and not c.difference]
        return Conclusion(guilty, self._residual, agreements[-1] if agreements else None)

    def _search(self) -> list[Suspect]:
        guilty: list[Suspect] = []
        rest, difference = self._without(self._lead), self._case.difference
        # Usually the likeliest suspect is the only one, and a single run clears all the rest.
        while rest and (trial := self._trial(rest)).difference and self._counts(trial):
            found = self._first_guilty(rest, trial.difference, is_known_to_differ=True)
            if found is None:
                break
            guilty.append(found)
            rest = [suspect for suspect in rest if suspect not in self._group_of(found)]
        if not self._lead:
            return guilty
        if self._is_shown(self._lead[0]) and (
            not self._residual or _precedes(difference, self._residual.difference)
        ):
            return [*guilty, self._lead[0]]
        found = self._first_guilty(self._lead, None if guilty else difference)
        for _ in range(0 if guilty or found or self._residual else _SECOND_CHANCES):
            self._trials.clear()
            if found := self._first_guilty(self._suspects, None):
                break
        return [*guilty, found] if found else guilty

    def _first_guilty(
        self,
        suspects: Sequence[Suspect],
        until: Difference | None,
        is_known_to_differ: bool = False,
    ) -> Suspect | None:
        if not (is_known_to_differ or self._counts(self._trial(suspects, until))):
            return None
        if len(suspects) == 1:
            return suspects[0]
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        if found := self._first_guilty(first, until):
            return found
        # The second half must hold it, but the last suspect standing is always tried alone.
        return self._first_guilty(second, until, is_known_to_differ=len(second) > 1)

    def _is_steady(self, guilty: list[Suspect]) -> bool:
        """Where the same results recur by chance, agreeing once proves little."""
        if all(map(self._is_shown, guilty)):
            return True
        base = self._case.comparison
        runs = [self._baseline, *(c.b for c in self._trials.values() if c.difference)]
        if all(self._compare(run, other).difference for run in runs for other in (base.a, base.b)):
            return True
        for _ in range(_STEADY_RUNS):
            settings = self._settings._replace(variant=_TRIAL)
            again = self._case.lab.run("ruling out luck", settings, self._case.difference)
            if self._note_residual(self._compare(self._baseline, again)):
                return False
        return True

    def _without_distortions(self, guilty: list[Suspect]) -> list[Suspect]:
        """Drop what differs from the baseline only because holding it changed the results."""
        for explainer in explainers():
            own = [suspect for suspect in guilty if suspect.unit.cause == explainer.cause]
            others = [suspect for suspect in guilty if suspect not in own]
            if not explainer.distorts or not own or self._residual:
                continue
            if others:
                pair = [self._run(self._without(self._groups_of(others)), None, v) for v in (0, 1)]
                if not self._compare(*pair).difference:
                    guilty = others
                    continue
            for suspect in own:
                kept = [other for other in guilty if other is not suspect]
                if (
                    len(kept) > len(others)
                    and not self._trial(self._without(self._groups_of(kept))).difference
                ):
                    guilty = kept
        return guilty

    def _trial(self, free: Sequence[Suspect], until: Difference | None = None) -> Comparison:
        key = frozenset(free), until is None
        if key not in self._trials:
            self._trials[key] = self._compare(self._baseline, self._run(free, until, _TRIAL))
        return self._trials[key]

    def _run(self, free: Sequence[Suspect], until: Difference | None, variant: int) -> Trace:
        settings: Settings = self._settings._replace(
            free=tuple(s.unit for s in free), variant=variant
        )
        causes = ", ".join(dict.fromkeys(suspect.unit.cause for suspect in free))
        return self._case.lab.run(
            f"testing {causes}" if free else "repeating with all held", settings, until
        )

    def _compare(self, a: Trace, b: Trace) -> Comparison:
        comparison = compare(a, b, self._ignore)
        if comparison.reason:
            raise RunError(comparison.reason)
        return comparison

    def _note_residual(self, comparison: Comparison) -> bool:
        if comparison.difference:
            self._residual = Case(self._case.lab, comparison, comparison.difference, self._settings)
        return comparison.difference is not None

    def _counts(self, trial: Comparison) -> bool:
        """Whether the trial differs sooner than runs that hold everything do."""
        if trial.difference is None or self._residual is None:
            return trial.difference is not None
        return _precedes(trial.difference, self._residual.difference)

    def _is_shown(self, suspect: Suspect) -> bool:
        return explainer_of(suspect.unit.cause).is_shown_by(suspect, self._case.difference)

    def _unlikeliness(self, suspect: Suspect) -> tuple[bool, ...]:
        is_late = suspect.step > self._case.difference.step
        is_rare = explainer_of(suspect.unit.cause).is_rare or suspect.place is None
        return not self._is_shown(suspect), is_rare, is_late

    def _group_of(self, suspect: Suspect) -> list[Suspect]:
        cause, group = suspect.unit.cause, explainer_of(suspect.unit.cause).group
        return [s for s in self._suspects if s.unit.cause == cause and group(s) == group(suspect)]

    def _groups_of(self, suspects: list[Suspect]) -> list[Suspect]:
        return [member for suspect in suspects for member in self._group_of(suspect)]

    def _without(self, suspects: Collection[Suspect]) -> list[Suspect]:
        return [suspect for suspect in self._suspects if suspect not in suspects]


def _precedes(one: Difference, other: Difference) -> bool:
    """At another line, too: a difference that comes and goes begins at a new step each time."""
    a, b = one.spot.site, other.spot.site
    return (a.file, a.line) != (b.file, b.line) and (one.step, one.position) < (
        other.step,
        other.position,
    )
