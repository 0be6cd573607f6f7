"""Runs a call again and again on the same inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from time import monotonic

from samebits.causes.racy_kernel.inside import Plan
from samebits.frameworks.arrays.content import Host, content_of
from samebits.frameworks.arrays.ledger import Call
from samebits.trace.events import Repeat
from samebits.trace.gap import Gap, gap_of

# For each operation inside a compiled call, of which there can be thousands.
INNER = Plan(20, 20, 0.5)


def repeat(call: Call, run: Callable[[], Sequence[Host]], plan: Plan) -> None:
    try:
        deadline, first = monotonic() + plan.seconds, run()
    except Exception:  # one that cannot be called a second time shows no race
        return
    seen, worst, repeats = {_digests(first)}, Gap(), 1
    while plan.goes_on(repeats, len(seen), monotonic() < deadline):
        outputs, repeats = run(), repeats + 1
        if (digests := _digests(outputs)) not in seen:
            seen.add(digests)
            worst = max(worst, *map(gap_of, first, outputs), key=lambda gap: gap.differing)
    call.recorder.with_next(Repeat(call.site, repeats, len(seen), *worst))


def _digests(arrays: Sequence[Host]) -> tuple[object, ...]:
    return tuple(content_of(array).digest for array in arrays)
