"""Finds, for each collective, whether any rank put something else into it in the second run."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from samebits.compare.pairing import pair_ranks
from samebits.compare.spot import Spot
from samebits.trace.events import LEARNED, World
from samebits.trace.process import Process
from samebits.trace.reader import Trace

Parts = dict[int, tuple[Spot, Spot]]  # by ticket: the lowest rank's part, in each run
# Another rank's differing part; or the collective itself, from equal parts or from unknown ones.
Origin = tuple[Spot, Spot] | Literal["kernel", "arrival"] | None


@dataclass
class _Job:
    """Ranks that were started together. The tickets of every job begin alike."""

    members: Counter[int] = field(default_factory=Counter)  # ranks whose part both runs recorded
    learned: set[int] = field(default_factory=set)  # some part derives from a parameter
    differing: Parts = field(default_factory=dict)
    differing_learned: Parts = field(default_factory=dict)


class Collectives:
    """Says where a collective's differing result came from. It reads the ranks only if asked."""

    def __init__(self, a: Trace, b: Trace) -> None:
        self._traces = a, b

    def origin(self, a: Spot, b: Spot, is_explained: bool) -> Origin:
        """Trace what a rank received, unless its own inputs explain the difference already."""
        return None if is_explained else self._origin_among(self._jobs[a.process].differing, a, b)

    def _origin_among(self, parts: Parts, a: Spot, b: Spot) -> Origin:
        ticket = _ticket_of(a)
        if ticket == _ticket_of(b) and ticket in parts:
            return parts[ticket]
        is_equal = self._is_known(a, b) and ticket not in self._jobs[a.process].differing
        return "kernel" if is_equal else "arrival"

    def _is_known(self, a: Spot, b: Spot) -> bool:
        return _ticket_of(a) == _ticket_of(b) and self._is_whole(a)

    def _is_whole(self, received: Spot) -> bool:
        members = self._jobs[received.process].members[_ticket_of(received)]
        return [members] == _sent(received).form.shape

    @cached_property
    def _jobs(self) -> dict[Process, _Job]:
        jobs: dict[object, _Job] = defaultdict(_Job)
        of_process: dict[Process, _Job] = defaultdict(_Job)
        earlier: Counter[object] = Counter()
        for one, other in pair_ranks(*self._traces):
            world = one.last(World)
            job = of_process[one] = of_process[other] = jobs[world, earlier[world, one.rank]]
            earlier[world, one.rank] += 1
            _add(one, other, job)
        return of_process


class LearnedParts(Collectives):
    """Follows only the parts that derive from a parameter, whatever else explains a difference."""

    def origin(self, a: Spot, b: Spot, is_explained: bool) -> Origin:
        """Trace what a rank received, unless it surely owes nothing to any such part."""
        job, ticket = self._jobs[a.process], _ticket_of(a)
        if all(self._is_whole(x) and _ticket_of(x) not in job.learned for x in (a, b)):
            return None
        is_unlearned = ticket in job.differing and ticket not in job.differing_learned
        if self._is_known(a, b) and is_unlearned:
            return None
        return self._origin_among(job.differing_learned, a, b)


def _add(one: Process, other: Process, job: _Job) -> None:
    ours, theirs = (np.flatnonzero(process.rows_of_kind("sent")) for process in (one, other))
    for process, rows in (one, ours), (other, theirs):
        is_learned = np.array([form.dtype == LEARNED for form in process.forms])
        job.learned.update(process.rows.key[rows[is_learned[process.rows.form[rows]]]].tolist())
    tickets, i, j = np.intersect1d(one.rows.key[ours], other.rows.key[theirs], return_indices=True)
    job.members.update(tickets.tolist())
    differs = one.rows.digest[ours[i]] != other.rows.digest[theirs[j]]
    columns = tickets[differs].tolist(), ours[i][differs].tolist(), theirs[j][differs].tolist()
    for ticket, x, y in zip(*columns, strict=True):
        if ticket not in job.differing:
            job.differing[ticket] = Spot.at(one, x), Spot.at(other, y)
        if ticket not in job.differing_learned and one.form_of(x).dtype == LEARNED:
            job.differing_learned[ticket] = Spot.at(one, x), Spot.at(other, y)


def _sent(received: Spot) -> Spot:
    inputs = received.process.rows.inputs(received.row)
    return Spot.at(received.process, inputs[0]) if inputs else received


def _ticket_of(received: Spot) -> int:
    return int(received.process.rows.key[_sent(received).row])
