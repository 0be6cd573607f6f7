"""Takes from a recording the outcomes that older formats lack, so that it compares with those."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from samebits.trace.events import BY_HAND, EXPORT, Outcome, Site


def as_in_format_2(outcomes: Iterable[Outcome], sites: Sequence[Site]) -> Iterator[Outcome]:
    """Yield the outcomes but for hand-written updates and exports, counted as if without them."""
    steps = reads = 0
    before = 0, 0
    for outcome in outcomes:
        is_counted, before = (mark := (outcome.steps, outcome.reads)) != before, mark
        if outcome.optimizer == BY_HAND or sites[outcome.site].op == EXPORT:
            continue
        if is_counted:
            steps, reads = (steps, reads + 1) if outcome.optimizer is None else (steps + 1, 0)
        yield outcome._replace(steps=steps, reads=reads)
