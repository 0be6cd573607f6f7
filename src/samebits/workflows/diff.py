"""A comparison of two recorded runs."""

from __future__ import annotations

import os
from pathlib import Path

from samebits.diagnose.recordings import explain_recordings
from samebits.errors import TraceError
from samebits.report.model import Report
from samebits.trace.reader import Trace
from samebits.workflows.result import Result


def diff(
    trace_a: str | os.PathLike[str],
    trace_b: str | os.PathLike[str],
    ignored_outputs: tuple[str, ...] = (),
) -> Result:
    """Open two traces and explain their difference. One that cannot be read is inconclusive."""
    try:
        return Result(
            *explain_recordings(Trace(Path(trace_a)), Trace(Path(trace_b)), ignored_outputs)
        )
    except TraceError as error:
        return Result(Report(reason=str(error)))
