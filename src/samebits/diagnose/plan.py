"""The plan of a whole check: run, compare, find the causes, verify the fix."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from functools import partial

from samebits.causes.findings import Proof
from samebits.causes.interfaces import Evident, Intermittent, Refusal, Refused
from samebits.causes.suspects import Case, Suspect
from samebits.compare import Comparison
from samebits.compare.hazards import hazards_of
from samebits.compare.problems import why_no_outcome
from samebits.compare.written import is_result, outputs_of
from samebits.diagnose.batches import vary_batches
from samebits.diagnose.confirmation import MAY_HIDE, confirm
from samebits.diagnose.describe import is_simulated, report_of
from samebits.diagnose.fix import add_fix, verify
from samebits.diagnose.ignoring import with_ignored_held
from samebits.diagnose.inputs import add_changes
from samebits.diagnose.lines import sharpen, to_the_line
from samebits.diagnose.planner import InputChangedError, Plan, Planner
from samebits.diagnose.remainder import Remainder, explain_remainder
from samebits.diagnose.restart import vary_restart
from samebits.diagnose.search import Conclusion
from samebits.diagnose.so_far import tell_causes, tell_difference
from samebits.diagnose.zoom import zoom
from samebits.probe.places import Pin
from samebits.probe.settings import BATCH, RESTART
from samebits.registry import CAUSES
from samebits.remedies.modes import applied
from samebits.report.fields import UNKNOWN, Finding, FirstDifference
from samebits.report.model import Report
from samebits.run.experiment import RunError

_EARNED = Proof("confirmed", "the runs agree with this held still, and differ with it free")
_EARNED_IN_PART = Proof(
    "confirmed", "holding this still removes a difference that is there with it free"
)
_DOUBTFUL = Proof("likely", "a run differed with this free, but so did one with it held still")
_TRACED = Proof("likely", "the differing outcome traces back to it; --quick ran no experiment")


def plan_check(planner: Planner) -> Plan[Report]:
    """Ask for every run that a check needs, and return its report."""
    try:
        report = yield from _check(planner)
    except InputChangedError:
        assert planner.first is not None
        report, planner.deciding = report_of(planner.first, planner.ignored.lines), planner.first
    add_changes(report, planner.inputs, planner.options.runs)
    return report


def _check(planner: Planner) -> Plan[Report]:
    try:
        comparison = yield from with_ignored_held(planner, _run_until_one_differs)
    except RunError as error:
        report = yield from _after_crash(planner, error)
    else:
        report = yield from _diagnose(planner, comparison)
    if RESTART in planner.options.vary and not planner.steering.substitutes:
        report = yield from vary_restart(planner, report, partial(_diagnose, planner))
    if BATCH in planner.options.vary and report.verdict != "inconclusive":
        yield from vary_batches(planner, report)
    return report


def _run_until_one_differs(planner: Planner) -> Plan[Comparison]:
    runs, steering = planner.options.runs, planner.steering
    first = yield from planner.run(f"run 1 of {runs}", "to record the program as it is", steering)
    has_results = not first.cut and any(map(is_result, outputs_of(first)))
    if not (has_results or any(process.outcomes for process in first.processes)):
        raise RunError(why_no_outcome(first))
    for number in range(2, runs + 1):
        purpose, why = f"run {number} of {runs}", "to see whether the program repeats"
        later = steering._replace(variant=1, repeats_once_parted=not planner.options.quick)
        comparison = yield from planner.run_again(purpose, why, later, first)
        if comparison.verdict != "identical":
            break
    return comparison


def _after_crash(planner: Planner, error: RunError) -> Plan[Report]:
    report = Report(reason=str(error))
    if (crashed := error.trace) is None:
        return report
    report.simulated, report.gpu_hazards = is_simulated(crashed), hazards_of(crashed)
    refusals = (cause.refusal(crashed) for cause in planner.causes_that_are(Refused))
    if (refusal := next(filter(None, refusals), None)) is None:
        return report
    tell_difference(planner, _with_refusal(deepcopy(report), refusal))
    if not planner.options.quick:
        report = yield from _past_refusal(planner, refusal, report)
    return _with_refusal(report, refusal)


def _with_refusal(report: Report, refusal: Refusal) -> Report:
    report.verdict, report.reason = "diverged", None
    report.first_difference = refusal.where
    report.findings.insert(0, refusal.finding)
    return report


def _past_refusal(planner: Planner, refusal: Refusal, report: Report) -> Plan[Report]:
    """The framework would not run the program as it is, so check it with the pins that let it."""
    planner.modes = applied(refusal.remedies, planner.modes)
    planner.propose(refusal.remedies)
    try:
        comparison = yield from with_ignored_held(planner, _run_until_one_differs)
    except RunError as error:
        add_fix(report, planner, str(error))
        return report
    report = yield from _diagnose(planner, comparison)
    report.gpu_hazards = hazards_of(comparison.a, with_cured=True)
    if report.fix is None and not report.findings:
        add_fix(report, planner, report.reason or (yield from verify(planner)))
    return report


def _diagnose(planner: Planner, comparison: Comparison) -> Plan[Report]:
    if comparison.difference and planner.inputs.changed:
        return Report()
    report = report_of(comparison, planner.ignored.lines)
    planner.first = planner.deciding = comparison
    planner.whole_runs = planner.whole_runs or comparison.whole_runs
    if comparison.verdict == "identical":
        doubts = (cause.doubt(comparison.a) for cause in planner.causes_that_are(Intermittent))
        report.notes += filter(None, doubts)
    if comparison.difference is None:
        return report
    if comparison.is_lopsided:
        reach = comparison.a.steps, not comparison.a.was_cut_short
        report._display = replace(report._display, reach=reach)
    tell_difference(planner, report)
    case = Case(comparison, comparison.difference, planner.steering)
    evident = (cause.evident(comparison) for cause in planner.causes_that_are(Evident))
    if finding := next(filter(None, evident), None):
        report.findings = [finding]
    elif planner.options.quick:
        for cause in planner.testable.values():
            shown = [suspect for suspect in cause.suspects(case, comparison.a) if suspect.is_shown]
            report.findings += cause.findings(shown, case, _TRACED)
    else:
        return (yield from _explain(planner, report, case))
    return report


def _explain(planner: Planner, report: Report, case: Case) -> Plan[Report]:
    before = planner.proposal
    confirmed = yield from confirm(planner, case)
    conclusion, planner.suspected = confirmed.conclusion, []
    if conclusion.guilty and not (conclusion.residual or confirmed.is_doubtful):
        tell_causes(planner, _findings(planner, conclusion.guilty, case, _EARNED), confirmed)
    if conclusion.agreement:
        report, planner.deciding = (
            report_of(conclusion.agreement, planner.ignored.lines),
            conclusion.agreement,
        )
    elif report.first_difference and not planner.options.ignore:
        case = yield from _look_closer(planner, case, report.first_difference, conclusion)
    guilty, residual, remainder = conclusion.guilty, conclusion.residual, None
    if residual:
        remainder = yield from explain_remainder(planner, residual, conclusion)
        guilty = [each for each in guilty if not remainder.accounts_for(conclusion.shown[each])]
    report.notes += conclusion.notes
    has_fix = confirmed.has_fix and bool(guilty)
    if has_fix:
        report.notes += confirmed.costs
    else:
        planner.proposal = before

    proof = _DOUBTFUL if confirmed.is_doubtful else _EARNED_IN_PART if residual else _EARNED
    report.findings += _findings(planner, guilty, case, proof)
    is_cured = False
    if remainder:
        is_cured = yield from _add_remainder(planner, report, remainder, has_fix or not guilty)
    if has_fix and not is_cured:
        add_fix(report, planner, confirmed.flaw)
    for finding in report.findings:  # both runs may have had each of a kernel's few results
        if finding.op and finding.cause in CAUSES and CAUSES[finding.cause].is_in_a_kernel:
            report.cleared.pop(finding.op, None)
    return report


def _findings(planner: Planner, guilty: list[Suspect], case: Case, proof: Proof) -> list[Finding]:
    return [
        finding
        for cause in dict.fromkeys(suspect.unit.cause for suspect in guilty)
        for finding in planner.testable[cause].findings(
            [suspect for suspect in guilty if suspect.unit.cause == cause], case, proof
        )
    ]


def _look_closer(
    planner: Planner, case: Case, first: FirstDifference, conclusion: Conclusion
) -> Plan[Case]:
    """Sharpen `first` and the case, by a zoom into a compiled call or on the user's lines."""
    closer = yield from zoom(planner, case, first, conclusion.contrast)
    residual = conclusion.residual
    if closer is case:
        return case if residual else (yield from to_the_line(planner, case, first, conclusion))
    if residual and residual.difference.spot.site == case.difference.spot.site:
        conclusion.residual = replace(residual, difference=closer.difference)
    return closer


def _add_remainder(
    planner: Planner, report: Report, remainder: Remainder, can_be_fixed: bool
) -> Plan[bool]:
    """Add its finding, and tell whether a pin has cured it. That pin is then in the fix."""
    finding, origin, cure, if_cured = remainder
    later = (yield from _past_cure(planner, cure, finding)) if cure and can_be_fixed else None
    finding = if_cured if if_cured and later else finding
    if origin and report.first_difference and not report.findings:
        sharpen(report.first_difference, origin)
    elif origin and origin.contrast:
        finding.summary += f": {origin.contrast.words}"
    report.findings.append(finding)
    if later:
        known = set(map(_place_of, report.findings))
        report.findings += [each for each in later.findings if _place_of(each) not in known]
        report.fix, report.notes = later.fix, list(dict.fromkeys(report.notes + later.notes))
        report._display = replace(report._display, verifying_runs=planner.proposal.runs)
    elif origin and origin.is_library_call:
        report.notes.append(MAY_HIDE)
    return later is not None


def _past_cure(planner: Planner, cure: Pin, cured: Finding) -> Plan[Report | None]:
    """Verify a pin that seemed to cure a finding, and report what that finding has hidden.

    Return None if further runs do not bear the cure out.
    """
    first, modes, proposal = planner.first, planner.modes, planner.proposal
    planner.propose([cure])
    if (yield from verify(planner, against_luck=True)) is None:
        add_fix(later := Report(), planner, None)
        return later
    planner.modes = applied([cure], modes)
    try:
        later = yield from _diagnose(planner, (yield from _run_until_one_differs(planner)))
    except RunError:
        later = Report()
    planner.first, planner.deciding, planner.modes = first, first, modes
    explained = [_place_of(each) for each in later.findings if each.cause != UNKNOWN]
    if explained and _place_of(cured) not in explained:
        return later
    planner.proposal = proposal
    return None


def _place_of(finding: Finding) -> tuple[str, str | None, int | None]:
    return finding.cause, finding.file, finding.line
