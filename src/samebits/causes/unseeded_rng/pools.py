"""Names each task of a pool as it is handed in, so that its seeds go with it to any worker."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from samebits.probe import sites, streams
from samebits.probe.patches import Function
from samebits.probe.processes import LOKY
from samebits.probe.session import Session

_EXECUTORS = {
    "concurrent.futures.thread": "ThreadPoolExecutor",
    "concurrent.futures.process": "ProcessPoolExecutor",
    **{f"{loky}.process_executor": "ProcessPoolExecutor" for loky in LOKY},
}


class Workers(NamedTuple):
    """What runs a task."""

    are_threads: bool
    are_several: bool


on_start: list[Callable[[Workers], object]] = []  # called in the worker, before each task


class Hooks:
    """Hooks on the pools of the standard library and of joblib."""

    def __init__(self, session: Session) -> None:
        self._session = session
        session.patches.on_import("multiprocessing.pool", self._hook_pool)
        session.patches.on_import("joblib.parallel", self._hook_joblib)
        for module, name in _EXECUTORS.items():
            session.patches.on_import(module, partial(self._hook_executor, name))

    def _name(self, kind: str) -> int:
        # Each kind counts apart: joblib hands its batches to a pool, and timing decides how many.
        return self._session.next_seed(kind, sites.locate())

    def _hook_executor(self, name: str, module: Any) -> None:
        def workers(pool: Any) -> Workers:
            return Workers(name == "ThreadPoolExecutor", pool._max_workers > 1)

        def submit(
            original: Function, pool: Any, task: Function, /, *args: Any, **kwargs: Any
        ) -> Any:
            named = partial(_run, workers(pool), self._name("submit"), task)
            return original(pool, named, *args, **kwargs)

        def map_(original: Function, pool: Any, /, fn: Function, *lists: Any, **kwargs: Any) -> Any:
            task = partial(_run_numbered, workers(pool), self._name("map"), fn, True)
            return original(pool, task, enumerate(zip(*lists, strict=False)), **kwargs)

        self._session.patches.wrap(getattr(module, name), "submit", submit)
        if name != "ThreadPoolExecutor":  # which has no chunks
            self._session.patches.wrap(getattr(module, name), "map", map_)

    def _hook_pool(self, module: Any) -> None:
        def workers(pool: Any) -> Workers:
            return Workers(isinstance(pool, module.ThreadPool), pool._processes > 1)

        def apply(
            original: Function, pool: Any, /, func: Function, *args: Any, **kwargs: Any
        ) -> Any:
            named = partial(_run, workers(pool), self._name("apply"), func)
            return original(pool, named, *args, **kwargs)

        def imap(
            original: Function, pool: Any, /, func: Function, iterable: Any, chunksize: int = 1
        ) -> Any:
            task = partial(_run_numbered, workers(pool), self._name("map"), func, False)
            return original(pool, task, _numbered(iterable), chunksize)

        def map_(
            original: Function, pool: Any, func: Function, items: Any, mapper: Function, *rest: Any
        ) -> Any:
            is_star = mapper is module.starmapstar
            task = partial(_run_numbered, workers(pool), self._name("map"), func, is_star)
            return original(pool, task, enumerate(items), module.mapstar, *rest)

        patches = self._session.patches
        patches.wrap(module.Pool, "apply_async", apply)
        patches.wrap(module.Pool, "_map_async", map_)
        for name in "imap", "imap_unordered":
            patches.wrap(module.Pool, name, imap)

    def _hook_joblib(self, module: Any) -> None:
        """Name the tasks before they are put in batches, whose sizes follow the clock."""
        local = module.ThreadingBackend, module.MultiprocessingBackend, module.LokyBackend

        def named(parallel: Any, name: int, tasks: Iterator[Any]) -> Iterator[Any]:
            for index, (task, args, kwargs) in enumerate(tasks):
                # The back end is settled only once the call has begun. A cluster may lack samebits.
                if isinstance(backend := parallel._backend, local):
                    workers = Workers(isinstance(backend, module.ThreadingBackend), True)
                    yield partial(_run, workers, (name, index), task), args, kwargs
                else:
                    yield task, args, kwargs

        def call(original: Function, parallel: Any, /, iterable: Any) -> Any:
            tasks = named(parallel, self._name("joblib"), iter(iterable))
            is_sized = hasattr(iterable, "__len__")
            return original(parallel, _Sized(tasks, len(iterable)) if is_sized else tasks)

        self._session.patches.wrap(module.Parallel, "__call__", call)


class _Sized:
    """Tasks whose number is known, which joblib shows in its progress."""

    def __init__(self, tasks: Iterator[Any], size: int) -> None:
        self._tasks, self._size = tasks, size

    def __iter__(self) -> Iterator[Any]:
        return self._tasks

    def __len__(self) -> int:
        return self._size


def _numbered(items: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    yield from enumerate(items)  # lazily, so that the pool reports an error as it always does


def _run(workers: Workers, name: object, task: Function, /, *args: Any, **kwargs: Any) -> Any:
    running = streams.on_thread if workers.are_threads else streams.in_process
    before, running.task = running.task, streams.Stream(name, Counter())
    try:
        for callback in on_start:
            callback(workers)
        return task(*args, **kwargs)
    finally:
        running.task = before


def _run_numbered(
    workers: Workers, name: int, task: Function, is_star: bool, numbered: tuple[int, Any]
) -> Any:
    index, item = numbered
    return _run(workers, (name, index), task, *(item if is_star else [item]))
