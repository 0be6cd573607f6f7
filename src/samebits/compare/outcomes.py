"""Lines up the outcomes of two runs, and yields those that differ."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import NamedTuple

from samebits.compare.alignment import Alignment, SiteKey, site_key
from samebits.compare.bookkeeping import bookkeeping_lines
from samebits.compare.pairing import pair_processes, pool_workers
from samebits.compare.spot import Spot
from samebits.trace.events import SAVE, Outcome, Site
from samebits.trace.process import Process
from samebits.trace.reader import Trace

Processes = tuple[Process | None, Process | None]  # of the first run and the second
Flags = tuple[bool, bool]

ONE_SIDED = "is read by one version of the source only, and was not compared"
_CACHED = "is saved by one run only, and loaded by the other"
_AT_OTHER_STEPS = "is read at other steps in each run, and was not compared there"


class Seen(NamedTuple):
    """An outcome, with the process that recorded it."""

    process: Process
    outcome: Outcome

    @property
    def site(self) -> Site:
        """The operation and place at which the outcome was recorded."""
        return self.process.sites[self.outcome.site]

    @property
    def label(self) -> object:
        """A key that is equal for outcomes which ought to have equal values."""
        if self.outcome.optimizer is None:
            return site_key(self.site), self.outcome.task
        return self.outcome.optimizer, self.outcome.nth_step


Interval = tuple[list[Seen], Seen | None]  # reads, and the step that follows them


@dataclass(frozen=True)
class Mismatch:
    """Two outcomes that differ. Either is None when only the other run has the outcome."""

    a: Seen | None
    b: Seen | None
    processes: Processes

    @property
    def spots(self) -> tuple[Spot | None, Spot | None]:
        """The outcome's own row in each run."""
        a, b = (s and Spot(s.process, s.outcome.at - 1, s.site) for s in (self.a, self.b))
        return a, b

    @property
    def either(self) -> Seen:
        """The first run's outcome, or the second's if the first has none."""
        seen = self.a or self.b
        assert seen is not None
        return seen


class OutcomeMatcher:
    """Pairs the outcomes of two runs, and finds those that differ.

    What it counts and excuses is complete only once its sequences are exhausted.
    """

    def __init__(
        self,
        a: Trace,
        b: Trace,
        excused: Collection[SiteKey],
        alignment: Alignment,
        sets_aside: bool,
    ) -> None:
        """With `sets_aside`, values that derive from no parameter do not count in a training."""
        self.steps: Counter[Process] = Counter()
        self.matched = 0
        self.harmless: dict[SiteKey, str] = {}
        self.uncompared = 0
        self._arrivals: dict[Process, set[int]] = {}
        self._traces = a, b
        self._measured = {site_key(site)[1:] for site in bookkeeping_lines("tensor", a, b)}
        self._excused, self._alignment = excused, alignment
        self._has_one_level = len({p.start.level for p in a.processes + b.processes}) <= 1
        # The steps level cannot tell what is learned, so beside it nothing may be set aside.
        self._trains = (
            sets_aside
            and self._has_one_level
            and all(any(process.steps for process in trace.processes) for trace in (a, b))
        )

    def sequences(self) -> Iterator[Iterator[Mismatch]]:
        """Yield the mismatches in sequences that are independent of each other's timing."""
        a, b = self._traces
        for one, other in pair_processes(a, b):
            cuts = is_cut(a, one), is_cut(b, other)
            sides = [one] if one else [], [other] if other else []
            side_a, side_b = self._of_side_threads(*sides)
            main_a, main_b = (
                (seen for seen in self._that_matter(side) if not seen.outcome.thread)
                for side in sides
            )
            yield self._in_order(main_a, main_b, (one, other), cuts)
            yield self._side_by_side(side_a, side_b, (one, other), cuts)
        pool_a, pool_b = pool_workers(a), pool_workers(b)
        firsts = next(iter(pool_a), None), next(iter(pool_b), None)
        cuts = (
            any(is_cut(a, p) for p in pool_a) or a.cut,
            any(is_cut(b, p) for p in pool_b) or b.cut,
        )
        self._of_side_threads(pool_a, pool_b)
        all_a, all_b = (list(self._that_matter(pool)) for pool in (pool_a, pool_b))
        yield self._side_by_side(all_a, all_b, firsts, cuts)

    def _side_by_side(
        self, a: list[Seen], b: list[Seen], processes: Processes, cuts: Flags
    ) -> Iterator[Mismatch]:
        """Match the outcomes of threads or of a pool's workers. One alone does have an order."""
        if all(len({(seen.process, seen.outcome.thread) for seen in side}) <= 1 for side in (a, b)):
            return self._in_order(a, b, processes, cuts)
        return self._in_any_order(a, b, cuts)

    def _that_matter(self, processes: list[Process]) -> Iterator[Seen]:
        return (seen for seen, _, matters in self._sorted_out(processes) if matters)

    def _of_side_threads(self, a: list[Process], b: list[Process]) -> list[list[Seen]]:
        """Note all that is harmless, and return what side threads have among the rest."""
        found: list[list[Seen]] = [[], []]
        aside: list[dict[SiteKey, array[int]]] = [defaultdict(lambda: array("Q")) for _ in "ab"]
        for run, processes in enumerate((a, b)):
            for seen, place, matters in self._sorted_out(processes):
                if place in self._alignment.one_sided:
                    self.harmless[place] = ONE_SIDED
                elif not matters:
                    aside[run][place].append(seen.outcome.digest % 2**64)
                elif seen.outcome.thread:
                    found[run].append(seen)
        for place in aside[0] | aside[1]:
            first, second = aside[0][place], aside[1][place]
            if not (first and second) or any(x != y for x, y in zip(first, second, strict=False)):
                self.harmless[place] = "differs between the runs, but derives from no parameter"
        return found

    def _sorted_out(self, processes: list[Process]) -> Iterator[tuple[Seen, SiteKey, bool]]:
        """Yield each outcome with its place, and whether it matters."""
        for process in processes:
            for outcome in self._outcomes_of(process):
                place = site_key(process.sites[outcome.site])
                is_aside = place in self._excused or (self._trains and not outcome.learned)
                is_aside |= place[1:] in self._measured and not (
                    outcome.learned and process.row_count
                )
                matters = not (is_aside and outcome.optimizer is None)
                yield (
                    Seen(process, outcome),
                    place,
                    matters and place not in self._alignment.one_sided,
                )

    def _outcomes_of(self, process: Process) -> Iterable[Outcome]:
        outcomes = self._alignment.outcomes_of(process)
        if self._has_one_level:
            return outcomes
        # One that only the ops level sees leaves the counts of steps and reads as they were.
        marks = chain([(0, 0)], ((outcome.steps, outcome.reads) for outcome in outcomes))
        return (
            o for o, before in zip(outcomes, marks, strict=False) if (o.steps, o.reads) != before
        )

    def _in_order(
        self, a: Iterable[Seen], b: Iterable[Seen], processes: Processes, cuts: Flags
    ) -> Iterator[Mismatch]:
        routine: set[object] = set()  # places that are read during training
        for (reads_a, step_a), (reads_b, step_b), partner, is_b_paired in _with_partners(a, b):
            if step_a and step_b:
                routine.update(seen.label for seen in reads_a + reads_b)
            unfinished = cuts[0] and not step_a, cuts[1] and not step_b
            for one, other in self._differing_reads(
                self._not_cached(reads_a, reads_b, processes[1]),
                self._not_cached(reads_b, reads_a, processes[0]),
                routine,
                unfinished,
            ):
                yield Mismatch(one, other, processes)

            if step_a and partner:
                if not self._match(step_a, partner):
                    yield Mismatch(step_a, partner, processes)
            elif step_a and not unfinished[1]:
                yield Mismatch(step_a, step_b, processes)
            if not is_b_paired and not unfinished[0]:
                yield Mismatch(step_a, step_b, processes)

    def _not_cached(
        self, reads: list[Seen], others: list[Seen], other: Process | None
    ) -> list[Seen]:
        """Leave out what only this run saved, if the other run loaded the very same values."""
        labels = {seen.label for seen in others}
        kept = []
        for seen in reads:
            if seen.label in labels or not (other and self._was_loaded(seen, other)):
                kept.append(seen)
            else:
                self.harmless[site_key(seen.site)] = _CACHED
        return kept

    def _was_loaded(self, seen: Seen, other: Process) -> bool:
        if seen.site.op != SAVE or not (seen.process.row_count and other.row_count):
            return False
        if other not in self._arrivals:
            self._arrivals[other] = set(other.rows.digest[other.rows_of_kind("arrival")].tolist())
        rows = seen.process.rows
        saved = rows.inputs(seen.outcome.at - 1)
        return all(int(rows.digest[row]) in self._arrivals[other] for row in saved)

    def _differing_reads(
        self, a: list[Seen], b: list[Seen], routine: set[object], unfinished: Flags
    ) -> list[tuple[Seen | None, Seen | None]]:
        """Return the reads between two steps that differ, in order.

        Logging during training may follow a timer or a set; the parameters vouch for it.
        """
        reads_a, reads_b = _by_label(a), _by_label(b)
        differing: list[tuple[Seen | None, Seen | None]] = []
        only_a, only_b = [], []
        for label in reads_a | reads_b:
            ones, others = self._without_added(reads_a[label], reads_b[label])
            unequal = [(x, y) for x, y in zip(ones, others, strict=False) if not self._match(x, y)]
            if unequal and label in routine and _digests(ones) == _digests(others):
                self.harmless[site_key(ones[0].site)] = "comes in another order in each run"
            else:
                differing += unequal
            only_a += ones[len(others) :]
            only_b += others[len(ones) :]

        if only_a and only_b:
            differing.append((min(only_a, key=_position), min(only_b, key=_position)))
        elif (extra := only_a or only_b) and not unfinished[1 if only_a else 0]:
            other_reads = reads_b if only_a else reads_a
            if all(seen.label in routine and not other_reads[seen.label] for seen in extra):
                for seen in extra:
                    self.harmless[site_key(seen.site)] = _AT_OTHER_STEPS
            else:
                first = min(extra, key=_position)
                differing.append((first, None) if only_a else (None, first))
        return sorted(differing, key=lambda pair: _position(pair[0] or pair[1]))

    def _without_added(self, a: list[Seen], b: list[Seen]) -> tuple[list[Seen], list[Seen]]:
        """Drop the extra reads of an edited line that reads all that it did before, and more."""
        if not (a and b) or len(a) == len(b):
            return a, b
        fewer, more = sorted((a, b), key=len)
        place = site_key(a[0].site)
        if place[1:] not in self._alignment.edited or _without(fewer, more):
            return a, b
        self.harmless[place] = ONE_SIDED
        return fewer, fewer

    def _in_any_order(self, a: list[Seen], b: list[Seen], cuts: Flags) -> Iterator[Mismatch]:
        spare_a, spare_b = _by_label(_without(a, b)), _by_label(_without(b, a))
        unmatched = {id(seen) for group in spare_a.values() for seen in group}
        for seen in a:
            if id(seen) not in unmatched:
                self._match(seen, seen)
        # A cut catches each run with other tasks done. So a late outcome tells something only if
        # its label names one task or one optimizer.
        early = _earlier_halves(a) | _earlier_halves(b)
        early |= {id(seen) for seen in a + b if seen.outcome.task or seen.outcome.nth_step}
        for label in spare_a | spare_b:
            for one, other in zip_longest(spare_a[label], spare_b[label]):
                if any(cuts) and not (one and other and {id(one), id(other)} <= early):
                    self.uncompared += 1
                else:
                    yield Mismatch(one, other, (one and one.process, other and other.process))

    def _match(self, a: Seen, b: Seen) -> bool:
        if a.outcome.digest != b.outcome.digest:
            return False
        self.matched += 1
        self.steps[a.process] += a.outcome.optimizer is not None
        return True


def is_cut(trace: Trace, process: Process | None) -> bool:
    """Tell whether a process's recording ended before its work did."""
    if process and process.damage:
        return True
    return process.end.cut if process and process.end else trace.cut


def _position(seen: Seen | None) -> tuple[int, int]:
    return (seen.outcome.at, seen.outcome.reads) if seen else (0, 0)


def _digests(sequence: list[Seen]) -> list[int]:
    return sorted(seen.outcome.digest for seen in sequence)


def _with_partners(
    a: Iterable[Seen], b: Iterable[Seen]
) -> Iterator[tuple[Interval, Interval, Seen | None, bool]]:
    """Yield both runs' intervals, the partner of the first's step, and if the second's has one.

    Steps pair by optimizer and count. While both runs take them in one order, none has to be kept.
    """
    end: Interval = [], None
    pairs = zip_longest(_intervals(a), _intervals(b), fillvalue=end)
    for one, other in pairs:
        if one[1] and other[1] and one[1].label != other[1].label:
            rest = [(one, other), *pairs]
            break
        yield one, other, other[1] if one[1] else None, bool(one[1]) or not other[1]
    else:
        return
    steps_a, steps_b = (
        _by_occurrence([step for _, step in side if step]) for side in zip(*rest, strict=True)
    )
    keys_a, keys_b = iter(steps_a), iter(steps_b)
    for one, other in rest:
        partner = steps_b.get(next(keys_a)) if one[1] else None
        yield one, other, partner, other[1] is None or next(keys_b) in steps_a


def _intervals(sequence: Iterable[Seen]) -> Iterator[Interval]:
    """Yield each step with the values read before it, and then those read after the last."""
    reads: list[Seen] = []
    for seen in sequence:
        if seen.outcome.optimizer is None:
            reads.append(seen)
        else:
            yield reads, seen
            reads = []
    yield reads, None


def _by_label(sequence: list[Seen]) -> dict[object, list[Seen]]:
    groups = defaultdict(list)
    for seen in sequence:
        groups[seen.label].append(seen)
    return groups


def _by_occurrence(sequence: list[Seen]) -> dict[object, Seen]:
    counts: Counter[object] = Counter()
    numbered: dict[object, Seen] = {}
    for seen in sequence:
        counts[seen.label] += 1
        numbered[seen.label, counts[seen.label]] = seen
    return numbered


def _without(sequence: list[Seen], other: list[Seen]) -> list[Seen]:
    """Return what is left when each of `other` cancels one outcome of the same label and value."""
    stock = Counter((seen.label, seen.outcome.digest) for seen in other)
    left = []
    for seen in sequence:
        stock[seen.label, seen.outcome.digest] -= 1
        if stock[seen.label, seen.outcome.digest] < 0:
            left.append(seen)
    return left


def _earlier_halves(sequence: list[Seen]) -> set[int]:
    by_process = defaultdict(list)
    for seen in sequence:
        by_process[seen.process].append(id(seen))
    return {found for ids in by_process.values() for found in ids[: (len(ids) + 1) // 2]}
