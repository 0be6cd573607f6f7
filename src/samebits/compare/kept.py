"""Compares the tensors that two runs keep beside their parameters, such as averaged weights."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator

from samebits.compare.alignment import Alignment, SiteKey, site_key
from samebits.compare.origin import Root
from samebits.compare.outcomes import Mismatch, Seen
from samebits.compare.pairing import pair_processes
from samebits.trace.events import Kept, Outcome
from samebits.trace.process import Process
from samebits.trace.reader import Trace

Moment = tuple[int, int | None, SiteKey | None]  # steps, reads, and the line of a read
Named = tuple[str, Kept]


class KeptMatcher:
    """Pairs the tensors of the looks that both runs took. What only one run has tells nothing."""

    def __init__(self, a: Trace, b: Trace, alignment: Alignment) -> None:
        self.doubtful: set[str] = set()  # names of tensors that differ, and may be no results
        self._traces, self._alignment = (a, b), alignment
        self._partly_filled: set[Seen] = set()

    def sequences(self, last_step: float) -> Iterator[Iterator[Mismatch]]:
        """Yield each pair of processes' mismatches, up to the look after so many steps."""
        for one, other in pair_processes(*self._traces):
            if one and other:
                yield self._mismatches(one, other, last_step)

    def that_matter(
        self, found: Iterable[tuple[Mismatch, list[Root]]]
    ) -> Iterator[tuple[Mismatch, list[Root]]]:
        """Leave out the buffers that differ only in the part which has yet to be written."""
        for mismatch, roots in found:
            if mismatch.a not in self._partly_filled:
                yield mismatch, roots
            elif written := [root for root in roots if root.kind != "allocation"]:
                yield mismatch, written

    def _mismatches(self, one: Process, other: Process, last_step: float) -> Iterator[Mismatch]:
        theirs, has_rows = self._looks(other), bool(one.row_count and other.row_count)
        for moment, ours in self._looks(one).items():
            if moment[0] > last_step:
                return
            for x, y in _differing(one, ours, other, theirs[moment]):
                if not (x.has_changed or y.has_changed):
                    continue
                if has_rows:
                    counts = x.is_like_the_model or _derives_from_a_gradient(one, x)
                else:  # unwritten memory then shows only in having differed all along
                    counts = x.is_like_the_model and x.began == y.began
                if not counts:
                    self.doubtful.add(_name(one, x))
                    continue
                a, b = _seen(one, x), _seen(other, y)
                self._partly_filled.update([a] * (x.began is not None))
                yield Mismatch(a, b, (one, other))

    def _looks(self, process: Process) -> dict[Moment, list[Kept]]:
        looks = defaultdict(list)
        for kept in process.all(Kept):
            line = site_key(process.sites[kept.site]) if kept.reads else None
            looks[kept.steps + self._alignment.origin_of(process), kept.reads, line].append(kept)
        return looks


def has_any_that_need_operations(process: Process) -> bool:
    """Tell whether a tensor counts only because the operations show that training made it."""
    firsts = {
        kept.site: kept
        for kept in reversed(process.all(Kept))
        if kept.has_changed and not kept.is_like_the_model
    }
    return any(_derives_from_a_gradient(process, kept) for kept in firsts.values())


def _differing(
    one: Process, ours: list[Kept], other: Process, theirs: list[Kept]
) -> list[tuple[Kept, Kept]]:
    """Pair the tensors whose values the other run lacks.

    Values go first, since a name may follow the order of a set, or be changed by an edit.
    """
    a, b = [(_name(one, k), k) for k in ours], [(_name(other, k), k) for k in theirs]
    shared = {name for name, _ in a} & {name for name, _ in b}
    _, a, b = _paired(a, b, lambda name, kept: (name, kept.digest))
    _, a, b = _paired(a, b, lambda name, kept: kept.digest)
    return _paired(a, b, lambda name, kept: name if name in shared else (kept.form,))[0]


def _paired(
    a: list[Named], b: list[Named], key: Callable[[str, Kept], object]
) -> tuple[list[tuple[Kept, Kept]], list[Named], list[Named]]:
    """Return the pairs that have equal keys, and what is left of each side."""
    spare: dict[object, deque[Named]] = defaultdict(deque)
    for named in b:
        spare[key(*named)].append(named)
    pairs, left = [], []
    for named in a:
        if twins := spare[key(*named)]:
            pairs.append((named[1], twins.popleft()[1]))
        else:
            left.append(named)
    return pairs, left, [named for twins in spare.values() for named in twins]


def _derives_from_a_gradient(process: Process, kept: Kept) -> bool:
    """Tell a statistic of the training from a timer, even from one that a module keeps."""
    pending = [kept.at - 1]
    seen = set(pending)
    while pending:
        if process.site_of(row := pending.pop()).phase == "backward":
            return True
        inputs = [earlier for earlier in process.rows.inputs(row) if earlier not in seen]
        seen.update(inputs)
        pending += inputs
    return False


def _name(process: Process, kept: Kept) -> str:
    return process.sites[kept.site].module or ""


def _seen(process: Process, kept: Kept) -> Seen:
    reads = kept.reads or 0
    return Seen(
        process, Outcome(kept.site, kept.digest, kept.at, 0, None, None, 0, True, kept.steps, reads)
    )
