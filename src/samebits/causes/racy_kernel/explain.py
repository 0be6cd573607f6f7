"""Shows a race by having the operation repeated on the same inputs."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from samebits.causes.findings import Proof, Wording, finding_at, finding_for
from samebits.causes.interfaces import Evident, LastResort, Measured, Refusal, Refused, Testable
from samebits.causes.racy_kernel import advice
from samebits.causes.racy_kernel.inside import CAUSE
from samebits.causes.suspects import Case, Suspect, at_difference, sighted
from samebits.compare import Comparison
from samebits.compare.spot import Spot
from samebits.probe.places import Pin, Unit
from samebits.probe.settings import Steering
from samebits.registry import framework_of, is_compiled
from samebits.remedies import Edit
from samebits.report.fields import Clues, Finding, FirstDifference
from samebits.report.words import gap_in_words, short_op, short_path, some
from samebits.trace.events import Phase, Raised, Repeat
from samebits.trace.process import Process
from samebits.trace.reader import Trace

_REFUSES = "does not have a deterministic implementation"
_NO_ROOM = "there was not enough memory to repeat it on the same inputs"
_VARIES = "`{}` gave different results from identical inputs"


class RacyKernel(Testable, Measured, Evident, LastResort, Refused):
    """Suspects the operations that varied when repeated. Its sources are their names."""

    cause = CAUSE
    is_sighted_in_plain_runs = False

    def __init__(self) -> None:
        self._races: dict[Unit, Repeat] = {}
        self._phases: dict[Unit, Phase] = {}
        self._layers: dict[Unit, dict[str, None]] = defaultdict(dict)  # in which it varied
        self._taken_apart: set[Unit] = set()  # compiled calls, for the race of one operation inside
        self._measured: Case | None = None

    def measurement(self, case: Case) -> tuple[str, str, Steering] | None:
        """Ask for repeats of the call that differed, unless a run has shown its line to vary."""
        spot, unit = case.difference.spot, _at_difference(case).unit
        if case.difference.kind != "kernel" or case is self._measured or unit in self._taken_apart:
            return None
        self._measured = case
        self._keep_races(case.comparison.b, unit)
        if unit in self._races:
            return None
        call = spot.site.op, int(spot.process.rows.call[spot.row])
        why = _VARIES.format(short_op(spot.site.op))
        return "repeating the operation", why, case.steering._replace(repeat=call)

    def learn(self, case: Case, run: Trace | None) -> str:
        """Keep each operation that varied, with its longest series of repeats.

        The one that differed stays a suspect if there was no memory to repeat it.
        """
        races, differing = self._races, _at_difference(case).unit
        if run:
            self._keep_races(run, differing)
        has_inner = any(advice.switch_of(u.source) and not is_compiled(u.source) for u in races)
        if has_inner and is_compiled(differing.source):
            races.pop(differing, None)
            self._taken_apart.add(differing)
        if differing in races and not races[differing].repeats:
            return _NO_ROOM
        return some([f"{short_op(unit.source)} varies" for unit in races]) or "it did not vary"

    def _keep_races(self, run: Trace, differing: Unit) -> None:
        for process in run.processes:
            for repeat in (repeat for repeat in process.all(Repeat) if repeat.distinct != 1):
                site = process.sites[repeat.site]
                unit = Unit(CAUSE, site.op, site.file, site.line)
                if not repeat.repeats and unit != differing:
                    continue
                self._layers[unit] |= {site.module: None} if site.module else {}
                if unit not in self._races or repeat.repeats > self._races[unit].repeats:
                    self._races[unit], self._phases[unit] = repeat, site.phase

    def sources(self, case: Case) -> set[str]:
        """Hold the operations that varied."""
        return {unit.source for unit in self._races}

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        """List the lines at which they varied, and those at which the baseline held them."""
        differing = _at_difference(case) if case.difference.kind == "kernel" else None
        found = {unit: Suspect(unit) for unit in self._races}
        found |= {differing.unit: differing} if differing and differing.unit in found else {}
        found |= {suspect.unit: suspect for suspect in sighted(CAUSE, baseline)}
        return [
            replace(s, is_shown=bool(differing and s.unit == differing.unit))
            for s in found.values()
        ]

    def word(self, suspect: Suspect, case: Case) -> Wording:
        """Advise the cheapest way to a kernel that repeats."""
        unit = suspect.unit
        remedies = advice.remedies_for(unit, self._phases.get(unit), case.comparison.a)
        return Wording(_VARIES.format(short_op(unit.source)), remedies)

    def findings(self, guilty: list[Suspect], case: Case, proof: Proof) -> list[Finding]:
        """Report each with its repeats as the proof."""
        return [self._finding(suspect, case, proof, self.word(suspect, case)) for suspect in guilty]

    def refusal(self, crashed: Trace) -> Refusal | None:
        """Explain a death at an operation that PyTorch's deterministic flag refuses."""
        for process in crashed.processes:
            raised = process.last(Raised)
            if raised and _REFUSES in raised.message and _is_fatal(raised, process):
                spot = Spot(process, raised.at, process.sites[raised.site])
                site, file = spot.site, short_path(spot.site.file)
                summary = f"PyTorch refuses `{short_op(site.op)}` under its deterministic flag"
                evidence = f"the program died here: {raised.message.partition(',')[0]}"
                place = site.phase, spot.step, process.rank, site.module, file, site.line
                words = summary, evidence, str(advice.REPLACE)
                finding = Finding(
                    CAUSE, file, site.line, site.op, "confirmed", *words, site.library
                )
                finding._clues = Clues(site.op)
                return Refusal(
                    FirstDifference(site.op, *place, None, summary), finding, [Pin(CAUSE)]
                )
        return None

    def evident(self, comparison: Comparison) -> Finding | None:
        """Report a collective that varied. One rank cannot repeat it, and no pin reaches it."""
        found = comparison.difference
        if not found or (found.kind, found.spot.site.kind) != ("kernel", "received"):
            return None
        evidence = "every rank that took part put in the same bits in both runs"
        summary = _VARIES.format(found.spot.site.op)
        return finding_at(comparison, CAUSE, summary, evidence, advice.FOR_A_COLLECTIVE)

    def last_resort(self, case: Case) -> Finding | None:
        """Report an operation that goes on varying under the pin."""
        suspect = _at_difference(case)
        if case.difference.kind != "kernel" or suspect.unit not in self._races:
            return None
        words = self.word(suspect, case)
        if (framework := framework_of(suspect.unit.source)) and self._races[suspect.unit].repeats:
            mode = f"{framework.title}'s deterministic mode"
            edit = Edit(f"{mode} does not cure it: compute this another way")
            words = words._replace(remedies=[edit])
        return self._finding(suspect, case, Proof("likely", _NO_ROOM), words)

    def _finding(self, suspect: Suspect, case: Case, proof: Proof, words: Wording) -> Finding:
        if (race := self._races.get(suspect.unit)) and race.repeats:
            proof = Proof("confirmed", _evidence(race))
        if len(layers := list(self._layers[suspect.unit])) > 1:
            proof = proof.adding(f"; it varies in the layers {some(layers)}")
        finding = finding_for(suspect, case.difference, proof, words)
        finding.module = next(iter(layers), None)
        finding.op = suspect.unit.source
        return finding


def _at_difference(case: Case) -> Suspect:
    return at_difference(CAUSE, case.difference.spot.site.op, case.difference)


def _is_fatal(raised: Raised, process: Process) -> bool:
    # A test runner or a launcher may keep the uncaught error from the trace.
    error = process.end and process.end.error
    if error and not error.startswith("exit status"):
        return _REFUSES in error
    return all(step.at <= raised.at for step in process.steps)


def _evidence(repeat: Repeat) -> str:
    text = f"{repeat.repeats} repeats on the same inputs gave {repeat.distinct} different results"
    if not repeat.elements:
        return text
    return f"{text}; {gap_in_words(repeat.differing, repeat.elements, repeat.largest, repeat.ulps)}"


EXPLAINER = RacyKernel
