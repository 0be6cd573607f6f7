"""Puts a fix together, and proves it by two fresh runs."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from samebits.causes.lab import Lab, RunError
from samebits.compare import Comparison, compare
from samebits.compare.footing import Station, place_of
from samebits.diagnose.pins import as_python, as_text, safe_pins
from samebits.probe.settings import Pin, Place, Settings
from samebits.report.model import Fix, Report
from samebits.report.phrases import is_in_notebook
from samebits.report.words import at
from samebits.trace.events import INVARIANT, SAVE, BatchTest


class Prescription:
    """What the fix holds so far. It grows as the check finds more."""

    def __init__(self, lab: Lab, command: Sequence[str] | None, ignore: Collection[Place]) -> None:
        self.pins: list[Pin] = []
        self.is_batch_invariant = False
        self.failed_models: set[str] = set()  # each must pass its batch test under the fix
        self.first: Comparison | None = None  # of the first two runs
        self.conditions: dict[str, object] = {}  # further settings for the runs that verify it
        self._lab, self._command, self.ignore = lab, command, ignore

    def add(self, pins: Sequence[Pin]) -> None:
        self.pins = list(dict.fromkeys([*self.pins, *pins]))

    def propose(self, report: Report, fault: str | None = None) -> None:
        """`fault` is a reason, known already, why it cannot be verified."""
        fault = fault or self._why_unproven()
        options = ["--pin", ",".join(map(as_text, self.pins))] * bool(self.pins)
        options += ["--batch-invariant"] * self.is_batch_invariant
        command = ["samebits", "run", *options, "--", *self._command] if self._command else None
        calls = [as_python(self.pins)] if self.pins else []
        calls += [INVARIANT] * self.is_batch_invariant
        python = "; ".join(map(str, calls)) if all(calls) else None
        if python and is_in_notebook(report):
            python = f"import samebits\n{python}"
        report.fix = Fix(command, python, verified=fault is None)
        report.notes += [f"the fix is not verified: {fault}"] if fault else []

    def _settings(self) -> Settings:
        # No dispatch mode, as in the user's own runs; but only operations tell what to ignore.
        # Nor does the steps level see `torch.equal`, which may be a program's only outcome.
        outcomes = (o for p in self.first.a.processes for o in p.outcomes) if self.first else ()
        needs_ops = self.ignore or (self.first and not any(o.steps or o.reads for o in outcomes))
        # Nor can it tell a timer from a result, where one line hands out both.
        needs_ops = needs_ops or {True, False} in self._harmless_reads().values()
        return self._lab.settings._replace(
            pins=tuple(self.pins) or safe_pins(),
            is_batch_invariant=self.is_batch_invariant,
            level="ops" if needs_ops else "steps",
            **self.conditions,  # type: ignore[arg-type]
        )

    def _harmless_reads(self) -> dict[Station, set[bool]]:
        """For each line that made a harmless difference, whether its values were learned."""
        found: dict[Station, set[bool]] = {}
        if self.first and self.first.harmless:
            for process in self.first.a.processes + self.first.b.processes:
                for outcome in process.outcomes:
                    if (place := place_of(process.sites[outcome.site])) in self.first.harmless:
                        found.setdefault(place, set()).add(outcome.learned)
        return found

    def _why_unproven(self) -> str | None:
        try:
            a, b = (
                self._lab.run(
                    f"verifying the fix, run {n + 1} of 2", self._settings()._replace(variant=n)
                )
                for n in (0, 1)
            )
        except RunError as error:
            return str(error).splitlines()[0]
        # Only operations show that a value is not learned, or that a saved one is merely cached.
        reads = self._harmless_reads().items()
        excused = [place for place, learned in reads if learned == {False} or place[0] == SAVE]
        comparison = compare(a, b, self.ignore, excused)
        self._lab.journal.note(comparison)
        if difference := comparison.difference:
            site = difference.spot.site
            place = f"at step {difference.step}, {at(site.file, site.line)}"
            return f"two runs with it still differ, {place}"
        tests = [test for process in a.processes for test in process.all(BatchTest)]
        if left := [found for test in tests for found in test.findings]:
            return f"with it, {left[0].summary}"
        if untested := self.failed_models - {test.model for test in tests if not test.reason}:
            return f"with it, {min(untested)} could not be tried on other batches"
        return comparison.reason
