"""`samebits.diff`."""

from __future__ import annotations

import os

from samebits.report.model import Report
from samebits.workflows import diff as workflow


def diff(trace_a: str | os.PathLike[str], trace_b: str | os.PathLike[str]) -> Report:
    """Compare two traces that `samebits record` wrote. A damaged one is `inconclusive`."""
    return workflow.diff(trace_a, trace_b).report
