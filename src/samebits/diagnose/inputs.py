"""Tells in a report what was not equal between the runs of a check."""

from __future__ import annotations

from samebits.compare.inputs import Inputs
from samebits.report.model import Report
from samebits.report.words import short_path, some

_CHANGED = "{} changed between the runs, so they cannot be compared: check again"
_STILL_AGREED = "though the runs agreed all the same"
_NO_CAUSE = "so no experiment could be trusted: check again to find the cause"


def add_changes(report: Report, inputs: Inputs, plain_runs: int) -> None:
    """Name the files, arguments and variables that changed, and take back what they put in doubt.

    What differed between the plain runs already has been a suspect like any other.
    """
    files = some([short_path(path) or "" for path in inputs.changed])
    if files and report.verdict == "inconclusive":
        report.reason = "\n".join(filter(None, [_CHANGED.format(files), report.reason]))
    elif files:
        what = _STILL_AGREED if report.verdict == "identical" else _NO_CAUSE
        report.notes.insert(0, f"warning: {files} changed during the check, {what}")
    if early := [name for name, run in inputs.varying.items() if run <= plain_runs]:
        report.notes.append(f"the runs were not given the same value of {some(early)}")
    if late := [name for name, run in inputs.varying.items() if run > plain_runs]:
        report.notes.append(
            f"warning: the value of {some(late)} changed during the experiments, so they confirm "
            "nothing: give it a fixed value, and check again"
        )
        for finding in report.findings:
            finding.confidence = "likely"
