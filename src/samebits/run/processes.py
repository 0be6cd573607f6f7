"""Keeps track of every process that one run has started, so that none outlives it."""

from __future__ import annotations

import os
import time
from collections import Counter
from contextlib import suppress

import psutil

from samebits.probe.settings import SETTINGS_VARIABLE
from samebits.registry import FRAMEWORKS

_LIBRARIES = [framework.library for framework in FRAMEWORKS.values() if framework.library]
# They compute nothing, and killing one would leave the run's shared memory allocated.
_CLEANERS = {framework.cleaner for framework in FRAMEWORKS.values()}

_GONE = (psutil.Error, OSError)


class ProcessTree:
    """The processes of one run: its root, and all that descend from it."""

    def __init__(self, control: str, root: int | None = None) -> None:
        self._control = control
        self._known: set[psutil.Process] = set()
        self._unrelated: set[psutil.Process] = set()
        self._framework_users: Counter[int] = Counter()
        self._efforts: dict[psutil.Process, float] = {}
        if root is not None:
            with suppress(*_GONE):
                self._known.add(psutil.Process(root))

    def refresh(self) -> set[psutil.Process]:
        """Look for new members, and return all the living ones.

        Orphans and daemons are found by the variable that they inherited.
        """
        unsorted = [
            p for p in psutil.process_iter() if p not in self._known and p not in self._unrelated
        ]
        for process in unsorted:
            with suppress(*_GONE):
                if process.parent() in self._known or _control_of(process) == self._control:
                    self._known.add(process)
                    continue
            self._unrelated.add(process)
        self._known = {p for p in self._known if _is_alive(p) and not _is_cleaner(p)}
        return self._known

    def effort(self) -> float:
        """Return the work done so far: seconds of computing, plus megabytes read and written."""
        for process in self._known:
            with suppress(*_GONE):
                moved = process.io_counters()[-2:] if hasattr(process, "io_counters") else ()
                self._efforts[process] = sum(process.cpu_times()[:4]) + sum(moved) / 1e6
        return sum(self._efforts.values())

    def watch_for_frameworks(self, traced: set[int]) -> None:
        """Note the members that have loaded a framework, but whose pids are not in `traced`."""
        for process in self._known:
            if process.pid not in traced and hasattr(process, "memory_maps"):
                with suppress(*_GONE):
                    paths = [region.path for region in process.memory_maps()]
                    if any(mark in path for mark in _LIBRARIES for path in paths):
                        self._framework_users[process.pid] += 1

    def framework_users(self) -> set[int]:
        """Return the pids that `watch_for_frameworks` has noted more than once."""
        # Once is not enough: between fork and exec a child shows its parent's libraries.
        return {pid for pid, times in self._framework_users.items() if times > 1}

    def kill(self) -> None:
        """Freeze all, then kill all: none gets to see another die, or to run a handler."""
        frozen: set[psutil.Process] = set()
        while running := self.refresh() - frozen:
            for process in running:
                with suppress(*_GONE):
                    process.suspend()
            frozen |= running
        for process in frozen:
            with suppress(*_GONE):
                process.kill()
        deadline = time.monotonic() + 10
        while any(map(_is_alive, frozen)) and time.monotonic() < deadline:
            time.sleep(0.01)


def is_running(pid: int) -> bool:
    """Tell whether a process exists and is not a zombie."""
    try:
        return _is_alive(psutil.Process(pid))
    except _GONE:
        return False


def _control_of(process: psutil.Process) -> str:
    return os.path.dirname(process.environ().get(SETTINGS_VARIABLE, ""))


def _is_cleaner(process: psutil.Process) -> bool:
    try:
        return process.name() in _CLEANERS
    except _GONE:
        return False


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except _GONE:
        return False
