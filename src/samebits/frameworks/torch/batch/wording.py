"""Puts a batch check's failure into words."""

from __future__ import annotations

import os
from collections.abc import Sequence

from samebits.frameworks.torch.batch.locate import Culprit
from samebits.frameworks.torch.batch.observer import Spot
from samebits.frameworks.torch.batch.trials import MIXING, POSITION, RACE, RANDOM, SIZE, Failure
from samebits.frameworks.torch.cuda.by_shape import LIBRARIES
from samebits.probe.sites import Where
from samebits.remedies import INVARIANT
from samebits.trace.events import BatchFinding

_DEPENDS_ON = {
    MIXING: "the other samples' values",
    POSITION: "its place in the batch",
    SIZE: "the size of the batch",
    RANDOM: "random numbers, as with dropout left on",
    RACE: "chance: the same batch gives other results each time",
}
_LEAKS = {
    "batch_norm": "a batch normalisation in training mode uses the statistics of the whole batch",
    "softmax": "check the axis of this softmax: it runs across samples",
}


def summary(failure: Failure) -> str:
    """Say in one clause what a sample's result depends on."""
    return f"a sample's result depends on {_DEPENDS_ON[failure.cause]}"


def finding(failure: Failure, culprit: Culprit | None, cure: str | None) -> BatchFinding:
    """Build the finding for a failure: its place, headline, evidence and advice."""
    op, where, module, _ = culprit.spot if culprit else (None, Where(), None, 0)
    gap = culprit and culprit.gap
    there = f"this operation's result differs {gap}, and " if gap else ""
    evidence = f"{_experiment(failure)}: {there}the model's result differs {failure.gap}"
    is_rounding = failure.cause != RANDOM and (
        cure == INVARIANT
        or (gap or failure.gap).is_rounding
        or (failure.gap.is_rounding and failure.cause == SIZE)
    )
    if failure.cause not in (RANDOM, RACE):
        evidence += "; this is rounding" if is_rounding else "; this is a real leak, not rounding"
    if culprit and not culprit.is_exact:
        evidence += ", at or before this operation"
    headline = summary(failure)
    if op and failure.cause in (MIXING, POSITION, SIZE):
        headline += f", from `{op.removeprefix('aten::')}` on"
    return BatchFinding(
        failure.cause,
        op,
        *where,
        module,
        headline,
        evidence,
        _advice(failure, op or "", cure, is_rounding),
        gap.largest if gap else None,
        failure.gap.largest,
        bool(culprit and culprit.is_exact),
    )


def forecast(spots: Sequence[Spot]) -> str:
    """Warn of the calls whose kernels CUDA's libraries choose by shape."""
    op, (file, line, _), module, _ = spots[0]
    libraries = " and ".join(sorted({LIBRARIES[spot.op] for spot in spots}))
    place = f" in `{module}`" if module else ""
    place += f" at {os.path.basename(file)}:{line}" if file else ""
    return (
        f"on CUDA a sample may depend on its batch from `{op.removeprefix('aten::')}`{place} on, "
        f"since the kernels of {libraries} are chosen by shape, and some round to TF32. "
        f"`{INVARIANT}` is the remedy, and the rehearsal tries it"
    )


def _experiment(failure: Failure) -> str:
    (batch, first), (other, second) = failure.a, failure.b
    return {
        MIXING: f"with other companions in a batch of {len(batch)}",
        POSITION: f"between rows {first} and {second} of {len(batch)} copies of one sample",
        SIZE: f"between batches of {len(batch)} and {len(other)}",
    }.get(failure.cause, "between two calls on the same batch")


def _advice(failure: Failure, op: str, cure: str | None, is_rounding: bool) -> str:
    why = "" if is_rounding else next((text for word, text in _LEAKS.items() if word in op), "")
    if cure:
        return f"{why}{': ' * bool(why)}use `{cure}`, which removed it"
    if failure.cause == RANDOM:
        return "turn this randomness off for inference: pass `training=self.training` to dropout"
    if is_rounding or failure.cause == RACE:
        return "no setting that samebits tried removes it: run this part one sample at a time"
    return why or "check the axes, reshapes and branches up to here: one combines or counts samples"
