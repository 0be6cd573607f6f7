"""Runs a call again and again on the same inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from samebits.causes.racy_kernel.inside import Repeats
from samebits.frameworks.arrays.content import Host, content_of
from samebits.frameworks.arrays.rows import Call
from samebits.trace.gap import gap_of

# For each operation inside a compiled call, of which there can be thousands.
INNER = Repeats(20, 20, 0.5)


def repeat(call: Call, run: Callable[[], Sequence[Host]], plan: Repeats) -> None:
    """Record how a call varies. One that cannot be made a second time shows no race."""
    try:
        first = run()
    except Exception:
        return
    found = plan.run(call.site, first, run, lambda array: content_of(array).digest, gap_of)
    call.recorder.with_next(found)
