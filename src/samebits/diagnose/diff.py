"""A comparison of two recorded runs from start to finish. No experiment is possible."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from samebits.causes.explainer import explainers
from samebits.compare import Comparison, compare, edits, resume
from samebits.compare.environment import ARGUMENTS, changes_between
from samebits.diagnose import changes as environment
from samebits.diagnose.repro import capturing_command
from samebits.diagnose.states import States
from samebits.diagnose.unrestored import unrestored
from samebits.errors import TraceError
from samebits.report.build import report_of
from samebits.report.model import EnvironmentChange, Report
from samebits.trace.reader import Trace

_RUN_CHECK = "`samebits check` on the command tells whether it repeats at all, and if not, why"
_OTHER_STATE = (
    "no state that samebits follows explains the difference: does the checkpoint lack another, "
    "such as a buffer, a moving average or the count of steps?"
)


def diff(
    trace_a: str | os.PathLike[str], trace_b: str | os.PathLike[str]
) -> tuple[Report, Comparison | None]:
    try:
        return _diff(Trace(Path(trace_a)), Trace(Path(trace_b)))
    except TraceError as error:
        return Report(reason=str(error)), None


def _diff(a: Trace, b: Trace) -> tuple[Report, Comparison]:
    footing, edited_files = edits.line_up(a, b)
    changes = [*edited_files, *changes_between(a, b)]
    is_one_program = all(c.name == ARGUMENTS or c.scope == "background" for c in changes)
    footing = resume.line_up(a, b, replace(footing, is_one_program=is_one_program))
    comparison = compare(a, b, footing=footing)
    report = report_of(comparison)
    changes = environment.ranked(changes, comparison)
    report.environment_changes = [EnvironmentChange(*change[:3]) for change in changes]
    if (difference := comparison.difference) is None:
        return report, comparison

    states = States(comparison)
    blamed = environment.finding(changes, comparison, states)
    report.findings = unrestored(comparison, states, has_other_cause=bool(blamed))
    if blamed and (not report.findings or difference.kind == "kernel"):
        report.findings.append(blamed)
    if not report.findings:
        report.findings += filter(None, (e.from_traces(comparison) for e in explainers()))
    if not report.findings and footing.origins:
        report.notes.append(_OTHER_STATE)
    elif not report.findings:
        report.notes.append(f"no change is known to explain the difference: {_RUN_CHECK}")
    elif blamed and difference.kind == "outcome":
        report.notes.append(f"chance is not ruled out: {_RUN_CHECK}")
    if difference.kind == "outcome":
        report.notes.append(
            f"to find the operation, record both with `--level ops --steps {difference.step + 1}`"
        )
    report.repro = capturing_command(comparison)
    return report, comparison
