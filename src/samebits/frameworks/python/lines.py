"""The zoom on the user's lines: follows their statements with `sys.settrace`, and records each.

Every allowance is counted in sizes and not in seconds, so two runs look at the same executions.
"""

from __future__ import annotations

import os
import sys
import threading
from dataclasses import dataclass, field
from functools import cache, partial
from time import monotonic_ns
from types import CodeType, FrameType
from typing import Any

from samebits.frameworks.python import calls
from samebits.frameworks.python.execution import Execution, branch_to
from samebits.frameworks.python.snapshots import Snapshots
from samebits.frameworks.python.statements import Statement, statements_of
from samebits.probe import sites
from samebits.probe.outputs import Outputs
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.probe.sites import Where
from samebits.trace import frames
from samebits.trace.events import LINE, OUTSIDE, Called, LineRun, Value

# Nanoseconds of digesting.
_OF_A_RECORD = 100_000
_OF_A_STATEMENT = 200_000_000
_OF_A_VALUE = {False: 200_000_000, True: 4_000_000_000}  # by whether the zoom is a long one
_OF_A_PROCESS = 60_000_000_000
_LONGER = 100  # times as much that a long zoom allows a statement which calls a library
_ALWAYS = 2  # executions of each statement
# After so many in which nothing was looked at, even being called for them costs too much.
_IDLE_CALLS, _IDLE_LINES = 50_000, 3_000_000
_INLINE = {"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>", "<lambda>"}


@dataclass
class _Tally:
    """What has been spent on one statement."""

    executions: int = 0
    cost: int = 0
    calls: dict[Called, None] = field(default_factory=dict)


@dataclass
class _Function:
    """What is known of one piece of the user's code."""

    statements: dict[int, Statement]
    spent: set[int] = field(default_factory=set)  # lines that are looked at no more
    idle_calls: int = 0


class Lines:
    """The tracer of one process."""

    def __init__(self, session: Session, outputs: Outputs) -> None:
        self._session = session
        self.is_long = session.steering.lines == "long"
        self._statements_of = cache(statements_of)
        self._functions: dict[tuple[str, CodeType], _Function] = {}
        self._begin()
        patches = session.patches
        patches.after_fork(self._begin)
        outputs.before_open.append(self._before_open)
        patches.on_import("socket", lambda m: patches.wrap(m.socket, "connect", self._connect))
        patches.on_import(
            "numba.core.dispatcher", lambda m: patches.wrap(m.Dispatcher, "compile", _untraced)
        )
        patches.on_close(partial(sys.settrace, sys.gettrace()))
        patches.on_close(partial(threading.settrace, threading.gettrace()))
        threading.settrace(on_call := self._on_call())
        sys.settrace(on_call)

    def _begin(self) -> None:
        self.frames: dict[FrameType, _Frame] = {}
        self._innermost: dict[int, _Frame | None] = {}  # by thread
        self._tallies: dict[tuple[str, int, bool], _Tally] = {}
        self._cost = 0
        for function in self._functions.values():
            function.spent.clear()
        folder, recorder = self._session.recording.folder, self._session.recorder
        self._snapshots = Snapshots(os.path.join(folder or "", self._session.name + frames.VALUES))
        if recorder:
            recorder.closing_events.append(self._unfinished)

    def _on_call(self) -> Function:
        owners, user, others = sites.owners, sites.USER, (sites.LIBRARY, sites.FRAMEWORK)

        def on_call(frame: FrameType, event: str, _: object) -> Function | None:
            owner = owners[frame.f_code.co_filename][0]
            caller = self.frames.get(frame.f_back)  # type: ignore[arg-type]
            if caller and caller.is_paused:
                caller.resume()
            if owner is user:
                return self._enter(frame)
            if caller and caller.execution and owner in others:
                _note_entry(caller.execution, frame)
            return None

        return on_call

    def _enter(self, frame: FrameType) -> Function | None:
        code, recorder = frame.f_code, self._session.recorder
        if code.co_name in _INLINE or not (recorder and recorder.active):
            return None
        if (function := self._functions.get(key := (code.co_filename, code))) is None:
            function = self._functions[key] = _Function(self._statements_of(code.co_filename))
        outer = self._innermost.get(thread := threading.get_ident())
        if function.spent and outer and (execution := outer.running()):
            execution.is_whole = False
        function.idle_calls += 1
        if function.idle_calls > _IDLE_CALLS:
            return None
        self.frames[frame] = self._innermost[thread] = entered = _Frame(
            self, frame, function, outer
        )
        return entered.tracer()

    def leave(self, left: _Frame) -> None:
        """Forget a frame that has returned or yielded."""
        if self.frames.pop(left.frame, None):
            self._innermost[threading.get_ident()] = left.outer

    def start(self, at: _Frame, statement: Statement) -> Execution | None:
        """Begin to look at an execution, or record that its statement has had its allowance."""
        tally = self._tally(at, statement)
        is_library_call = any(called.package != OUTSIDE for called in tally.calls)
        allowance = _OF_A_STATEMENT * (_LONGER if self.is_long and is_library_call else 1)
        is_due = tally.executions < _ALWAYS or tally.cost < allowance
        keep = partial(self._snapshots.keep, id(tally))
        execution = Execution(statement, keep, _OF_A_VALUE[self.is_long])
        if is_due and self._cost < _OF_A_PROCESS:
            at.function.idle_calls = 0
            return execution
        at.function.spent.update(range(statement.line, statement.last_line + 1))
        self.record(at, execution, execution.skip(), is_skipped=True)
        return None

    def record(
        self, at: _Frame, execution: Execution, made: list[Value], is_skipped: bool = False
    ) -> None:
        """Write an execution into the trace."""
        if (recorder := self._session.recorder) and at.frame in self.frames:
            recorder.with_next(self._event(at, execution, made, is_skipped))
            recorder.flush_if_due()

    def fail(self, error: Exception) -> None:
        """Give up the zoom. An error must not reach the program from a trace function."""
        sys.settrace(None)
        self._session.fail(error)

    def _event(self, at: _Frame, run: Execution, made: list[Value], is_skipped: bool) -> LineRun:
        recorder, statement = self._session.recorder, run.statement
        assert recorder is not None
        tally = self._tally(at, statement)
        new_calls = [called for called in run.calls if called not in tally.calls]
        tally.calls |= run.calls
        tally.executions += 1
        tally.cost += run.cost + _OF_A_RECORD
        self._cost += run.cost + _OF_A_RECORD
        if (around := at.outer and at.outer.running()) and (is_skipped or not run.is_whole):
            around.is_whole = False
        where = Where(sites.owners[at.frame.f_code.co_filename][1], statement.line)
        return LineRun(
            recorder.site(LINE, "arrival", where, None, "data"),
            statement.last_line,
            run.began,
            monotonic_ns(),
            around.began if around else 0,
            list(run.given.values()),
            made,
            new_calls,
            run.is_whole,
            is_skipped,
        )

    def _tally(self, at: _Frame, statement: Statement) -> _Tally:
        is_main = threading.current_thread() is threading.main_thread()
        key = at.frame.f_code.co_filename, statement.line, is_main
        return self._tallies.setdefault(key, _Tally())

    def _unfinished(self) -> list[LineRun]:
        """Record the statements in the middle of which this thread's recording ends."""
        at, found = self._innermost.get(threading.get_ident()), []
        while at:
            found += [self._event(at, at.execution, [], False)] if at.execution else []
            at = at.outer
        return found

    def _running(self) -> Execution | None:
        innermost = self._innermost.get(threading.get_ident())
        return innermost.execution if innermost else None

    def _before_open(self, name: object, owner: str) -> None:
        # Libraries read /proc to size their pools.
        is_data = owner is sites.USER or not str(name).startswith(("/proc", "/sys"))
        if is_data and (execution := self._running()):
            execution.uses_file(name)

    def _connect(self, connect: Function, socket: Any, address: Any, /) -> Any:
        if type(address) is tuple and (execution := self._running()):
            execution.calls[Called(OUTSIDE, "the network")] = None
        return connect(socket, address)


class _Frame:
    """Follows one frame of the user's from statement to statement."""

    def __init__(self, lines: Lines, frame: FrameType, function: _Function, outer: _Frame | None):
        self.frame, self.function, self.outer = frame, function, outer
        self.execution: Execution | None = None
        self.is_paused = False
        self._lines = lines
        self._statement: Statement | None = None
        self._line = 0
        self._heads: dict[int, Execution] = {}  # of loops, as they were entered

    def running(self) -> Execution | None:
        """Return the innermost execution that is being looked at, here or in a caller."""
        at: _Frame | None = self
        while at and not at.execution:
            at = at.outer
        return at.execution if at else None

    def tracer(self) -> Function:
        """Return the frame's trace function, which does as little as it can for a spent line."""
        spent, idle, most = self.function.spent, 0, _IDLE_LINES * (10 if self._lines.is_long else 1)

        def on_event(frame: FrameType, event: str, value: object) -> Function:
            nonlocal idle
            if event == "line" and self._statement is None and frame.f_lineno in spent:
                idle += 1
                if idle > most:
                    idle, frame.f_trace_lines, self.is_paused = 0, False, True
            elif event != "exception":
                idle = 0
                self._move(event == "return", value)
            return on_event

        return on_event

    def resume(self) -> None:
        """Follow the lines again, if a call shows that the frame has left its hot loop."""
        if self.frame.f_lineno not in self.function.spent:
            self.frame.f_trace_lines, self.is_paused = True, False
            self._move(False, None)

    def _move(self, is_return: bool, value: object) -> None:
        line = 0 if is_return else self.frame.f_lineno
        statement = self.function.statements.get(line)
        if statement is self._statement and not is_return:
            return
        try:
            known: dict[int, tuple[object, Value]] = {}
            if execution := self.execution:
                self.execution = None
                made = execution.results(self.frame, known)
                made += [branch_to(line)] * execution.statement.branches
                if is_return and execution.statement.returns:
                    made.append(execution.returned(value))
                self._lines.record(self, execution, made)
            is_leaving_with = statement and self._line in statement.body and not statement.branches
            self._statement = None if is_leaving_with or line in self.function.spent else statement
            if self._statement:
                self._start(self._statement, known)
            self._line = line
            if is_return:
                self._lines.leave(self)
            # Python writes this copy back, so it must have what other threads did meanwhile.
            self.frame.f_locals  # noqa: B018
        except Exception as error:
            self._lines.fail(error)

    def _start(self, statement: Statement, known: dict[int, tuple[object, Value]]) -> None:
        if (execution := self._lines.start(self, statement)) is None:
            self._statement = None
            return
        if self._line in statement.body and (head := self._heads.get(statement.line)):
            execution.given = dict(head.given)
        else:
            execution.read(self.frame, known)
            self._heads |= {statement.line: execution} if statement.body else {}
        self.execution = execution


def _untraced(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Call something that runs much Python and none of the user's, without being told of it."""
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        return function(*args, **kwargs)
    finally:
        sys.settrace(tracer)


def _note_entry(execution: Execution, frame: FrameType) -> None:
    """Note a library's function, and the paths that it may open from compiled code."""
    if called := calls.entered(frame):
        execution.calls[called] = None
    if called and execution.statement.calls and not called.name.startswith("_"):
        for value in list(frame.f_locals.values())[:3]:
            for each in value[:3] if type(value) is tuple else [value]:  # behind a decorator
                execution.uses_file(each)
