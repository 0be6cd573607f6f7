"""Follows differing values from statement to statement, to where equal ones became different.

A difference that reaches no outcome, such as rows that are sorted afterwards, is not reported.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from samebits.compare.contrast import Contrast, describe
from samebits.compare.difference import Difference
from samebits.compare.lines import Pair, PairedExecution, Stream, executions_of
from samebits.registry import FRAMEWORKS
from samebits.trace.events import BRANCH, OUTSIDE, RETURN, RETURNED, LineRun, Traits, Value
from samebits.trace.reader import Trace

_MOST_INNER = 200  # differing executions that are looked at inside another
_MOST_MAKERS = 8
# They only pass on what something else in their statement has made.
_ONLY_COPY = {("pandas", name) for name in ("DataFrame", "Series", "__init__", "__new__")}
_ONLY_COPY |= {("numpy", name) for name in ("array", "asarray", "fromiter", "frombuffer")}


@dataclass(frozen=True)
class LineOrigin:
    """An execution at which a difference begins."""

    at: PairedExecution
    value: Pair | None  # that differs, unless the statement only hands it on
    inputs_equal: bool = True  # else it is the first to be given a value that differs
    is_linked: bool = True  # the values were followed all the way from here to the outcome
    makers: tuple[PairedExecution, ...] = ()  # of its arguments, other than tables
    unread: tuple[tuple[str, tuple[PairedExecution, ...]], ...] = ()  # opaque ones, by name

    @cached_property
    def contrast(self) -> Contrast | None:
        """How the value differs, if both runs kept a copy."""
        if not (self.value and self.value.b and self.at.twin):
            return None
        a = self.at.process.snapshot(self.value.a.digest)
        b = self.at.twin.snapshot(self.value.b.digest)
        return describe(a, b) if a and b else None

    @property
    def packages(self) -> list[str]:
        """The libraries that the statement calls, other than frameworks."""
        named = dict.fromkeys(c.package for c in self.at.calls if c[:2] not in _ONLY_COPY)
        return [package for package in named if package != OUTSIDE and package not in FRAMEWORKS]

    @property
    def is_library_call(self) -> bool:
        """Whether a library is all that can have made the difference."""
        return self.inputs_equal and bool(self.packages) and not self.at.outside

    @property
    def is_sure(self) -> bool:
        """Whether nothing was left out that could move it to another line."""
        is_sampled = any(value.traits & Traits.SAMPLED for value in self.at.run.given)
        return self.inputs_equal and self.is_linked and self.at.run.is_whole and not is_sampled

    def may_explain(self, difference: Difference) -> bool:
        """Tell whether an output that differs in other runs was put out after this execution."""
        if difference.output is None:
            return False
        (written, piece), process = difference.output.either, self.at.process
        earlier = (run for run in process.all(LineRun) if run.ended < self.at.run.began)
        executions = (PairedExecution(process, run, []) for run in earlier)
        times = sum(each.covers(written.site.file, written.site.line) for each in executions)
        nth = written.pieces.index(piece) if piece and written.output.form == "stream" else 0
        return nth >= times


Preference = Callable[[LineOrigin], bool]


def line_origin(
    a: Trace, b: Trace, difference: Difference, prefer: Preference
) -> LineOrigin | None:
    """Find where the difference of two zoomed runs begins. Of several, take a preferred one."""
    return _Flow(executions_of(a, b), prefer).origin_of(difference)


class _Flow:
    """Goes through the first run in order, and gives each differing value its origin."""

    def __init__(self, executions: list[PairedExecution], prefer: Preference) -> None:
        self._prefer = prefer
        self._executions = sorted(executions, key=lambda each: each.run.ended)
        self._by_beginning = {each.run.began: each for each in executions}
        self._of_inputs: dict[PairedExecution, list[LineOrigin]] = {}
        self._of_results: dict[PairedExecution, LineOrigin] = {}
        self._of_values: dict[object, LineOrigin] = {}
        self._of_opaque: dict[object, LineOrigin] = {}  # that were handed something differing
        self._of_branches: dict[Stream, LineOrigin] = {}
        self._first: LineOrigin | None = None
        self._makers: dict[object, tuple[PairedExecution, ...]] = {}
        self._shared: list[
            tuple[PairedExecution, LineOrigin]
        ] = []  # whose results outlive their frame
        self._skipped: dict[object, set[str]] = defaultdict(set)  # what each name is made from
        moments = [(each.run.began, False, each) for each in executions]
        moments += [(each.run.ended, True, each) for each in executions]
        for _, is_end, execution in sorted(moments, key=lambda moment: moment[:2]):
            if execution.run.is_skipped:
                for value in execution.run.made:
                    given = (each.name for each in execution.run.given)
                    self._skipped[execution.process.name, value.name].update(given)
            else:
                (self._end if is_end else self._begin)(execution)

    def origin_of(self, difference: Difference) -> LineOrigin | None:
        """Return the origin of what differs at an outcome or at a tensor's line."""
        site, written = difference.spot.site, difference.output and difference.output.either[0]
        if site.op == RETURN or (written and written.output.form == "variable"):
            name = written.name if written else RETURNED
            made = (e for e in reversed(self._executions) if _changes(e, name))
            return next(filter(None, map(self._of_results.get, made)), None) or self._guess()
        there = [each for each in self._executions if each.covers(site.file, site.line)]
        if written and there and written.output.form != "stream":  # later lines fill the file
            later = (e for e in self._executions if e.run.began > there[0].run.began)
            there += [each for each in later if any(map(_is_opaque, each.run.given))]
        if found := next(filter(None, map(self._of_results.get, there)), None):
            return found
        if not there or difference.kind == "paths" or any(e.run.is_skipped for e in there):
            return self._of_branches.get(difference.spot.process.name) or self._guess()
        itself = self._own(there[0], None)
        return itself if itself.is_library_call else self._guess() or itself

    def _begin(self, execution: PairedExecution) -> None:
        traced = (self._trace(execution, pair) for pair in execution.given)
        found = [origin for origin in traced if origin]
        keys = [_identity(execution, value) for value in execution.run.given if _is_opaque(value)]
        keys += [called.package for called in execution.calls]
        found += [self._of_opaque[key] for key in keys if key in self._of_opaque]
        if execution.made and not execution.twin and not found:
            found += filter(None, [self._of_branches.get(execution.stream) or self._guess()])
        if found:
            self._of_inputs[execution] = found

    def _trace(self, execution: PairedExecution, pair: Pair) -> LineOrigin | None:
        """Find the origin of a differing input."""
        value = pair.a
        holders = [(execution.process.name, holder) for holder in reversed(value.holders)]
        keys = (value.name, value.digest), value.digest, _identity(execution, value), *holders
        known = next((self._of_values[key] for key in keys if key in self._of_values), None)
        if known or value.traits & Traits.GENERATOR:  # which differs at first if it has no seed
            return known
        if value.traits & Traits.FILE and _identity(execution, value) in self._of_opaque:
            return self._of_opaque[_identity(execution, value)]
        if found := self._through_skipped(execution, value):
            return found
        caller = self._by_beginning.get(execution.run.outer)
        if caller and value.traits & Traits.PARAMETER:
            if caller in self._of_inputs:
                return self._best(self._of_inputs[caller])
            if (inner := self._best(self._inside(caller))) or caller.calls:
                return inner or self._own(caller, pair)
        branch = self._of_branches.get(execution.stream)
        return branch or self._guess() or LineOrigin(execution, pair, inputs_equal=False)

    def _end(self, execution: PairedExecution) -> None:
        found = self._of_inputs.get(execution, []) + self._inside(execution)
        if not found and execution.made and execution.twin:
            first, run = self._first, execution.run
            is_inside = first and not run.is_whole and first.at.run.began > run.began
            own = self._own(execution, min(execution.made, key=_plainness))
            found = [first if first and is_inside else own]
        origin = self._best(found)
        self._note_opaque(execution, origin)
        self._note_makers(execution)
        if origin is None:
            return
        self._of_results[execution] = origin
        if origin.inputs_equal and origin.is_linked:
            self._first = self._best([origin, self._first or origin])
        for value, _ in execution.made:
            if value.name == BRANCH:
                self._of_branches[execution.stream] = origin
                continue
            holders = [(execution.process.name, n) for n in (*value.holders, _variable_of(value))]
            keys = (value.name, value.digest), value.digest, _identity(execution, value), *holders
            self._of_values |= dict.fromkeys(keys, origin)
        if any(value.traits & Traits.SHARED for value, _ in execution.made):
            self._shared.append((execution, origin))

    def _inside(self, execution: PairedExecution) -> list[LineOrigin]:
        """List the origins of what came back from the user's functions that it ran or awaited."""
        if not self._shared:
            return []
        start = bisect_left(self._shared, execution.run.began, key=lambda each: each[0].run.ended)
        during = self._shared[start : start + _MOST_INNER]
        own = [origin for inner, origin in during if inner.run.outer == execution.run.began]
        if own or not (execution.made or execution.calls):
            return own
        if execution.stream is None:  # other tasks run meanwhile
            return [origin for inner, origin in during if self._is_within(inner, execution)]
        if not during and (execution.outside or any(map(_is_opaque, execution.run.given))):
            during = [
                each for each in self._shared[:_MOST_INNER] if each[0].stream != execution.stream
            ]
        return [origin for _, origin in during]

    def _is_within(self, inner: PairedExecution | None, execution: PairedExecution) -> bool:
        while inner and inner is not execution:
            inner = self._by_beginning.get(inner.run.outer)
        return inner is not None

    def _note_opaque(self, execution: PairedExecution, origin: LineOrigin | None) -> None:
        """What cannot be read is taken to differ once a statement with differing inputs used it."""
        keys: list[object] = [_identity(execution, v) for v in execution.run.made if _is_opaque(v)]
        if origin is None or origin.at is execution:
            for key in set(keys) - {_identity(execution, v) for v in execution.run.given}:
                self._of_opaque.pop(key, None)  # a new object at an old address
            return
        keys += [_identity(execution, value) for value in execution.run.given if _is_opaque(value)]
        keys += [called.package for called in execution.calls if "seed" in called.name]
        self._of_opaque |= dict.fromkeys(keys, origin)

    def _note_makers(self, execution: PairedExecution) -> None:
        used = [value for value in execution.run.given if _is_opaque(value) and execution.calls]
        if changed := [v for v in (*execution.run.made, *used) if not v.traits & Traits.TABLE]:
            makers = (execution, *self._makers_of(execution))[:_MOST_MAKERS]
            self._makers |= {_identity(execution, value): makers for value in changed}

    def _makers_of(self, execution: PairedExecution) -> Iterator[PairedExecution]:
        given = (value for value in execution.run.given if not value.traits & Traits.TABLE)
        makers = (each for v in given for each in self._makers.get(_identity(execution, v), ()))
        return iter({maker.site: maker for maker in makers}.values())

    def _own(self, execution: PairedExecution, value: Pair | None) -> LineOrigin:
        """Return an execution as an origin itself."""
        iterators = (v for v in execution.run.given if v.traits & Traits.ITERATOR)
        # A checked function may use up one that was made before its calls.
        is_used_up = any(
            _identity(execution, v) not in self._makers and not v.traits & Traits.PARAMETER
            for v in iterators
        )
        inputs_equal = not (is_used_up or (execution.given and value in execution.made))
        opaque = ((v.name, _identity(execution, v)) for v in execution.run.given if _is_opaque(v))
        unread = tuple((name, self._makers[key]) for name, key in opaque if key in self._makers)
        makers = tuple(self._makers_of(execution))
        return LineOrigin(execution, value, inputs_equal, makers=makers, unread=unread)

    def _through_skipped(self, execution: PairedExecution, value: Value) -> LineOrigin | None:
        """Follow a value back by its name, through statements that are no longer looked at."""
        process, names = execution.process.name, [_variable_of(value)]
        for name in names:
            names += sorted(self._skipped.get((process, name), set()).difference(names))
        found = (self._of_values.get((process, name)) for name in names[1:])
        return self._best(filter(None, found))

    def _guess(self) -> LineOrigin | None:
        """Return the likeliest origin so far, for a value whose making was not seen."""
        return self._first and replace(self._first, is_linked=False)

    def _best(self, origins: Iterable[LineOrigin]) -> LineOrigin | None:
        def rank(origin: LineOrigin) -> tuple[bool, bool, bool, int]:
            doubts = not origin.inputs_equal, not origin.is_linked, not self._prefer(origin)
            return *doubts, origin.at.run.ended

        return min(origins, key=rank, default=None)


def _identity(execution: PairedExecution, value: Value) -> object:
    return execution.process.name, value.identity


def _is_opaque(value: Value) -> bool:
    return bool(value.traits & Traits.OPAQUE)


def _changes(execution: PairedExecution, variable: str) -> bool:
    return any(_variable_of(value) == variable for value, _ in execution.made)


def _variable_of(value: Value) -> str:
    return value.name.partition(".")[0].partition("[")[0]


def _plainness(pair: Pair) -> tuple[bool, bool]:
    """Rank the results of one statement by how much they tell the user."""
    is_implied = pair.a.name == BRANCH or pair.a.traits & (Traits.GENERATOR | Traits.FILE)
    return bool(is_implied), not pair.a.traits & Traits.TABLE
