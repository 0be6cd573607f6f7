"""Every process that one run has started, so that none outlives it."""

from __future__ import annotations

import os
import time
from collections import Counter
from contextlib import suppress

import psutil

from samebits.probe.settings import SETTINGS_VARIABLE
from samebits.registry import FRAMEWORKS

_MARKS = [framework.library for framework in FRAMEWORKS.values() if framework.library]

_GONE = (psutil.Error, OSError)


class ProcessTree:
    def __init__(self, control: str, root: int | None = None) -> None:
        self._control = control
        self._known: set[psutil.Process] = set()
        self._strangers: set[psutil.Process] = set()
        self._framework_users: Counter[int] = Counter()
        self._efforts: dict[psutil.Process, float] = {}
        if root is not None:
            with suppress(*_GONE):
                self._known.add(psutil.Process(root))

    def refresh(self) -> set[psutil.Process]:
        """The living members. Orphans and daemons are found by the variable that they inherited."""
        unsorted = [
            p for p in psutil.process_iter() if p not in self._known and p not in self._strangers
        ]
        for process in unsorted:
            with suppress(*_GONE):
                if (
                    process.parent() in self._known
                    or os.path.dirname(process.environ().get(SETTINGS_VARIABLE, ""))
                    == self._control
                ):
                    self._known.add(process)
                    continue
            self._strangers.add(process)
        self._known = set(filter(_is_alive, self._known))
        return self._known

    def effort(self) -> float:
        """So far: seconds of computing, plus megabytes read and written."""
        for process in self._known:
            with suppress(*_GONE):
                moved = process.io_counters()[-2:] if hasattr(process, "io_counters") else ()
                self._efforts[process] = sum(process.cpu_times()[:4]) + sum(moved) / 1e6
        return sum(self._efforts.values())

    def watch_for_frameworks(self, traced: set[int]) -> None:
        for process in self._known:
            if process.pid not in traced and hasattr(process, "memory_maps"):
                with suppress(*_GONE):
                    paths = [region.path for region in process.memory_maps()]
                    if any(mark in path for mark in _MARKS for path in paths):
                        self._framework_users[process.pid] += 1

    def framework_users(self) -> set[int]:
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
    try:
        return _is_alive(psutil.Process(pid))
    except _GONE:
        return False


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except _GONE:
        return False
