"""A check from start to finish: run, compare, explain, fix, verify."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from samebits.causes.explainer import Refusal, explainer_of, explainers, sighted
from samebits.causes.lab import Case, Lab, RunError
from samebits.compare import Comparison, compare
from samebits.compare.soundness import why_no_outcome
from samebits.diagnose.batches import vary_batches
from samebits.diagnose.fix import Prescription
from samebits.diagnose.investigation import investigate
from samebits.diagnose.repro import capturing
from samebits.diagnose.trials import Conclusion
from samebits.diagnose.zoom import zoom
from samebits.probe.settings import BATCH, Place
from samebits.report.build import is_simulated, report_of
from samebits.report.hazards import hazards_of
from samebits.report.model import Finding, GpuHazard, Report
from samebits.report.words import at, short_path

_EARNED = "the runs agree with this held still, and differ with it free"
_EARNED_IN_PART = "holding this still removes a difference that is there with it free"
_TRACED = "the differing outcome traces back to it; --quick ran no experiment"


@dataclass(frozen=True)
class Options:
    runs: int = 2
    ignore: tuple[Place, ...] = ()
    quick: bool = False
    repro_folder: str | None = None


def check(lab: Lab, options: Options, command: Sequence[str] | None = None) -> Report:
    prescription = Prescription(lab, command, options.ignore)
    with capturing(lab, options.repro_folder) as save_script:
        report = _between_runs(lab, options, prescription)
        if BATCH in lab.settings.vary and report.verdict != "inconclusive":
            vary_batches(report, lab, prescription, options.quick)
        save_script(report)
    return report


def _between_runs(lab: Lab, options: Options, prescription: Prescription) -> Report:
    try:
        comparison = _run_until_one_differs(lab, options)
    except RunError as error:
        if error.trace is None:
            return Report(reason=str(error))
        crashed = error.trace
        report = Report(
            reason=str(error), simulated=is_simulated(crashed), gpu_hazards=hazards_of(crashed)
        )
        refusal = next(filter(None, (e.refusal(crashed) for e in explainers())), None)
        return _past(refusal, report, lab, options, prescription) if refusal else report
    return _diagnosed(comparison, lab, options, prescription)


def unintended_hazards(report: Report, options: Options) -> list[GpuHazard]:
    return [
        hazard
        for hazard in report.gpu_hazards
        if not any(
            p.matches(os.path.realpath(hazard.file or ""), hazard.line) for p in options.ignore
        )
    ]


def _past(
    refusal: Refusal, report: Report, lab: Lab, options: Options, prescription: Prescription
) -> Report:
    """The framework would not run the program as it is, so check it with the pins that let it."""
    if not options.quick:
        lab.settings = lab.settings._replace(pins=tuple(refusal.pins))
        prescription.add(refusal.pins)
        try:
            comparison = _run_until_one_differs(lab, options)
        except RunError as error:
            prescription.propose(report, str(error))
        else:
            report = _diagnosed(comparison, lab, options, prescription)
            report.gpu_hazards = hazards_of(comparison.a, with_cured=True)
            if report.fix is None and not report.findings:
                prescription.propose(report, report.reason)
    report.verdict, report.reason = "diverged", None
    report.first_difference = refusal.where
    report.findings.insert(0, refusal.finding)
    return report


def _diagnosed(
    comparison: Comparison, lab: Lab, options: Options, prescription: Prescription
) -> Report:
    report, prescription.first = report_of(comparison, options.ignore), comparison
    lab.journal.deciding = comparison
    if comparison.verdict == "identical":
        report.notes += filter(None, (explainer.doubt(comparison.a) for explainer in explainers()))
    if comparison.difference is None:
        return report
    case = Case(lab, comparison, comparison.difference, lab.settings)
    if obvious := next(filter(None, (e.without_experiments(case) for e in explainers())), None):
        report.findings = [obvious]
    elif options.quick:
        report.findings = _traced_findings(case)
    else:
        return _explained(report, case, investigate(case, options.ignore), prescription)
    return report


def _run_until_one_differs(lab: Lab, options: Options) -> Comparison:
    first = lab.run(f"run 1 of {options.runs}", lab.settings)
    if not any(process.outcomes for process in first.processes):
        raise RunError(why_no_outcome(first))
    for number in range(2, options.runs + 1):
        later = lab.run(f"run {number} of {options.runs}", lab.settings._replace(variant=1))
        comparison = lab.journal.note(compare(first, later, options.ignore))
        if comparison.verdict != "identical":
            break
    return comparison


def _traced_findings(case: Case) -> list[Finding]:
    return [
        explainer.finding(suspect, case, "likely", _TRACED)
        for explainer in explainers()
        for suspect in sighted(explainer.cause, case.comparison.a)
        if explainer.is_shown_by(suspect, case.difference)
    ]


def _explained(
    report: Report,
    case: Case,
    conclusion: Conclusion,
    prescription: Prescription,
) -> Report:
    guilty = conclusion.guilty
    if conclusion.agreement:
        report, case.lab.journal.deciding = report_of(conclusion.agreement), conclusion.agreement
    elif report.first_difference and not prescription.ignore:
        closer = zoom(case, report.first_difference, conclusion.contrast)
        left = conclusion.residual
        if left and left.difference.spot.site == case.difference.spot.site and closer is not case:
            conclusion.residual = replace(left, difference=closer.difference)
        case = closer
    report.notes += conclusion.notes
    for file, line in dict.fromkeys(suspect.unit[2:] for suspect in conclusion.intended):
        report.notes.append(f"ignored: {at(file, line)} was held still, to compare the rest")

    pins = [explainer_of(suspect.unit.cause).pins(suspect) for suspect in guilty]
    if pins and all(pins):
        prescription.add([pin for group in pins for pin in group])
        prescription.conditions |= {
            "held": tuple(
                (suspect.unit.cause, suspect.unit.source) for suspect in conclusion.intended
            ),
            "free": tuple(suspect.unit for suspect in guilty + conclusion.cleared),
        }
        report.notes += dict.fromkeys(
            filter(None, (explainer_of(s.unit.cause).caveat(s) for s in guilty))
        )
        prescription.propose(report, "other differences remain" if conclusion.residual else None)
    evidence = _EARNED_IN_PART if conclusion.residual else _EARNED
    for cause in dict.fromkeys(suspect.unit.cause for suspect in guilty):
        own = [suspect for suspect in guilty if suspect.unit.cause == cause]
        report.findings += explainer_of(cause).findings(own, case, "confirmed", evidence)
    if residual := conclusion.residual:
        report.findings.append(
            next(filter(None, (e.last_resort(residual) for e in explainers())), None)
            or _unknown(residual)
        )
    in_kernels = {explainer.cause for explainer in explainers() if explainer.is_in_a_kernel}
    for finding in report.findings:  # both runs may have had each of its few results
        if finding.cause in in_kernels and finding.op:
            report.cleared.pop(finding.op, None)
    return report


def _unknown(case: Case) -> Finding:
    site = case.difference.spot.site
    return Finding(
        "unknown",
        short_path(site.file),
        site.line,
        site.op,
        "likely",
        "the runs differ here, and no experiment explains why",
        "the difference stayed, or came and went, with every suspect held still",
        "look at what feeds this line from outside Python's reach: a C library, another program, "
        "the network, a changing file",
        site.library,
    )
