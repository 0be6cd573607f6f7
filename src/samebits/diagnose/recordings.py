"""Explains why two recorded runs differ. No experiment is possible."""

from __future__ import annotations

from dataclasses import replace

from samebits.causes.interfaces import Evident, new_explainers
from samebits.compare import Comparison, compare, edits, resume
from samebits.compare.alignment import Alignment
from samebits.compare.environment import ARGUMENTS, COMMIT, OPTIONS, Change, changes_between
from samebits.compare.states import States
from samebits.compare.written import FIRST_FORMAT
from samebits.diagnose import changes as environment
from samebits.diagnose.describe import report_of
from samebits.diagnose.magnitude import unmeasured
from samebits.diagnose.repro import capturing_command
from samebits.diagnose.unrestored import unrestored
from samebits.report.fields import EnvironmentChange
from samebits.report.model import Report
from samebits.trace.reader import Trace

_RUN_CHECK = "`samebits check` on the command tells whether it repeats at all, and if not, why"
_OTHER_STATE = (
    "no state that samebits follows explains the difference: does the checkpoint lack another, "
    "such as a buffer, a moving average or the count of steps?"
)


def explain_recordings(
    a: Trace, b: Trace, ignored_outputs: tuple[str, ...] = ()
) -> tuple[Report, Comparison]:
    """Line the runs up, compare them, and name the change or the lost state that parts them."""
    alignment, changes = _line_up(a, b)
    is_one_program = all(c.name == ARGUMENTS or c.scope == "background" for c in changes)
    alignment = resume.line_up(a, b, replace(alignment, is_one_program=is_one_program))
    comparison = compare(a, b, alignment=alignment, ignored_outputs=ignored_outputs)
    report = report_of(comparison)
    changes = environment.ranked(changes, comparison)
    report.environment_changes = [EnvironmentChange(*change[:3]) for change in changes]
    report.notes += environment.notes_on(changes, comparison)
    if (difference := comparison.difference) is None:
        return report, comparison

    states = States(comparison)
    blamed = environment.finding(changes, comparison, states)
    report.findings = unrestored(comparison, states, has_other_cause=bool(blamed))
    if blamed and (not report.findings or difference.kind == "kernel"):
        report.findings.append(blamed)
    if not report.findings and difference.kind == "kernel":
        evident = (e.evident(comparison) for e in new_explainers() if isinstance(e, Evident))
        report.findings += filter(None, evident)
    if not report.findings and alignment.origins:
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
    report.magnitude = unmeasured(comparison)
    return report, comparison


def compare_recordings(
    a: Trace, b: Trace, ignored_outputs: tuple[str, ...] = ()
) -> tuple[Report, Comparison]:
    """Compare two variants, which may well reach the same values by other operations."""
    alignment, changes = _line_up(a, b)
    alignment = replace(alignment, is_one_program=False)
    comparison = compare(a, b, alignment=alignment, ignored_outputs=ignored_outputs)
    report = report_of(comparison)
    # A side that is run gets the other's options, and nobody notes its commit.
    changes = [
        c for c in environment.ranked(changes, comparison) if c.name not in (OPTIONS, COMMIT)
    ]
    report.environment_changes = [EnvironmentChange(*change[:3]) for change in changes]
    report.notes += environment.notes_on(changes, comparison)
    report.cleared, report.also_differing, report.gpu_hazards = {}, [], []
    return report, comparison


def _line_up(a: Trace, b: Trace) -> tuple[Alignment, list[Change]]:
    if min(a.format, b.format) < FIRST_FORMAT <= max(a.format, b.format):
        for process in a.processes + b.processes:
            process.keep_to_format_2()
    alignment, edited_files = edits.line_up(a, b)
    return alignment, [*edited_files, *changes_between(a, b)]
