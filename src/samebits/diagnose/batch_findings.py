"""Adds the results of batch checks to a report."""

from __future__ import annotations

import math
from collections.abc import Sequence

from samebits.report.fields import Finding, FirstDifference
from samebits.report.model import Report
from samebits.report.words import short_path
from samebits.trace.events import BatchFinding, BatchTest


def add_findings(report: Report, tests: Sequence[BatchTest]) -> None:
    """Add what the tests found, and change the verdict to match."""
    # Every rank, and every copy of a model, finds the same.
    found = list(
        {(f.cause, f.file, f.line, f.op): f for test in tests for f in test.findings}.values()
    )
    report.findings += map(_finding, found)
    reasons = [f"{t.model}: {t.reason}" if t.model else t.reason for t in tests if t.reason]
    report.notes += dict.fromkeys(
        f"{t.model}: {n}" if t.model else n for t in tests for n in t.notes
    )
    if found:
        first = found[0]
        report.verdict = "diverged"
        report.first_difference = report.first_difference or FirstDifference(
            first.op or "",
            "forward",
            0,
            0,
            first.module,
            short_path(first.file),
            first.line,
            None,
            first.summary,
        )
    if report.verdict == "identical" and len(reasons) == len(tests):
        report.verdict, report.complete = "inconclusive", False
        report.reason = "no batch could be tested: " + (
            "; ".join(reasons) or "the program called no model"
        )
    else:
        report.notes += dict.fromkeys(f"warning: not tested for its batch: {r}" for r in reasons)


def _finding(found: BatchFinding) -> Finding:
    sizes = (
        size if size is not None and math.isfinite(size) else None
        for size in (found.at_op, found.at_output)
    )
    return Finding(
        found.cause,
        short_path(found.file),
        found.line,
        found.op,
        "confirmed" if found.is_located else "likely",
        found.summary,
        found.evidence,
        found.advice,
        found.library,
        found.module,
        *sizes,
    )
