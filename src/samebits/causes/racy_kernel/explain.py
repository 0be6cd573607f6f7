"""A race is shown by repeating the operation on the same inputs."""

from __future__ import annotations

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from samebits.causes.explainer import Explainer, Refusal, Suspect, Wording, at_difference, is_at
from samebits.causes.lab import Case, Lab, RunError
from samebits.causes.racy_kernel.inside import CAUSE
from samebits.compare import Comparison
from samebits.compare.difference import Difference, Spot
from samebits.compare.footing import place_of
from samebits.probe.settings import Pin, Unit
from samebits.registry import framework_of, is_compiled
from samebits.report.build import finding_at
from samebits.report.model import Confidence, Finding, FirstDifference
from samebits.report.words import gap_in_words, short_op, short_path, some
from samebits.trace.events import Hazard, Raised, Repeat
from samebits.trace.process import Process
from samebits.trace.reader import Trace

_GATHER = (
    "write `x.index_select(0, index)` for `x[index]`, whose backward adds in a fixed order, or "
)
_UNIQUE = "make the indices unique, or add with `index_add`, or "
_REFUSES = "does not have a deterministic implementation"
_REPLACE = "call `samebits.deterministic()` at the start, which replaces this kernel"
_SWITCH = "call `torch.use_deterministic_algorithms(True, warn_only=True)` at the start"
_COLLECTIVE = (
    "if the call is asynchronous, wait for it before its tensors are read or changed. Otherwise "
    "fix its order of adding: keep each rank on the same device, and under NCCL set NCCL_ALGO and "
    "NCCL_PROTO"
)
_IN_TURN = ", and have it run one operation at a time, as the thread-count pin does"


class RacyKernel(Explainer):
    cause = CAUSE
    is_safe_everywhere = is_in_a_kernel = True
    pins_a_place = False
    repro_trial = "repeat"
    python = "samebits.deterministic()"

    def __init__(self) -> None:
        self._races: WeakKeyDictionary[Lab, dict[Unit, tuple[Repeat, str]]] = WeakKeyDictionary()
        self._taken_apart: WeakKeyDictionary[Lab, set[Unit]] = WeakKeyDictionary()

    def prepare(self, case: Case) -> None:
        races, suspect = self._races.setdefault(case.lab, {}), self._at_difference(case).unit
        taken_apart = self._taken_apart.setdefault(case.lab, set())
        if case.difference.kind != "kernel" or suspect in races or suspect in taken_apart:
            return
        for unit, repeat, phase in _races_in(_repeated(case)):
            if unit not in races or repeat.repeats > races[unit][0].repeats:
                races[unit] = repeat, phase
        has_inner = any(_switch_of(unit) and not is_compiled(unit.source) for unit in races)
        if has_inner and is_compiled(suspect.source):  # one of its operations is the better answer
            races.pop(suspect, None)
            taken_apart.add(suspect)
        varied = some([f"{short_op(unit.source)} varies" for unit in races])
        case.lab.journal.conclude(varied or "it did not vary")

    def sources(self, case: Case) -> set[str]:
        return {unit.source for unit in self._races[case.lab]}

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        whole = [Suspect(unit) for unit in self._races[case.lab] if _switch_of(unit)]
        return super().suspects(case, baseline) + whole

    def is_shown_by(self, suspect: Suspect, difference: Difference) -> bool:
        is_its_op = suspect.unit.source == difference.spot.site.op
        return difference.kind == "kernel" and is_its_op and is_at(suspect, difference)

    def word(self, suspect: Suspect, case: Case) -> Wording:
        op = short_op(suspect.unit.source)
        _, phase = self._races[case.lab].get(suspect.unit, (None, ""))
        if switch := _switch_of(suspect.unit):
            advice = switch + _IN_TURN * _overlaps(suspect.unit)
        elif "attention" in op or _needs_replacing(suspect.unit, case.comparison.a):
            advice = _REPLACE
        elif not suspect.unit.source.startswith("aten::"):
            advice = (
                "it is not one of PyTorch's own: look for a deterministic mode in its library, "
                "or replace it"
            )
        elif "index_put" in op:
            advice = (_GATHER if phase == "backward" else _UNIQUE) + _SWITCH
        else:
            advice = _SWITCH
        return Wording(f"`{op}` gave different results from identical inputs", advice)

    def finding(
        self, suspect: Suspect, case: Case, confidence: Confidence, evidence: str
    ) -> Finding:
        if race := self._races[case.lab].get(suspect.unit):
            confidence, evidence = "confirmed", _evidence(race[0])
        finding = super().finding(suspect, case, confidence, evidence)
        finding.op = suspect.unit.source
        return finding

    def pins(self, suspect: Suspect) -> list[Pin]:
        return [Pin(CAUSE), *[Pin("thread-count")] * _overlaps(suspect.unit)]

    def refusal(self, crashed: Trace) -> Refusal | None:
        for process in crashed.processes:
            raised, error = process.last(Raised), process.end and process.end.error
            if raised and _REFUSES in raised.message and _is_fatal(raised, error, process):
                spot = Spot(process, raised.at, process.sites[raised.site])
                op, file, line = spot.site.op, short_path(spot.site.file), spot.site.line
                summary = f"PyTorch refuses `{short_op(op)}` under its deterministic flag"
                evidence = f"the program died here: {raised.message.partition(',')[0]}"
                place = spot.site.phase, spot.step, process.rank, spot.site.module, file, line
                return Refusal(
                    FirstDifference(op, *place, None, summary),
                    Finding(
                        CAUSE,
                        file,
                        line,
                        op,
                        "confirmed",
                        summary,
                        evidence,
                        _REPLACE,
                        spot.site.library,
                    ),
                    [Pin(CAUSE)],
                )
        return None

    def without_experiments(self, case: Case) -> Finding | None:
        return self.from_traces(case.comparison)

    def from_traces(self, comparison: Comparison) -> Finding | None:
        """One rank cannot repeat a collective, and no pin reaches into one."""
        found = comparison.difference
        if not found or (found.kind, found.spot.site.kind) != ("kernel", "received"):
            return None
        summary = f"`{found.spot.site.op}` gave different results from identical inputs"
        evidence = "every rank that took part put in the same bits in both runs"
        return finding_at(comparison, CAUSE, summary, evidence, _COLLECTIVE)

    def last_resort(self, case: Case) -> Finding | None:
        suspect = self._at_difference(case)
        if case.difference.kind != "kernel" or suspect.unit not in self._races.get(case.lab, {}):
            return None
        finding = self.finding(suspect, case, "confirmed", "")
        if framework := framework_of(suspect.unit.source):
            mode = f"{framework.title}'s deterministic mode"
            finding.advice = f"{mode} does not cure it: compute this another way"
        return finding

    def _at_difference(self, case: Case) -> Suspect:
        return at_difference(CAUSE, case.difference.spot.site.op, case.difference)


def _repeated(case: Case) -> list[Process]:
    spot = case.difference.spot
    settings = case.settings._replace(repeat=(spot.site.op, int(spot.process.rows.call[spot.row])))
    try:
        return case.lab.run("repeating the operation", settings, case.difference).processes
    except RunError as error:  # a replay may use up a batch that the program then misses
        return error.trace.processes if error.trace else []


def _races_in(processes: list[Process]) -> Iterator[tuple[Unit, Repeat, str]]:
    for process in processes:
        for repeat in process.all(Repeat):
            if repeat.distinct > 1:
                site = process.sites[repeat.site]
                yield Unit(CAUSE, site.op, site.file, site.line), repeat, site.phase


def _switch_of(unit: Unit) -> str | None:
    """Where kernels cannot be held one by one, only a repeat makes an operation a suspect."""
    framework = framework_of(unit.source)
    return framework.switch if framework else None


def _overlaps(unit: Unit) -> bool:
    """Where only a whole call varies, its operations may race with each other."""
    framework = framework_of(unit.source)
    return is_compiled(unit.source) and framework is not None and framework.overlaps


def _is_fatal(raised: Raised, error: str | None, process: Process) -> bool:
    """A test runner or a launcher may keep the uncaught error from the trace."""
    if error and not error.startswith("exit status"):
        return _REFUSES in error
    return all(step.at <= raised.at for step in process.steps)


def _needs_replacing(unit: Unit, run: Trace) -> bool:
    """Whether PyTorch's own flag would refuse this call, leave it as it is, or make it slow."""
    return any(
        hazard.replaced
        for process in run.processes
        for hazard in process.all(Hazard)
        if place_of(process.sites[hazard.site])[1:] == unit[2:]
    )


def _evidence(repeat: Repeat) -> str:
    text = f"{repeat.repeats} repeats on the same inputs gave {repeat.distinct} different results"
    if not repeat.elements:
        return text
    return f"{text}; {gap_in_words(repeat.differing, repeat.elements, repeat.largest, repeat.ulps)}"


EXPLAINER = RacyKernel()
