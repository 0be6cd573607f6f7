"""Earns each cause by experiment.

One baseline run holds every suspect still. Each trial then frees some of them: if its outcomes
equal the baseline's they are all innocent, and if not, halving finds a guilty one.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from samebits.causes.explainer import Suspect, explainer_of, explainers
from samebits.causes.lab import Case, RunError
from samebits.compare import Comparison, compare
from samebits.compare.difference import Difference
from samebits.probe.settings import ANY_SOURCE, Place, Settings
from samebits.registry import CAUSES
from samebits.trace.reader import Trace

Holdable = tuple[str, str]  # a cause and one of its sources

_TRIAL = 2  # the variant that is sure to differ from a held value
_SECOND_CHANCES = 2  # for a suspect that may have agreed by luck
_STEADY_RUNS = 3  # that must also agree, when results have been seen to recur by chance


@dataclass
class Conclusion:
    guilty: list[Suspect] = field(default_factory=list)
    residual: Case | None = None  # a difference that stays with everything held
    agreement: Comparison | None = None  # of two whole runs, with only the intended held
    intended: list[Suspect] = field(default_factory=list)  # at lines named by `--ignore`
    cleared: list[Suspect] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    contrast: tuple[Settings, Settings] | None = None  # with the guilty held, and with them free


class Round:
    """One baseline, and the trials against it."""

    def __init__(self, case: Case, held: set[Holdable], ignore: Collection[Place]) -> None:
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
        # What is intended stays held in every run, and so is no suspect.
        self._intended = [s for s in is_held if any(p.matches(*s.unit[2:]) for p in ignore)]
        self._suspects = self._ranked([s for s in is_held if s not in self._intended])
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
        guilty = sorted(self._without_distortions(guilty), key=self._onset)
        conclusion = Conclusion(guilty, self._residual, None, self._intended, self._without(guilty))
        if guilty:
            conclusion.contrast = self._settings, self._freeing(guilty)
        if guilty or self._residual:
            return conclusion
        if self._intended and not (everything := self._trial(self._suspects)).difference:
            conclusion.agreement = everything
        else:  # the difference went, but freeing nothing brings it back: that was luck
            conclusion.residual = self._case
        return conclusion

    def _search(self) -> list[Suspect]:
        guilty: list[Suspect] = []
        rest, difference = self._without(self._lead), self._case.difference
        # Usually the likeliest suspect is the only one, and a single run clears all the rest.
        while rest and (trial := self._trial(rest)).difference and self._counts(trial):
            likeliest = self._group_of(rest[0])
            found = self._first_guilty(likeliest, trial.difference, likeliest == rest)
            if found is None and (others := rest[len(likeliest) :]):
                found = self._first_guilty(others, trial.difference, len(others) > 1)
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
        for _ in range(
            0 if guilty or found or self._residual or self._intended else _SECOND_CHANCES
        ):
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
            if explainer.distorts and own and (others or self._residual):
                settings = self._settings._replace(
                    held=tuple(held for held in self._settings.held if held[0] != explainer.cause)
                )
                a, b = (
                    self._case.lab.run(f"testing {explainer.cause}", settings._replace(variant=n))
                    for n in (0, 1)
                )
                guilty = guilty if self._counts(self._compare(a, b)) else others
        return guilty

    def _trial(self, free: Sequence[Suspect], until: Difference | None = None) -> Comparison:
        key = frozenset(free), until is None
        if key not in self._trials:
            causes = ", ".join(dict.fromkeys(suspect.unit.cause for suspect in free))
            purpose = f"testing {causes or 'with all held'}"
            run = self._case.lab.run(purpose, self._freeing(free), until)
            self._trials[key] = self._compare(self._baseline, run)
        return self._trials[key]

    def _freeing(self, suspects: Sequence[Suspect]) -> Settings:
        return self._settings._replace(free=tuple(s.unit for s in suspects), variant=_TRIAL)

    def _compare(self, a: Trace, b: Trace) -> Comparison:
        comparison = compare(a, b, self._ignore)
        self._case.lab.journal.note(comparison)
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

    def _onset(self, suspect: Suspect) -> tuple[int, int]:
        """When a guilty suspect shows: the latest difference among the trials that freed it."""
        seen = [c.difference for (free, _), c in self._trials.items() if suspect in free]
        return max(((d.step, d.position) for d in seen if d), default=(0, 0))

    def _is_shown(self, suspect: Suspect) -> bool:
        return explainer_of(suspect.unit.cause).is_shown_by(suspect, self._case.difference)

    def _ranked(self, suspects: list[Suspect]) -> list[Suspect]:
        """The likeliest first, and each group together in the order in which it was sighted."""
        difference = self._case.difference

        def unlikeliness(suspect: Suspect) -> tuple[int, ...]:
            explainer = explainer_of(suspect.unit.cause)
            is_rare = explainer.is_unlikely(suspect)
            is_late = suspect.step > difference.step
            is_near = explainer.is_likely(suspect, difference)
            cause = CAUSES.index(suspect.unit.cause)
            recency = suspects.index(suspect) * (1 if is_late else -1)
            return not self._is_shown(suspect), is_rare, is_late, not is_near, cause, recency

        groups: dict[object, list[Suspect]] = {}
        for suspect in sorted(suspects, key=unlikeliness):
            groups.setdefault(_group_key(suspect), []).append(suspect)
        return [
            suspect
            for group in groups.values()
            for suspect in sorted(group, key=lambda s: (not self._is_shown(s), suspects.index(s)))
        ]

    def _group_of(self, suspect: Suspect) -> list[Suspect]:
        return [other for other in self._suspects if _group_key(other) == _group_key(suspect)]

    def _without(self, suspects: Collection[Suspect]) -> list[Suspect]:
        return [suspect for suspect in self._suspects if suspect not in suspects]


def _group_key(suspect: Suspect) -> object:
    return suspect.unit.cause, explainer_of(suspect.unit.cause).group(suspect)


def _precedes(one: Difference, other: Difference) -> bool:
    """At another line, too: a difference that comes and goes begins at a new step each time."""
    a, b = one.spot.site, other.spot.site
    is_sooner = (one.step, one.position) < (other.step, other.position)
    return is_sooner and (a.file, a.line) != (b.file, b.line)
