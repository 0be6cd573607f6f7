"""`samebits.diff`."""

from __future__ import annotations

import os

from samebits.diagnose import diff as diagnose
from samebits.report.model import Report


def diff(trace_a: str | os.PathLike[str], trace_b: str | os.PathLike[str]) -> Report:
    """Compare two traces that `samebits record` wrote. A damaged one is `inconclusive`."""
    return diagnose.diff(trace_a, trace_b)[0]
