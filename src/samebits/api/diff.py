"""`samebits.diff`."""

from __future__ import annotations

import os
from pathlib import Path

from samebits.compare import compare
from samebits.errors import TraceError
from samebits.report.build import report_of
from samebits.report.model import Report
from samebits.trace.reader import Trace


def diff(trace_a: str | os.PathLike[str], trace_b: str | os.PathLike[str]) -> Report:
    """Compare two traces that `samebits record` wrote. A damaged one is `inconclusive`."""
    try:
        return report_of(compare(Trace(Path(trace_a)), Trace(Path(trace_b))))
    except TraceError as error:
        return Report(reason=str(error))
