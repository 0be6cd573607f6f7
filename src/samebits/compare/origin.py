"""Walks back from a differing outcome, through both runs at once, to where they first differ.

Only inputs that differ are followed, so a difference that no outcome depends on is never met.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import permutations, takewhile, zip_longest
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samebits.compare.alignment import Alignment, site_key
from samebits.compare.collectives import Collectives
from samebits.compare.difference import Difference, Kind
from samebits.compare.lockstep import Lockstep, Stop
from samebits.compare.lookup import COMPUTED, Lookup
from samebits.compare.outcomes import Mismatch
from samebits.compare.pairing import is_ancestor
from samebits.compare.spot import Spot
from samebits.trace.events import Raised
from samebits.trace.process import Process
from samebits.trace.reader import Trace

# How sure it is that a root reaches the outcome.
SURE, BESIDE_OTHERS, PERHAPS_UNREAD = range(3)


class Root(NamedTuple):
    """A place at which a difference begins, and how sure it is to reach the outcome."""

    doubt: int
    position: tuple[int, ...]  # its row, after the rows at which it crossed between processes
    kind: Kind
    a: Spot | None
    b: Spot | None
    sender: Process | None = None  # the other rank in which it lies, and to which `position` refers

    @property
    def is_from_another_rank(self) -> bool:
        """Whether it lies in another rank, or in what a collective gave back."""
        return bool(self.sender or (self.a and self.a.site.kind == "received"))


class Pair(NamedTuple):
    """Two corresponding rows that differ, one of each run, and how the walk came to them."""

    a: Spot
    b: Spot
    crossings: tuple[int, ...] = ()
    in_part: bool = False  # reached through memory of which only a part was written
    needed_at: int = 0  # the row of the first run that read it
    sender: Process | None = None

    def root(self, kind: Kind, doubt: int = SURE) -> Root:
        """Return this pair as the place at which a difference of this kind begins."""
        return Root(doubt, (*self.crossings, self.a.row), kind, self.a, self.b, self.sender)


class Walker:
    """The walk from differing outcomes back to their roots, for two runs of one program."""

    def __init__(self, a: Trace, b: Trace, collectives: Collectives) -> None:
        self._traces, self._collectives = (a, b), collectives
        self._lockstep = cache(Lockstep)
        self._lookup = cache(Lookup)
        self._deciders: dict[tuple[Spot | None, Spot | None], Pair] = {}  # by the parting
        self._parting = cache(self._find_parting)
        self._equal_draws = cache(self._find_equal_draws)

    def roots(self, mismatch: Mismatch) -> list[Root]:
        """Return where this mismatch begins, leaving out what an earlier call has explored."""
        one, other = mismatch.processes
        a, b = mismatch.spots
        if not (one and other and one.row_count and other.row_count):
            return [Root(SURE, (0,), "outcome" if a and b else "paths", a, b)]
        if not (a and b):
            spot = a or b
            assert spot is not None
            a, b = self._parting(one, other, spot.step) or (a, b)
            pending: list[Root | Pair] = [Root(SURE, ((a or b or spot).row,), "paths", a, b)]
        else:
            pending = list(self._beginnings(Pair(a, b)))
        roots: list[Root] = []
        while pending:
            if isinstance(found := pending.pop(), Root):
                roots.append(found)
                if found.kind == "paths" and (found.a, found.b) in self._deciders:
                    pending.append(self._deciders.pop((found.a, found.b)))
                continue
            one, other = found.a.process, found.b.process
            start = Stop(found.a.row, found.b.row, found.needed_at)
            for x, y, needed_at in self._lockstep(one, other).stops(start):
                pending += self._examine(
                    found._replace(a=Spot.at(one, x), b=Spot.at(other, y), needed_at=needed_at)
                )
        return roots

    def _beginnings(self, pair: Pair) -> Iterator[Root | Pair]:
        yield pair

    def _examine(self, pair: Pair) -> Iterator[Root | Pair]:
        if site_key(pair.a.site) != site_key(pair.b.site):
            pair = pair._replace(a=original(pair.a), b=original(pair.b))
        a, b = pair.a, pair.b
        kind = a.site.kind
        # Memory is looked at again by whichever operation next reads it.
        if kind != b.site.kind or (kind != "arrival" and site_key(a.site) != site_key(b.site)):
            yield self._parted(pair)
            return
        inputs_a, inputs_b = a.process.rows.inputs(a.row), b.process.rows.inputs(b.row)
        if len(inputs_a) != len(inputs_b):
            yield pair.root("arrival" if kind == "arrival" else "arguments")
            return
        behind = pair._replace(in_part=pair.in_part or kind == "patch", needed_at=a.row)
        inputs = [
            behind._replace(a=Spot.at(a.process, x), b=Spot.at(b.process, y))
            for x, y in zip(inputs_a, inputs_b, strict=True)
            if a.process.rows.digest[x] != b.process.rows.digest[y]
        ]
        same_arguments = a.process.rows.key[a.row] == b.process.rows.key[b.row]
        if not same_arguments:
            yield pair.root("arguments", BESIDE_OTHERS if inputs else SURE)
        for given in inputs:
            yield self._follow(pair, given)
        is_own = not same_arguments or bool(inputs)
        if kind == "received":
            origin = self._collectives.origin(a, b, is_own)
            if isinstance(origin, tuple):
                yield from self._beginnings(Pair(*origin, sender=origin[0].process))
            elif origin:
                yield pair.root(origin)
        elif not is_own:
            yield self._source(pair)

    def _follow(self, pair: Pair, given: Pair) -> Root | Pair:
        if given.a.site.kind == given.b.site.kind == "generator":
            return self._shifted_generator(pair, given) or pair.root("draw")
        if site_key(given.a.site) != site_key(given.b.site):
            given = given._replace(a=original(given.a), b=original(given.b))
        is_aligned = pair.a.row - given.a.row == pair.b.row - given.b.row
        if is_aligned and site_key(given.a.site) == site_key(given.b.site):
            return given
        shared = [self._lookup(y.process).computed(x) for x, y in permutations((given.a, given.b))]
        if all(shared) and pair.a.row == pair.b.row:
            return pair.root("choice")
        return self._parted(given, otherwise=pair) if any(shared) else given

    def _source(self, pair: Pair) -> Root | Pair:
        """Explain a pair that has equal inputs and arguments, and differs all the same."""
        kind = pair.a.site.kind
        if kind in ("op", "sent"):  # the latter from inside a compiled region
            # A later output is often a workspace, with bytes that nothing reads.
            is_spare = pair.a.process.rows.later[pair.a.row]
            return pair.root("kernel", BESIDE_OTHERS if is_spare else SURE)
        if kind == "allocation":
            return pair.root("allocation", PERHAPS_UNREAD if pair.in_part else SURE)
        if kind == "outcome":
            return pair.root("outcome")
        return self._makers(pair) or pair.root("arrival")

    def _makers(self, pair: Pair) -> Pair | None:
        """Follow arriving values to the process, or the earlier line, that computed them."""
        a, b = self._maker(0, pair.a), self._maker(1, pair.b)
        if not (a and b) or site_key(a.site) != site_key(b.site):
            return None
        if self._maker(1, pair.b, a.digest) and self._maker(0, pair.a, b.digest):
            return None  # both runs made both, and only the delivery differs
        # Batches are unpacked as they come, so the step is that of the first use.
        crossed = () if a.process is pair.a.process else (pair.needed_at,)
        return Pair(a, b, pair.crossings + crossed, pair.in_part, sender=pair.sender)

    def _maker(self, run: int, arrival: Spot, digest: int | None = None) -> Spot | None:
        receiver, is_inherited = arrival.process, arrival.site.kind == "inherited"
        # Asking every rank would cost the square of their number, and rank 0 does the handing out.
        ranks = self._traces[run].ranks
        near = [process for rank in sorted({receiver.rank, 0})[::-1] for process in ranks[rank]]
        for process in sorted(near, key=lambda p: p is not receiver):
            if is_inherited and not is_ancestor(process, receiver):
                continue
            # Values are traced to another arrival in one direction only, or the walk could circle.
            relays = is_inherited or is_ancestor(receiver, process)
            for spot in self._lookup(process).holding(arrival.digest if digest is None else digest):
                is_earlier = process is not receiver or spot.row < arrival.row
                if is_earlier and spot.site.kind in (*COMPUTED, *["arrival"] * relays):
                    return spot
        return None

    def _shifted_generator(self, pair: Pair, states: Pair) -> Root | None:
        """Find why generators that began alike are out of step, if the runs' draws show it."""
        one, other = self._lookup(states.a.process), self._lookup(states.b.process)
        nths = np.searchsorted(one.draws, states.a.row), np.searchsorted(other.draws, states.b.row)
        equal = self._equal_draws(states.a.process, states.b.process)
        if not (count := np.searchsorted(equal, min(nths), "right")):
            return None
        nth = int(equal[count - 1])
        last = Pair(one.drawing_op(nth), other.drawing_op(nth), pair.crossings, sender=pair.sender)
        if site_key(last.a.site) != site_key(last.b.site):
            return self._parted(last)
        if last.a.form != last.b.form:
            return last.root("arguments")
        return self._parted(pair) if nth == min(nths) else None  # one run simply drew more often

    def _find_equal_draws(self, one: Process, other: Process) -> NDArray[np.intp]:
        a, b = (self._lookup(process).states for process in (one, other))
        return np.flatnonzero(a[: len(b)] == b[: len(a)])

    def _parted(self, pair: Pair, otherwise: Pair | None = None) -> Root:
        if pair.a.site.main_thread and pair.b.site.main_thread:
            # The later one lies after the parting, and the branch usually within its step.
            step = pair.a.step if pair.a.row > pair.b.row else pair.b.step
            if parted := self._parting(pair.a.process, pair.b.process, step):
                a, b = parted
                return Root(SURE, (*pair.crossings, (a or pair.a).row), "paths", a, b, pair.sender)
        return otherwise.root("choice") if otherwise else pair.root("paths")

    def _find_parting(
        self, one: Process, other: Process, step: int
    ) -> tuple[Spot | None, Spot | None] | None:
        """Find the first operations at which the main threads differ, in this step."""
        last: tuple[Spot, Spot] | None = None
        overflow: Pair | None = None
        for a, b in zip_longest(self._lookup(one).path(step), self._lookup(other).path(step)):
            if a is None or b is None or site_key(a.site) != site_key(b.site):
                if decider := overflow or (last and _differing_flag(*last)):
                    self._deciders[a, b] = decider
                return a, b
            last = a, b
            if "non_finite_check" in a.site.op:  # gradients are often clipped before that decides
                overflow = overflow or _differing_flag(a, b)
        return None


def _differing_flag(a: Spot, b: Spot) -> Pair | None:
    """Find a differing scalar among the results of the last operation before the runs part.

    A framework branches on such a flag with no outcome, as a gradient scaler does to skip a step.
    """
    ours, theirs = (_results_of(spot) for spot in (a, b))
    for x, y in reversed(list(zip(ours, theirs, strict=False))):
        if prod(x.form.shape) == 1 and x.site.kind == "op" and x.digest != y.digest:
            return Pair(x, y)
    return None


def _results_of(first: Spot) -> list[Spot]:
    process = first.process
    rows = takewhile(process.rows.later.__getitem__, range(first.row + 1, process.row_count))
    return [first, *(Spot.at(process, row) for row in rows)]


def difference_from(roots: list[Root], mismatch: Mismatch, alignment: Alignment) -> Difference:
    """Take the surest and earliest root for the difference, or the outcome itself if none."""
    seen = mismatch.either
    itself = Root(SURE, (seen.outcome.at,), "outcome", *mismatch.spots)
    root = min(roots, key=lambda root: root[:2], default=itself)
    position = root.position[0]
    if all(process.row_count for process in mismatch.processes if process):
        # Where the runs part and only the second goes on, the position is the second's.
        owner = seen.process if root.a is None and not mismatch.a else mismatch.processes[0]
        owner = root.sender or owner
        step = Spot(owner or seen.process, position, seen.site).step + alignment.origin_of(owner)
    else:
        step = seen.outcome.steps - (seen.outcome.optimizer is not None)
        step += alignment.origin_of(seen.process)
    # Errors that a program expects come and go with its version and its way of starting.
    is_alike = alignment.is_one_program and not alignment.origins
    if is_alike and not root.sender and root.kind in ("paths", "arguments", "choice", "arrival"):
        for run, spot in enumerate((root.a, root.b)):
            if (raised := _raised_only_in(mismatch, run)) and (not spot or raised.at <= spot.row):
                process = mismatch.processes[run]
                assert process is not None
                at = Spot(process, raised.at, process.sites[raised.site])
                a, b = (None, at) if run else (at, None)
                step = at.step + alignment.origin_of(process)
                return Difference("raised", a, b, step, raised.at, mismatch, raised)
    return Difference(root.kind, root.a, root.b, step, position, mismatch)


def unshared_errors(one: Process, other: Process) -> Iterator[Raised]:
    """Yield the errors that operations raised in one process and not in its counterpart."""

    def identity(process: Process, raised: Raised) -> object:
        return site_key(process.sites[raised.site]), raised.error

    stock = Counter(identity(other, raised) for raised in other.all(Raised))
    for raised in one.all(Raised):
        stock[identity(one, raised)] -= 1
        if stock[identity(one, raised)] < 0:
            yield raised


def _raised_only_in(mismatch: Mismatch, run: int) -> Raised | None:
    one, other = mismatch.processes[run], mismatch.processes[1 - run]
    return next(unshared_errors(one, other), None) if one and other else None


def original(spot: Spot) -> Spot:
    """Follow exact copies back to their source, since only one run may move data to a device."""
    while spot.site.kind == "op" and len(inputs := spot.process.rows.inputs(spot.row)) == 1:
        source = Spot.at(spot.process, inputs[0])
        if source.digest != spot.digest:
            break
        spot = source
    return spot
