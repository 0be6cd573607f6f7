"""Pairs what two runs printed and wrote, and finds the first line, key or array that differs."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from itertools import chain, zip_longest
from typing import NamedTuple

from samebits.compare.alignment import Alignment, SiteKey, site_key
from samebits.compare.outcomes import is_cut
from samebits.compare.written import (
    Written,
    comparable_outputs,
    grouped,
    is_of_a_function,
    is_ordered,
    is_result,
    is_sure,
    is_variable,
    matches,
)
from samebits.trace.events import PRINTED, RETURN, Piece
from samebits.trace.process import Process
from samebits.trace.reader import Trace

_RANKS = {"stream": 0, "lines": 1, "keys": 1, "variable": 2}

_NO_RESULT = "different at the end, but taken for bookkeeping or for values on the way"
_BESIDE_A_RESULT = "different in each call, although the function returns the same"
_ONLY_BOOKKEEPING = "different only in bookkeeping, such as times and names"
_BY_ONE_VERSION = "written by one version of the source only, and not compared"
_ON_A_TIMER = "written when a clock says so, and not compared"
_AT_OTHER_STEPS = "written at other steps in each run, and not compared there"
_IN_ANOTHER_ORDER = "written in another order in each run"
_BY_ONE_RUN = "written by one run only"
_NEAR_THE_CUT = "printed by threads or workers that were cut short, and not compared"
_STILL_OPEN = "still open where the runs were cut, and not compared"
_OTHER_NAME = "given another name in each run"
_OPAQUE = "warning: different, perhaps only in bookkeeping, in a format that samebits cannot read"


class OutputMismatch(NamedTuple):
    """Two pieces that differ. A run that lacks the piece, or the whole output, has None."""

    a: Written | None
    b: Written | None
    pieces: tuple[Piece | None, Piece | None]

    @property
    def either(self) -> tuple[Written, Piece | None]:
        """The output and the piece of the first run that has them."""
        has_first = self.a and (self.pieces[0] or not self.pieces[1])
        written, piece = (self.a, self.pieces[0]) if has_first else (self.b, self.pieces[1])
        assert written is not None
        return written, piece

    @property
    def step(self) -> int:
        """The number of steps that were finished before it."""
        written, piece = self.either
        return piece.key if piece and written.output.form == "stream" else written.output.steps

    @property
    def earliness(self) -> tuple[int, int, int]:
        """A key that puts the printed lines of a step in order, then files, and then variables."""
        written, piece = self.either
        position = written.order[written.pieces.index(piece)] if piece else 0
        return self.step, _RANKS[written.output.form], position


Pairs = Iterator[tuple[Piece | None, Piece | None]]


class OutputMatcher:
    """Compares the outputs of two runs, but for those whose names match `ignored`."""

    def __init__(self, a: Trace, b: Trace, alignment: Alignment, ignored: Collection[str]) -> None:
        self.harmless: dict[tuple[str, SiteKey], str] = {}  # by name and site
        self._traces, self._alignment = (a, b), alignment
        everything = comparable_outputs(a, b, alignment)
        self._sides = [[w for w in side if not matches(w, ignored)] for side in everything]
        left_out = [
            sorted(
                p.content
                for w in side
                if matches(w, ignored) and not is_variable(w)
                for p in w.pieces
            )
            for side in everything
        ]
        # What is shown in an ignored output is, most likely, held in a variable too.
        self._ignores_a_difference = left_out[0] != left_out[1]
        names = [{_kind_of(w) for w in side if _RANKS[w.output.form] == 1} for side in everything]
        self._is_of_a_function = is_of_a_function(a)
        self._is_cut = _was_cut(a) or _was_cut(b)
        self._has_cache = names[0] != names[1] and not (self._is_cut or alignment.origins)

    @property
    def has_results(self) -> bool:
        """Whether both runs went to their end, and put out something that can be a result."""
        return not self._is_cut and all(any(map(is_result, side)) for side in self._sides)

    def mismatches(self) -> list[OutputMismatch]:
        """Return the first difference of each output that has one, the earliest first."""
        streams, files, variables = (
            [[w for w in side if _RANKS[w.output.form] == rank] for side in self._sides]
            for rank in range(3)
        )
        found = []
        for pairs, differences in (
            (_pair_streams(*streams), self._in_streams),
            (_pair_files(*files), self._in_files),
            (_pair_variables(*variables), self._in_variables),
        ):
            for one, other in pairs:
                first = next(differences(one, other), None)
                if first and not self._is_excused(mismatch := OutputMismatch(one, other, first)):
                    found.append(mismatch)
        return sorted(found, key=lambda mismatch: mismatch.earliness)

    def _is_excused(self, mismatch: OutputMismatch) -> bool:
        sides = [written for written in mismatch[:2] if isinstance(written, Written)]
        written, is_stream = sides[0], sides[0].output.form == "stream"
        is_edited = any(site_key(each.site)[1:] in self._alignment.edited for each in sides)
        if is_edited and (is_stream or len(sides) == 1):
            return self._excuse(written, _BY_ONE_VERSION)
        if is_stream and written.output.is_on_a_timer and not _fired_alike(sides):
            return self._excuse(written, _ON_A_TIMER)
        if is_stream and self._is_of_a_function and not all(mismatch.pieces):
            return self._excuse(written, _BY_ONE_RUN)  # only a first call loads and warns
        if is_stream and self._is_of_a_function and _has_returned(written.process):
            return self._excuse(written, _BESIDE_A_RESULT)
        if written.output.is_opaque and written.output.author != "user":
            return self._excuse(written, _OPAQUE)
        return False

    def _excuse(self, written: Written, why: str) -> bool:
        self.harmless.setdefault((written.name, site_key(written.site)), why)
        return True

    def _in_streams(self, a: Written | None, b: Written | None) -> Pairs:
        written = a or b
        assert written is not None
        ours, theirs = (side.pieces if side else [] for side in (a, b))
        if written.output.author != "user":
            return self._of_a_library(ours, theirs)
        if not is_ordered(written):
            return self._in_any_order(written, ours, theirs)
        return self._by_step(written, ours, theirs)

    def _of_a_library(self, a: list[Piece], b: list[Piece]) -> Pairs:
        """A library has more to say in one run than in another, so only like lines are compared."""
        ours, theirs = (grouped(side, lambda piece: (piece.key, piece.words)) for side in (a, b))
        for key in ours:
            if len(ours[key]) == len(theirs.get(key, ())):
                yield from zip(*_spare(ours[key], theirs[key]), strict=False)

    def _in_any_order(self, written: Written, a: list[Piece], b: list[Piece]) -> Pairs:
        # A loader's workers read ahead, and a thread may repeat a line for as long as it lives.
        may_have_more = written.output.is_optional or written.process.role == "loader"
        shared = {piece.content for piece in a} & {piece.content for piece in b}
        for one, other in zip_longest(*_spare(a, b)):
            if self._is_cut:
                self._excuse(written, _NEAR_THE_CUT)
            elif not (one and other) and (may_have_more or (one or other).content in shared):
                self._excuse(written, _BY_ONE_RUN)
            else:
                yield one, other

    def _by_step(self, written: Written, a: list[Piece], b: list[Piece]) -> Pairs:
        ours, theirs = (grouped(side, lambda piece: piece.key) for side in (a, b))
        # The parameters vouch for what is logged during training.
        is_routine = any(0 < piece.key < len(written.process.steps) for piece in a + b)
        ends = [_end_of(trace, written) for trace in self._traces]
        for step in sorted({piece.key for piece in a + b}):
            ones, others = ours.get(step, []), theirs.get(step, [])
            for one, other in zip_longest(ones, others):
                if one and other and self._are_equal(written, one, other):
                    continue
                if not (one and other) and step >= ends[1 if one else 0]:
                    break
                if is_routine and _words(ones) == _words(others):
                    self._excuse(written, _IN_ANOTHER_ORDER)
                elif is_routine and not (ones and others):
                    self._excuse(written, _AT_OTHER_STEPS)
                elif not (one and other) and (written.output.is_optional or self._has_cache):
                    self._excuse(written, _BY_ONE_RUN)
                else:
                    yield one, other

    def _in_files(self, a: Written | None, b: Written | None) -> Pairs:
        if a is None or b is None:
            written, others = (a, self._sides[1]) if a else (b, self._sides[0])
            assert written is not None
            # A line that writes nothing in the other run has most likely filled a cache.
            is_one_more = any(site_key(other.site) == site_key(written.site) for other in others)
            if (
                (is_one_more or self._alignment.origins)
                and not self._is_cut
                and is_sure(written)
                and not written.output.is_optional
            ):
                yield None, None
            elif not self._is_cut and written.output.author == "user":
                self._excuse(written, _BY_ONE_RUN)
            return
        one, other = a.output, b.output
        if os.path.basename(a.name) != os.path.basename(b.name):
            self._excuse(a, _OTHER_NAME)
        is_growing = one.is_growing or other.is_growing
        if is_growing:
            if one.form == other.form == "lines":  # the last may be torn
                yield from self._unequal(a, zip(a.pieces[:-1], b.pieces[:-1], strict=False))
            else:
                self._excuse(a, _STILL_OPEN)
        elif self._is_cut and (one.steps, one.reads) != (other.steps, other.reads):
            return
        elif one.steps != other.steps and not is_sure(a):
            self._excuse(a, _AT_OTHER_STEPS)
        else:
            yield from self._unequal(a, _lined_up(a, b))

    def _in_variables(self, a: Written | None, b: Written | None) -> Pairs:
        """Arrays pair by key. Under one key they pair by value, since a list fills in any order."""
        assert a is not None and b is not None
        shared = {piece.key for piece in a.pieces} & {piece.key for piece in b.pieces}
        one, other = (
            grouped([p for p in side.pieces if p.content], lambda p: p.key in shared and p.key)
            for side in (a, b)
        )
        spare = (_spare(one.get(key, []), other.get(key, [])) for key in one | other)
        ours, theirs = next(filter(any, spare), ([], []))
        if (ours or theirs) and not (a.output.is_optional and self._ignores_a_difference):
            yield next(iter(ours), None), next(iter(theirs), None)
        elif sorted(p.exact for p in a.pieces) != sorted(p.exact for p in b.pieces):
            self._excuse(a, _NO_RESULT)

    def _unequal(self, written: Written, pairs: Pairs) -> Pairs:
        return ((x, y) for x, y in pairs if not (x and y and self._are_equal(written, x, y)))

    def _are_equal(self, written: Written, a: Piece, b: Piece) -> bool:
        if a.exact != b.exact and a.content == b.content:
            self._excuse(written, _ONLY_BOOKKEEPING)
        return a.exact == b.exact or a.content == b.content


def _has_returned(process: Process) -> bool:
    return any(site.op == RETURN for site in process.sites)


def _pair_streams(
    a: list[Written], b: list[Written]
) -> Iterator[tuple[Written | None, Written | None]]:
    """Pair what one line printed, in all the processes that are launched in one way."""

    def key(written: Written) -> Hashable:
        process, output = written.process, written.output
        launch = re.sub(r"\d+", "", process.name) if is_ordered(written) else None
        return output.name == PRINTED, site_key(written.site), output.author, process.rank, launch

    def joined(group: list[Written]) -> Written:
        pieces, order = [p for w in group for p in w.pieces], [n for w in group for n in w.order]
        return group[0]._replace(pieces=pieces, order=order)

    ours, theirs = ({k: joined(g) for k, g in grouped(side, key).items()} for side in (a, b))
    return ((ours.get(each), theirs.get(each)) for each in ours | theirs)


def _pair_files(
    a: list[Written], b: list[Written]
) -> Iterator[tuple[Written | None, Written | None]]:
    """Pair files by their paths, and where those differ, by their names and by who wrote them."""
    keys: list[Callable[[Written], Hashable]] = [
        lambda w: w.name,
        lambda w: (_kind_of(w), *w.name.split(os.sep)[-2:]),
        lambda w: (_kind_of(w), os.path.basename(w.name)),
        lambda w: (_kind_of(w), w.output.steps) if w.output.process else id(w),
        lambda w: _kind_of(w) if w.output.process and is_sure(w) else id(w),
        lambda w: os.path.basename(w.name),
    ]
    for key in keys:
        waiting, unpaired = grouped(b, key), []
        for one in a:
            if others := waiting.get(key(one)):
                yield one, others.pop(0)
            else:
                unpaired.append(one)
        a, b = unpaired, [other for others in waiting.values() for other in others]
    yield from ((one, None) for one in a)
    yield from ((None, other) for other in b)


def _pair_variables(
    a: list[Written], b: list[Written]
) -> Iterator[tuple[Written | None, Written | None]]:
    ours, theirs = (grouped(side, lambda w: (w.process.name, w.name)) for side in (a, b))
    pairs = (zip(ours[key], theirs[key], strict=False) for key in ours if key in theirs)
    return chain.from_iterable(pairs)


def _lined_up(a: Written, b: Written) -> Pairs:
    if a.output.form == b.output.form == "lines":
        return zip_longest(_own_lines(a, b), _own_lines(b, a))
    is_appended = a.output.is_appended or b.output.is_appended  # after an earlier run's rows
    ours, theirs = (grouped(side.pieces, lambda piece: piece.key) for side in (a, b))
    keys = (key for key in ours | theirs if not is_appended or (key in ours and key in theirs))
    return (pair for key in keys for pair in zip_longest(ours.get(key, ()), theirs.get(key, ())))


def _fired_alike(sides: list[Written]) -> bool:
    """Whether a line came at the very same steps in both runs, so that its timer did not matter."""
    steps = [[piece.key for piece in side.pieces] for side in sides]
    return len(sides) == 2 and steps[0] == steps[1] and all(steps[0])


def _own_lines(written: Written, other: Written) -> list[Piece]:
    """Leave out what a file holds only because another run did, or did not, write to it first."""
    ours, theirs = written.pieces, other.pieces
    if other.output.is_appended and not written.output.is_appended:
        return ours[1:] if len(ours) == len(theirs) + 1 else ours  # a header
    fewer, more = sorted((ours, theirs), key=len)
    added = len(more) - len(fewer)
    is_continued = all(x.exact == y.exact for x, y in zip(fewer, more, strict=False))
    # Of another program, it is not known where it began to write.
    return ours[-added:] if written.output.author == "unknown" and added and is_continued else ours


def _kind_of(written: Written) -> Hashable:
    return written.process.rank, site_key(written.site), os.path.splitext(written.name)[1][:8]


def _was_cut(trace: Trace) -> bool:
    return trace.cut or any(is_cut(trace, process) for process in trace.processes if process.end)


def _end_of(trace: Trace, written: Written) -> float:
    """Return the step from which a run may lack lines, because it was cut."""
    if not _was_cut(trace):
        return float("inf")
    twins = (p for p in trace.processes if p.name == written.process.name)
    return min((len(process.steps) for process in twins), default=0)


def _words(pieces: list[Piece]) -> list[int]:
    return sorted(piece.words for piece in pieces)


def _spare(a: list[Piece], b: list[Piece]) -> tuple[list[Piece], list[Piece]]:
    """Return what is left of each side when equal pieces cancel."""

    def without(pieces: list[Piece], others: list[Piece]) -> Iterator[Piece]:
        stock = Counter(piece.content for piece in others)
        for piece in pieces:
            stock[piece.content] -= 1
            if stock[piece.content] < 0:
                yield piece

    return list(without(a, b)), list(without(b, a))
