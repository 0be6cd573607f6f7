"""Holds more and more still until the runs agree, the gentlest sources first."""

from __future__ import annotations

from collections.abc import Collection

from samebits.causes.explainer import explainer_of, explainers
from samebits.causes.lab import Case, RunError
from samebits.diagnose.trials import Conclusion, Holdable, Round
from samebits.probe.settings import Place


def investigate(case: Case, ignore: Collection[Place]) -> Conclusion:
    agenda, conclusion = _Agenda(), Conclusion(residual=case)
    agenda.add_from(case)
    while batch := agenda.take():
        try:
            round_ = Round(case, agenda.held | batch, ignore)
            if residual := round_.unsettled():
                agenda.add_from(residual)
            is_worth_searching = residual is None or not agenda.waiting
            conclusion = round_.conclude() if is_worth_searching else Conclusion(residual=residual)
        except RunError as error:
            agenda.refuse(batch, error)
            continue
        agenda.held |= batch
        if conclusion.residual is None:
            agenda.waiting.clear()
            for suspect in conclusion.guilty:
                cause = suspect.unit.cause
                agenda.add(cause, explainer_of(cause).closer_look(suspect))
    conclusion.notes += agenda.notes
    return conclusion


class _Agenda:
    def __init__(self) -> None:
        self.held: set[Holdable] = set()
        self.waiting: set[Holdable] = set()
        self.notes: list[str] = []
        self._met: set[Holdable] = set()
        self._one_cause_at_a_time = False

    def add_from(self, case: Case) -> None:
        for explainer in explainers():
            if case.lab.has_fresh_processes or not explainer.needs_fresh_process:
                explainer.prepare(case)
                self.add(explainer.cause, explainer.sources(case))

    def add(self, cause: str, sources: set[str]) -> None:
        new = {(cause, source) for source in sources} - self._met
        self._met |= new
        self.waiting |= new

    def take(self) -> set[Holdable]:
        gentle = {
            (c, source) for c, source in self.waiting if not explainer_of(c).is_invasive(source)
        }
        batch = gentle or set(self.waiting)
        if self._one_cause_at_a_time or not gentle:
            causes = [e.cause for e in explainers() if any(c == e.cause for c, _ in batch)]
            batch = {(cause, source) for cause, source in batch if cause == causes[0]}
        self.waiting -= batch
        return batch

    def refuse(self, batch: set[Holdable], error: RunError) -> None:
        """The program broke with these held. Find out which cause it was, and go on without it."""
        cause, *others = {cause for cause, _ in batch}
        if others:
            self.waiting |= batch
            self._one_cause_at_a_time = True
        else:
            self.notes.append(f"{cause} could not be tested: {str(error).splitlines()[0]}")
