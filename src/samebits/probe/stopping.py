"""Ends a recording, or halts a checked program, at the point that the launcher chose."""

from __future__ import annotations

import os
from _thread import RLock
from collections.abc import Callable
from os import _exit, kill, stat
from time import monotonic, sleep

from samebits.probe import signals
from samebits.probe.settings import Mark, Supervision, a_little_after

_POLL_SECONDS = 0.02
_STEP_PATIENCE = 2.0  # a step is the better place to stop, but an evaluation may have none
_AFTER_PARTING = 2.0  # seconds for which a report can show how the losses drift apart


class Stopper:
    """Knows how far one process is to go."""

    def __init__(self, control: str, name: str, supervision: Supervision, steps: int | None):
        self._control, self._name, self._checker = control, name, supervision.checker
        self.halts_at_reads = supervision.halts_at_reads
        self._limit = dict(supervision.limits).get(name)
        if self._limit is None and steps is not None:
            self._limit = Mark(steps, 0)
        self._expected = dict(supervision.expected)
        self.parted: tuple[int, float] | None = None  # the step and the time to go on until
        self._poll_at = 0.0
        self._asked_at: float | None = None
        self._halting = RLock()

    def note_step(self, mark: Mark, optimizer: str, nth: int, value: int) -> None:
        """Note whether the parameters after a step are those that an earlier run had."""
        if not self.parted and self._expected.get((self._name, optimizer, nth), value) != value:
            self.parted = a_little_after(mark.steps), monotonic() + _AFTER_PARTING

    def is_due(self, mark: Mark) -> bool:
        """Tell whether the process has gone as far as needed, or has been asked to stop."""
        if self._limit is not None and mark >= self._limit:
            return True
        if self._checker is None:
            return False
        now = monotonic()
        if self.parted and not mark.reads and mark.steps >= self.parted[0] and now > self.parted[1]:
            return True
        if self._asked_at is None and now >= self._poll_at:
            self._poll_at = now + _POLL_SECONDS
            self._asked_at = now if self._is_asked_to_stop() else None
        if self._asked_at is None:
            return False
        return not mark.reads or not mark.steps or now > self._asked_at + _STEP_PATIENCE

    def stop(self, end_recording: Callable[[], None]) -> None:
        """End the recording. In a check, never return."""
        if self._checker is None:
            end_recording()
            return
        # Exiting would wake the program's other processes, and an exception would run its
        # `finally` blocks. So wait: the launcher freezes all processes and then kills them.
        with self._halting:
            end_recording()
            self._wait_to_be_killed(self._name + signals.HALTED)

    def exit_if_orphaned(self) -> None:
        """Exit if the check has been killed, rather than train for three days on its behalf."""
        if self._checker is None or os.name != "posix":
            return
        try:
            kill(self._checker, 0)
        except ProcessLookupError:
            _exit(1)
        except PermissionError:
            pass

    def _wait_to_be_killed(self, signal: str) -> None:
        signals.send(self._control, signal)
        if not os.path.exists(os.path.join(self._control, signal)):
            _exit(1)  # nobody would come
        while True:
            sleep(0.2)
            self.exit_if_orphaned()

    def _is_asked_to_stop(self) -> bool:
        try:
            stat(os.path.join(self._control, signals.STOP))
        except OSError:
            return False
        return True
