"""What a trace knows of the lines that handle measurements of the run itself."""

from __future__ import annotations

from samebits.trace.events import Bookkeeping, Site
from samebits.trace.reader import Trace


def bookkeeping_lines(kind: str, *traces: Trace) -> list[Site]:
    """Return the sites at which the source shows this kind of `Bookkeeping`."""
    files = (file for trace in traces for file in trace.outputs)
    return [
        f.sites[found.site] for f in files for found in f.all(Bookkeeping) if found.kind == kind
    ]
