"""Pairs what two runs printed and wrote, and finds the first line, key or array that differs."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain, zip_longest
from typing import NamedTuple, TypeVar

from samebits.compare.alignment import Alignment, SiteKey, site_key
from samebits.compare.outcomes import is_cut
from samebits.trace.events import PRINTED, RETURN, SAVE, Output, Piece, Site
from samebits.trace.process import Process
from samebits.trace.reader import Trace

T = TypeVar("T")

FIRST_FORMAT = 3  # of traces that hold outputs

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


class Written(NamedTuple):
    """One run's output, with its pieces."""

    output: Output
    name: str  # relative to the folder in which the run began
    site: Site
    process: Process  # that wrote it, or else the run's first
    pieces: list[Piece]
    order: list[int]  # of the pieces, among all that the run printed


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
        if not _is_ordered(written):
            return self._in_any_order(written, ours, theirs)
        return self._by_step(written, ours, theirs)

    def _of_a_library(self, a: list[Piece], b: list[Piece]) -> Pairs:
        """A library has more to say in one run than in another, so only like lines are compared."""
        ours, theirs = (_grouped(side, lambda piece: (piece.key, piece.words)) for side in (a, b))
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
        ours, theirs = (_grouped(side, lambda piece: piece.key) for side in (a, b))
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
                and _is_sure(written)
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
        elif one.steps != other.steps and not _is_sure(a):
            self._excuse(a, _AT_OTHER_STEPS)
        else:
            yield from self._unequal(a, _lined_up(a, b))

    def _in_variables(self, a: Written | None, b: Written | None) -> Pairs:
        """Arrays pair by key. Under one key they pair by value, since a list fills in any order."""
        assert a is not None and b is not None
        shared = {piece.key for piece in a.pieces} & {piece.key for piece in b.pieces}
        one, other = (
            _grouped([p for p in side.pieces if p.content], lambda p: p.key in shared and p.key)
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


def outputs_of(trace: Trace) -> list[Written]:
    """List a run's outputs, in the order in which its processes began."""
    found = []
    for file in trace.outputs:
        processes = {p.start.name: p for p in trace.processes if p.node == file.node}
        pieces = _grouped(list(enumerate(file.all(Piece))), lambda each: each[1].output)
        for number, output in enumerate(file.all(Output)):
            if process := processes.get(output.process or next(iter(processes), "")):
                own = pieces.get(number, [])
                name = output.name.removeprefix(trace.manifest.folder + os.sep)
                place = file.sites[output.site], process
                found.append(
                    Written(output, name, *place, [p for _, p in own], [n for n, _ in own])
                )
    births = {process: n for n, process in enumerate(trace.processes)}
    return sorted(found, key=lambda written: births[written.process])


def comparable_outputs(a: Trace, b: Trace, alignment: Alignment) -> list[list[Written]]:
    """List the outputs of each run that the other ought to have too."""
    if min(a.format, b.format) < FIRST_FORMAT or (alignment.origins and not alignment.has_outputs):
        return [[], []]
    if not alignment.origins:
        return [outputs_of(a), outputs_of(b)]
    first, sides = alignment.resumed_at or 0, list[list[Written]]([[], []])
    ours, theirs = (_of_the_training(trace, alignment) for trace in (a, b))
    for pair in ((ours[key], theirs[key]) for key in ours if key in theirs):
        last = max(written.output.steps for written in pair)
        for side, written in zip(sides, pair, strict=True):
            if written.output.form == "stream":
                later = [n for n, piece in enumerate(written.pieces) if piece.key > first]
                pieces, order = (
                    [written.pieces[n] for n in later],
                    [written.order[n] for n in later],
                )
                side.append(written._replace(pieces=pieces, order=order))
            elif last > first:  # it counts as it is at the end, whenever either run wrote it
                side.append(written._replace(output=written.output._replace(steps=last, reads=0)))
    # What the whole run alone puts out later is lost, unless another script does the resuming.
    files = {site.file for process in b.processes for site in process.sites}
    places = {key[1:] for key in theirs}
    sides[0] += [
        written
        for key, written in ours.items()
        if key[1:] not in places and written.site.file in files and _began(written) > first + 1
    ]
    return sides


def _began(written: Written) -> int:
    is_stream = written.output.form == "stream" and written.pieces
    return written.pieces[0].key if is_stream else written.output.steps


def _of_the_training(trace: Trace, alignment: Alignment) -> dict[tuple[Hashable, ...], Written]:
    """Return what the user's lines put out around a resume, with the steps of a whole run.

    A file that is added to has the killed run's lines, so it is left out. A checkpoint often holds
    the arguments and its tensors are outcomes, so it counts only by the step at which it was saved.
    """
    saving = {site[2:4] for p in trace.processes for site in p.sites if site.op == SAVE}
    found: dict[tuple[Hashable, ...], Written] = {}
    for written in outputs_of(trace):
        output, origin = written.output, alignment.origin_of(written.process)
        is_steady = _is_sure(written) and _is_ordered(written) and not output.is_appended
        if not is_steady or is_variable(written) or written.process not in alignment.shared:
            continue
        output, pieces = output._replace(steps=output.steps + origin), written.pieces
        if output.form == "stream":
            pieces = [piece._replace(key=piece.key + origin) for piece in pieces]
        elif written.site[2:4] in saving:
            step, output = output.steps, output._replace(form="keys")
            pieces = [Piece(0, 0, step + 1, step + 1, 0, "its last save", f"after step {step}")]
        key = written.name, site_key(written.site), written.process.rank
        found[key] = written._replace(output=output, pieces=pieces)
    return found


def is_of_a_function(trace: Trace) -> bool:
    """Tell whether a run was one call of a checked function."""
    return not trace.manifest.command


def _has_returned(process: Process) -> bool:
    return any(site.op == RETURN for site in process.sites)


def is_variable(written: Written) -> bool:
    """Tell whether an output is something that the script held at its end."""
    return written.output.form == "variable"


def is_result(written: Written) -> bool:
    """Tell whether an output is the program's own, and holds more than bookkeeping."""
    return written.output.author != "library" and any(piece.content for piece in written.pieces)


def matches(written: Written, globs: Collection[str]) -> bool:
    """Tell whether any glob names an output, the end of its path, or a folder around it."""
    if written.name == PRINTED:
        return PRINTED in globs
    shapes = "{}", "*/{}", "{}/*", "*/{}/*"
    return any(
        fnmatchcase(name, shape.format(os.path.normpath(glob)))
        for glob in globs
        for shape in shapes
        for name in (written.name, *[written.output.name] * os.path.isabs(glob))
    )


def _pair_streams(
    a: list[Written], b: list[Written]
) -> Iterator[tuple[Written | None, Written | None]]:
    """Pair what one line printed, in all the processes that are launched in one way."""

    def key(written: Written) -> Hashable:
        process, output = written.process, written.output
        launch = re.sub(r"\d+", "", process.name) if _is_ordered(written) else None
        return output.name == PRINTED, site_key(written.site), output.author, process.rank, launch

    def joined(group: list[Written]) -> Written:
        pieces, order = [p for w in group for p in w.pieces], [n for w in group for n in w.order]
        return group[0]._replace(pieces=pieces, order=order)

    ours, theirs = ({k: joined(g) for k, g in _grouped(side, key).items()} for side in (a, b))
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
        lambda w: _kind_of(w) if w.output.process and _is_sure(w) else id(w),
        lambda w: os.path.basename(w.name),
    ]
    for key in keys:
        waiting, unpaired = _grouped(b, key), []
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
    ours, theirs = (_grouped(side, lambda w: (w.process.name, w.name)) for side in (a, b))
    pairs = (zip(ours[key], theirs[key], strict=False) for key in ours if key in theirs)
    return chain.from_iterable(pairs)


def _lined_up(a: Written, b: Written) -> Pairs:
    if a.output.form == b.output.form == "lines":
        return zip_longest(_own_lines(a, b), _own_lines(b, a))
    is_appended = a.output.is_appended or b.output.is_appended  # after an earlier run's rows
    ours, theirs = (_grouped(side.pieces, lambda piece: piece.key) for side in (a, b))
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


def _is_ordered(written: Written) -> bool:
    return written.output.is_on_main_thread and written.process.role == "main"


def _is_sure(written: Written) -> bool:
    """Whether each run ought to write this file at the same point."""
    output = written.output
    return output.author == "user" and not output.is_on_a_timer and written.process.role != "loader"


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


def _grouped(items: Sequence[T], key: Callable[[T], Hashable]) -> dict[Hashable, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
