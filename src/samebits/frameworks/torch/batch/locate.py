"""Finds the first operation that depends on the batch, however the batch has been reshaped.

Nothing here follows axes. In a batch of n copies of a sample, each value should occur a multiple of
n times, wherever it lies. And an element mixes samples if it changes both with the sample and with
the other samples.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from math import gcd
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.batch.inputs import Batch, variant_of
from samebits.frameworks.torch.batch.invariant.table import EXACT
from samebits.frameworks.torch.batch.observer import Marker, Spot, Step
from samebits.frameworks.torch.batch.outputs import Deviation, bits, deviation_between
from samebits.frameworks.torch.batch.trials import (
    MIXING,
    POSITION,
    RANDOM,
    SIZE,
    Failure,
    Placement,
    Trials,
)
from samebits.frameworks.torch.structures import tensors_of
from samebits.trace.digest import of_values

_BUCKETS = 4093  # a prime, so that every bit of a value counts
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32}
_PIECE = 1 << 20


class Culprit(NamedTuple):
    """The operation at which a failure begins, and how much its result differs.

    Unless `is_exact`, the failure begins at or before this operation.
    """

    spot: Spot
    gap: Deviation | None
    is_exact: bool = True
    other: Spot | None = None  # the call in the other batch that ought to agree with it
    own_part: Tensor | None = None  # which elements of its result belong to the sample


def locate(trials: Trials, failure: Failure) -> Culprit | None:
    """Find the operation at which the failure begins, or return None if none can be named."""
    ways = {MIXING: _mixing, POSITION: _position, SIZE: _size}
    return ways.get(failure.cause, _unrepeatable)(trials, failure)


def _first_bad(
    trials: Trials, placement: Placement, is_bad: Marker, draws_anew: bool = False
) -> Step | None:
    """Return the earliest bad step with sound inputs, among those that lead to the result."""
    result, observer = trials.observe(placement.batch, is_bad, draws_anew)
    steps, last = observer.steps, observer.writers_of(t for _, t in tensors_of(result))
    # An operation that only moves values is blamed when nothing else can be.
    inexact: set[int] = set()
    for n, step in enumerate(steps):
        is_exact = step.spot.op.removeprefix("aten::").removesuffix("_") in EXACT
        if step.mark and (not is_exact or inexact.intersection(step.inputs)):
            inexact.add(n)
    bad = {n for n, step in enumerate(steps) if step.mark}
    found = _reached(steps, last, inexact) or _reached(steps, last, bad) or inexact or bad
    return steps[min(found)] if found else None


def _reached(steps: list[Step], ends: Iterable[int], through: set[int]) -> set[int]:
    """Walk back from `ends` by way of the steps in `through`, and return those that were met."""
    reached, pending = set(), list(ends)
    while pending:
        if (n := pending.pop()) in through and n not in reached:
            reached.add(n)
            pending += steps[n].inputs
    return reached


def _tally(tensor: Tensor) -> tuple[int, int]:
    """Return how often every value is repeated, and a digest of the values that ignores that."""
    words = bits(tensor).view(_INTEGERS[min(tensor.element_size(), 4)])
    counts = torch.zeros(_BUCKETS, dtype=torch.int64, device=tensor.device)
    for piece in words.split(_PIECE):
        counts += (piece.int() % _BUCKETS).bincount(minlength=_BUCKETS)
    found = counts.tolist()
    times = gcd(*found) or 1
    return times, of_values([count // times for count in found])


def _marks(trials: Trials, batch: Batch, marker: Marker) -> dict[Spot, Any]:
    _, observer = trials.observe(batch, marker)
    return {step.spot: step.mark for step in observer.steps if step.mark is not None}


def _captured(
    trials: Trials, placement: Placement, wanted: Callable[[Spot], bool]
) -> dict[Spot, Tensor]:
    return _marks(trials, placement.batch, lambda spot, t: t.clone() if wanted(spot) else None)


def _ordered(tensor: Tensor) -> Tensor:
    values = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return values.flatten().sort().values


def _position(trials: Trials, failure: Failure) -> Culprit | None:
    size = len(failure.b.batch)

    def has_unequal_copies(spot: Spot, tensor: Tensor) -> int:
        return tensor.numel() and not tensor.numel() % size and _tally(tensor)[0] % size

    if step := _first_bad(trials, failure.b, has_unequal_copies):
        copies = _ordered(_captured(trials, failure.b, step.spot.__eq__)[step.spot]).view(-1, size)
        return Culprit(step.spot, deviation_between([copies[:, 0]], [copies[:, -1]]))
    return None


def _size(trials: Trials, failure: Failure) -> Culprit | None:
    """Match results by value, since another batch size can also mean other operations."""
    known = set(_marks(trials, failure.a.batch, lambda spot, t: _tally(t)[1]).values())
    if (step := _first_bad(trials, failure.b, lambda spot, t: _tally(t)[1] not in known)) is None:
        return None
    values = _ordered(_captured(trials, failure.b, step.spot.__eq__)[step.spot])
    gaps: dict[Spot, Deviation] = {}
    for spot, result in _captured(trials, failure.a, lambda s: s[1:3] == step.spot[1:3]).items():
        other = _ordered(result)
        if len(other) * len(failure.b.batch) == len(values) * len(failure.a.batch):
            a = other.repeat_interleave(len(failure.b.batch))
            b = values.repeat_interleave(len(failure.a.batch))
            if gap := deviation_between([a.to(b.dtype)], [b]):
                gaps[spot] = gap
    nearest = min(gaps, key=gaps.__getitem__, default=None)
    return Culprit(step.spot, nearest and gaps[nearest], other=nearest)


def _stored(trials: Trials, placement: Placement) -> dict[Spot, Any]:
    return _marks(trials, placement.batch, lambda spot, t: t.to("cpu", copy=True))


def _changed(stored: dict[Spot, Tensor], spot: Spot, tensor: Tensor) -> Tensor | None:
    before, now = stored.get(spot), tensor.cpu()
    if before is None or before.shape != now.shape:
        return None
    return (before != now) & ~(before.isnan() & now.isnan())


def _mixing(trials: Trials, failure: Failure) -> Culprit | None:
    stored, (batch, position) = _stored(trials, failure.b), failure.b
    assert position is not None
    swapped = list(batch)
    swapped[position] = variant_of(batch[position], len(batch), 1.0)
    own = _marks(trials, swapped, partial(_changed, stored))

    def gap_in_own_part(spot: Spot, tensor: Tensor) -> Deviation | None:
        if spot not in own or tensor.shape != own[spot].shape:
            return None
        return deviation_between([stored[spot][own[spot]]], [tensor.cpu()[own[spot]]])

    result, observer = trials.observe(failure.a.batch, gap_in_own_part)
    # A copy or a choice mixes samples as well as a sum does, so here no operation is passed over.
    bad = {n for n, step in enumerate(observer.steps) if step.mark}
    ends = observer.writers_of(t for _, t in tensors_of(result))
    if found := _reached(observer.steps, ends, bad) or bad:
        step = observer.steps[min(found)]
        return Culprit(step.spot, step.mark, other=step.spot, own_part=own[step.spot])
    # Rows that merely change places, or a branch in Python, mix no element.
    last = max(ends, default=-1)
    return Culprit(observer.steps[last].spot, None, is_exact=False) if last >= 0 else None


def _unrepeatable(trials: Trials, failure: Failure) -> Culprit | None:
    stored = _stored(trials, failure.a)

    def gap(spot: Spot, tensor: Tensor) -> Deviation | None:
        return deviation_between([stored[spot]], [tensor.cpu()]) if spot in stored else None

    step = _first_bad(trials, failure.b, gap, draws_anew=failure.cause == RANDOM)
    return step and Culprit(step.spot, step.mark)
