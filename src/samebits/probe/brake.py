"""Ends a recording, or halts a checked program, at the point that the launcher chose."""

from __future__ import annotations

import os
from _thread import RLock
from os import _exit, kill, stat
from time import monotonic, sleep
from typing import TYPE_CHECKING

from samebits.probe.settings import PARKED, STOP, Mark, Settings

if TYPE_CHECKING:
    from samebits.probe.recorder import Recorder

_POLL_SECONDS = 0.02
_STEP_PATIENCE = 2.0  # a step is the better place to stop, but an evaluation may have none


class Brake:
    def __init__(self, settings: Settings, name: str) -> None:
        self._settings = settings
        self._name = name
        self._limit = dict(settings.limits).get(name)
        if self._limit is None and settings.steps is not None:
            self._limit = Mark(settings.steps, 0)
        self._poll_at = 0.0
        self._asked_at: float | None = None
        self._parking = RLock()

    def is_due(self, mark: Mark) -> bool:
        if self._limit is not None and mark >= self._limit:
            return True
        if self._settings.checker is None:
            return False
        now = monotonic()
        if self._asked_at is None and now >= self._poll_at:
            self._poll_at = now + _POLL_SECONDS
            self._asked_at = now if self._is_asked_to_stop() else None
        if self._asked_at is None:
            return False
        return not mark.reads or not mark.steps or now > self._asked_at + _STEP_PATIENCE

    def stop(self, recorder: Recorder) -> None:
        if self._settings.checker is None:
            recorder.finish(cut=True)
            return
        # Exiting would wake the program's other processes, and an exception would run its
        # `finally` blocks. So wait: the launcher freezes all processes and then kills them.
        with self._parking:
            recorder.finish(cut=True)
            self._wait_to_be_killed(self._name + PARKED)

    def _wait_to_be_killed(self, signal: str) -> None:
        self._settings.signal(signal)
        if not os.path.exists(os.path.join(self._settings.control, signal)):
            _exit(1)  # nobody would come
        while True:
            sleep(0.2)
            self.exit_if_orphaned()

    def exit_if_orphaned(self) -> None:
        """Do not train for three days on behalf of a check that was killed."""
        if self._settings.checker is None or os.name != "posix":
            return
        try:
            kill(self._settings.checker, 0)
        except ProcessLookupError:
            _exit(1)
        except PermissionError:
            pass

    def _is_asked_to_stop(self) -> bool:
        try:
            stat(os.path.join(self._settings.control, STOP))
        except OSError:
            return False
        return True
