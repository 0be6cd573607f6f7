"""Watches work that finishes in no fixed order, upsets that order on purpose, or fixes it."""

from __future__ import annotations

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count
from time import monotonic, sleep
from types import FrameType
from typing import Any

from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.probe.sites import Where

CAUSE = "scheduling-order"
SHARED = "shared"  # a global generator with more than one thread drawing from it
PAUSE = "pause"  # a thread sleeps on the line at which it drew from such a generator
AS_COMPLETED, UNORDERED_MAP, UNORDERED_JOBS = (
    "as_completed",
    "imap_unordered",
    "generator_unordered",
)
# Holding these gives up parallelism, and can stall the program, so a pin must name their line.
THREADS, TASKS, POOL, FIRST_DONE = "threads", "tasks", "pool", "wait"

_HEAD_START = 0.05  # seconds by which a job is held back, where its rival cannot be watched
_LONGEST_HEAD_START = 0.25  # where it can, and has not finished
_PATIENCE = 10.0  # seconds that a finished future is kept waiting for an earlier one
_OUT_OF_PATIENCE = (
    "samebits: warning: the futures at {0} now come as they finish, since keeping them in order "
    "stalls; insist with --pin scheduling-order@{0}"
)


class Inside:
    """Hooks threads, pools and futures, to delay one of their jobs or to keep them in order."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._started: Counter[Where] = Counter()
        self._last: dict[Where, threading.Event] = {}
        self._rival_done: dict[Where, threading.Event] = {}
        # Of a line's first two jobs, one run holds back the second and the others the first. Left
        # to chance, that run could fall into the very order that the others force.
        self._late = int(not session.steering.variant) if session.checking else None
        self._last_thread: dict[str, int] = {}  # that drew from each generator
        self._shared: set[str] = set()
        self._shared_draws: set[Where] = set()
        self._submitted = count()
        patches = session.patches
        patches.on_import("concurrent.futures", self._hook_futures)
        patches.on_import("multiprocessing.pool", self._hook_pools)
        patches.on_import("joblib.parallel", self._hook_joblib)
        if session.looks_at_lines(CAUSE):
            patches.on_import("joblib._parallel_backends", self._hook_loky)
            patches.wrap(threading.Thread, "start", self._start_thread)
            patches.on_import("concurrent.futures.thread", self._hook_thread_executor)
            patches.on_import("concurrent.futures.process", self._hook_process_executor)
        if session.checking:
            session.on_draw.append(self._drew)

    def keeps_order(self, source: str, where: Where) -> bool:
        """Record a use of results that come in any order, and tell whether to put them in order."""
        self._session.sight(CAUSE, source, where)
        return self._session.holds(CAUSE, source, where)

    def stagger(self, position: int) -> None:
        """Sleep for a moment if this job is the one that this run holds back."""
        _stagger(position, self._late)

    def _next_position(self, where: Where) -> int:
        self._started[where] += 1
        return self._started[where] - 1

    def _in_chosen_order(self, job: Function, where: Where) -> Function:
        """Make one of a line's first two jobs wait for the other. Both must be in this process."""
        if (position := self._next_position(where)) > 1 or self._late is None:
            return job
        rival_done = self._rival_done.setdefault(where, threading.Event())
        if position == self._late:
            return partial(_after, partial(rival_done.wait, _LONGEST_HEAD_START), job)
        return partial(_in_turn, None, rival_done, job)

    def runs_in_turn(self, source: str, where: Where) -> bool:
        """Record a start of parallel work, and tell whether to run it one job at a time."""
        if where.file is None:
            return False
        self._session.sight(CAUSE, source, where)
        return self._session.holds_here(CAUSE, source, where)

    def _drew(self, generator: str) -> None:
        thread = threading.get_ident()
        if self._last_thread.get(generator, thread) != thread:
            self._shared.add(generator)
        self._last_thread[generator] = thread
        if generator in self._shared and thread != threading.main_thread().ident:
            self._session.sight(CAUSE, SHARED, where := sites.locate(), detail=generator)
            if where not in self._shared_draws and sys.getprofile() is None:
                self._shared_draws.add(where)
                sys.setprofile(partial(self._watch_for_pause, where))

    def _watch_for_pause(self, draw: Where, frame: FrameType, event: str, called: object) -> None:
        """Follow a thread to the end of the line that drew. It may know `sleep` by any name."""
        if sites.locate(frame)[:2] != draw[:2]:
            sys.setprofile(None)
        elif called is sleep or (event == "call" and frame.f_code.co_name == "sleep"):
            self._session.sight(CAUSE, PAUSE, draw)

    def _take_turn(self, where: Where) -> tuple[threading.Event | None, threading.Event]:
        before, own = self._last.get(where), threading.Event()
        self._last[where] = own
        return before, own

    def _start_thread(self, start: Function, thread: threading.Thread) -> None:
        caller = sites.direct_caller()
        if sites.owner_of(caller) is sites.USER:
            where, run = sites.locate(caller), thread.run
            if self.runs_in_turn(THREADS, where):
                thread.run = partial(_in_turn, *self._take_turn(where), run)  # type: ignore[method-assign]
            elif (ordered := self._in_chosen_order(run, where)) is not run:
                thread.run = ordered  # type: ignore[method-assign]
        start(thread)

    def _hook_thread_executor(self, module: Any) -> None:
        def submit(
            original: Function, pool: Any, task: Function, /, *args: Any, **kwargs: Any
        ) -> Any:
            where = sites.locate()
            if not self.runs_in_turn(TASKS, where):
                return original(pool, self._in_chosen_order(task, where), *args, **kwargs)
            before, own = self._take_turn(where)
            in_turn = partial(_in_turn, before, threading.Event(), task)
            future = original(pool, in_turn, *args, **kwargs)
            future.add_done_callback(lambda _: own.set())  # also when it is cancelled
            return future

        self._session.patches.wrap(module.ThreadPoolExecutor, "submit", submit)

    def _hook_process_executor(self, module: Any) -> None:
        def submit(
            original: Function, pool: Any, task: Function, /, *args: Any, **kwargs: Any
        ) -> Any:
            if self._next_position(sites.locate()) == self._late:
                task = partial(_after, partial(sleep, _HEAD_START), task)
            return original(pool, task, *args, **kwargs)

        patches, executor = self._session.patches, module.ProcessPoolExecutor
        patches.wrap(executor, "submit", submit)
        patches.wrap(executor, "__init__", partial(self._create_pool, "max_workers"))

    def _create_pool(
        self, size: str, original: Function, pool: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        if self.runs_in_turn(POOL, sites.locate()):
            args, kwargs = ((1, *args[1:]), kwargs) if args else (args, kwargs | {size: 1})
        original(pool, *args, **kwargs)

    def _hook_pools(self, module: Any) -> None:
        def unordered(
            original: Function, pool: Any, func: Function, iterable: Any, chunksize: int = 1
        ) -> Any:
            if self.keeps_order(UNORDERED_MAP, sites.locate()):
                return pool.imap(func, iterable, chunksize)
            if self._late is not None:
                task = partial(_one_late, self._late * chunksize, func)
                return original(pool, task, enumerate(iterable), chunksize)
            return original(pool, func, iterable, chunksize)

        self._session.patches.wrap(module.Pool, "imap_unordered", unordered)
        self._session.patches.wrap(module.Pool, "__init__", partial(self._create_pool, "processes"))

    def _hook_joblib(self, module: Any) -> None:
        def create(original: Function, parallel: Any, /, *args: Any, **kwargs: Any) -> None:
            original(parallel, *args, **kwargs)
            if not getattr(parallel, "return_ordered", True):
                parallel.return_ordered = self.keeps_order(UNORDERED_JOBS, sites.locate())

        self._session.patches.wrap(module.Parallel, "__init__", create)

    def _hook_loky(self, backends: Any) -> None:
        def get_executor(original: Function, workers: int, /, **kwargs: Any) -> Any:
            return original(1 if self.runs_in_turn(POOL, sites.locate()) else workers, **kwargs)

        self._session.patches.wrap_if_present(backends, "get_memmapping_executor", get_executor)

    def _hook_futures(self, futures: Any) -> None:
        wait, unordered = futures.wait, futures.as_completed

        def create(original: Function, future: Any) -> None:
            original(future)
            future._samebits_position = next(self._submitted)

        def completed_in_order(
            fs: Iterable[Any], timeout: float | None, patience: float | None
        ) -> Iterator[Any]:
            deadline = None if timeout is None else monotonic() + timeout
            pending = _in_order(fs)[::-1]
            while pending:
                left = None if deadline is None else deadline - monotonic()
                first = pending[-1]
                if not first.done() and patience is not None:
                    wait(pending, left, futures.FIRST_COMPLETED)
                    if wait([first], patience).not_done:
                        print(_OUT_OF_PATIENCE.format(sites.locate()), file=sys.stderr)
                        yield from unordered(pending, left)
                        return
                if wait([first], left).not_done:
                    raise futures.TimeoutError
                yield pending.pop()

        def as_completed(
            original: Function, /, fs: Iterable[Any], timeout: float | None = None
        ) -> Any:
            where = sites.locate()
            if not self.keeps_order(AS_COMPLETED, where):
                return original(fs, timeout)
            # A future may be waiting for the program to act on a later one.
            is_asked_for = self._session.pinned_at(CAUSE, where)
            patience = min(_PATIENCE, _PATIENCE if timeout is None else timeout / 2)
            return completed_in_order(fs, timeout, None if is_asked_for else patience)

        def wait_for(
            original: Function,
            /,
            fs: Any,
            timeout: Any = None,
            return_when: str = futures.ALL_COMPLETED,
        ) -> Any:
            wants_first = return_when == futures.FIRST_COMPLETED
            if not (wants_first and self.runs_in_turn(FIRST_DONE, sites.locate())):
                return original(fs, timeout, return_when)
            ordered = _in_order(fs)
            result = original(ordered[:1], timeout)
            result.not_done.update(ordered[1:])
            return result

        self._session.patches.wrap(futures.Future, "__init__", create)
        self._session.patches.wrap(futures, "as_completed", as_completed)
        self._session.patches.wrap(futures, "wait", wait_for)


def _in_order(futures: Iterable[Any]) -> list[Any]:
    return sorted(
        dict.fromkeys(futures), key=lambda future: getattr(future, "_samebits_position", -1)
    )


def _in_turn(
    before: threading.Event | None,
    own: threading.Event,
    task: Function,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    if before is not None:
        before.wait()
    try:
        return task(*args, **kwargs)
    finally:
        own.set()


def _after(wait: Callable[[], object], task: Function, /, *args: Any, **kwargs: Any) -> Any:
    wait()
    return task(*args, **kwargs)


def _stagger(position: int, late: int | None) -> None:
    if position == late:
        sleep(_HEAD_START)


def _one_late(late: int, task: Function, numbered: tuple[int, Any]) -> Any:
    position, item = numbered
    _stagger(position, late)
    return task(item)
