"""Tells what a check has found while it goes on, and reports that much if it is interrupted."""

from __future__ import annotations

from copy import deepcopy

from samebits.diagnose.confirmation import Confirmed
from samebits.diagnose.fix import add_fix
from samebits.diagnose.inputs import add_changes
from samebits.diagnose.journal import listing
from samebits.diagnose.planner import Planner
from samebits.errors import SamebitsError
from samebits.report.fields import Finding
from samebits.report.model import Report
from samebits.report.words import at, count


def tell_difference(planner: Planner, report: Report) -> None:
    """Tell the first difference, unless an earlier one has been told."""
    if planner.so_far is None and (first := report.first_difference):
        planner.so_far = deepcopy(report)
        step = f", in step {first.step}" * bool(report.compared.steps)
        planner.journal.found(
            f"first difference at {at(first.file, first.line)}{step}: {first.summary}"
        )


def tell_causes(planner: Planner, findings: list[Finding], confirmed: Confirmed) -> None:
    """Tell each cause that has just been confirmed."""
    assert planner.so_far is not None
    planner.so_far.findings += findings
    if confirmed.has_fix:
        add_fix(planner.so_far, planner, confirmed.flaw)
    for finding in findings:
        planner.journal.found(f"confirmed: {finding.cause} at {at(finding.file, finding.line)}")


def report_so_far(planner: Planner) -> Report:
    """Return the report of an interrupted check, or raise SamebitsError if it has found nothing."""
    runs = planner.journal.entries
    when = f" in run {len(runs)}" * bool(runs)
    if (report := planner.so_far) is None:
        took = f" The first run took {count(round(runs[0].seconds), 'second')}." if runs[1:] else ""
        raise SamebitsError(
            f"interrupted{when}, before any difference was seen.{took} For a shorter check, give "
            "--steps or --seconds, or have the program do less."
        )
    notes = [f"warning: the check was interrupted{when}, so this is only what it had found by then"]
    if planner.suspected:
        notes.append(f"suspected, but not confirmed: {listing(planner.suspected)}")
    report.notes[:0] = notes
    add_changes(report, planner.inputs, planner.options.runs)
    return report
