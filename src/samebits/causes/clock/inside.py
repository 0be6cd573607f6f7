"""Watches reads of the time and the process id, and answers pinned ones from a made-up clock."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections import Counter
from functools import partial
from types import FrameType
from typing import Any

from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session, stable_bits
from samebits.probe.sites import Where
from samebits.trace.events import Readings

CAUSE = "clock"
PID = "os.getpid"
IN_LIBRARY = " in a library"
IN_TEMPLATE = "template"  # as a chat template puts the date into a prompt
USUAL_TICK = 0.010000019  # seconds a read; uneven, so that the low digits move too

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time")
_EPOCH = 1_700_000_000
_AHEAD_NS = 1_370_000_123
_APART_NS = 3 * _AHEAD_NS  # more than two runs' timing is likely to make up for
_real_ns = time.monotonic_ns
_NO_SUCH_PID = 1 << 23  # above any real one, in case the program signals it


class Inside:
    """Hooks the clocks of `time`, `datetime.now` and `os.getpid`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._thread = threading.local()
        self._first_read = 0
        self._tick_ns = max(round((session.modes.clock_tick or USUAL_TICK) * 1e9), 1)
        patches = session.patches
        self._count_readings()
        patches.after_fork(self._count_readings)
        for name in _CLOCKS:
            patches.wrap(time, name, partial(self._read, f"time.{name}", lambda ns: ns / 1e9))
            patches.wrap(time, f"{name}_ns", partial(self._read, f"time.{name}", int))
        patches.wrap(os, "getpid", self._get_pid)
        patches.on_import("datetime", self._hook_datetime)

    def _count_readings(self) -> None:
        readings = self._readings = Counter[Where]()
        if (recorder := self._session.recorder) and self._session.checking:
            recorder.closing_events.append(
                lambda: [
                    Readings(recorder.site(CAUSE, "arrival", where), number)
                    for where, number in list(readings.items())
                ]
            )

    def _read(self, source: str, convert: Function, original: Function, /) -> Any:
        made_up = self._made_up(source, sites.direct_caller())
        return original() if made_up is None else convert(made_up)

    def _get_pid(self, original: Function, /) -> Any:
        seen = self._sight(PID, sites.direct_caller())
        is_held = seen and self._session.holds_here(CAUSE, *seen)
        session = self._session
        return _NO_SUCH_PID + _own_bits(session.modes.seed, session.name) if is_held else original()

    def _hook_datetime(self, datetime: Any) -> None:
        real_now = vars(datetime.datetime)["now"]

        def now(cls: Any, tz: Any = None) -> Any:
            made_up = self._made_up("datetime.now", sys._getframe(1))
            if made_up is None:
                return real_now.__get__(None, cls)(tz)
            return cls.fromtimestamp(made_up / 1e9, tz)

        self._session.patches.set(datetime.datetime, "now", classmethod(now))

    def _sight(self, source: str, caller: FrameType) -> tuple[str, Where] | None:
        """Record a read by the user or a library, and return its source and place.

        Return None for the standard library and the frameworks, whose timeouts must stay real.
        """
        owner = sites.owner_of(caller)
        if owner is sites.LIBRARY and not sites.is_importing(caller):
            source += IN_LIBRARY
        elif owner is not sites.USER:
            return None
        where = sites.locate(caller)
        self._readings[where] += 1
        self._session.sight(CAUSE, source, where, detail=IN_TEMPLATE * _is_in_template(caller))
        return source, where

    def _made_up(self, clock: str, caller: FrameType) -> int | None:
        """Return the made-up time in nanoseconds, or None if the caller gets the real time."""
        if (seen := self._sight(clock, caller)) is None:
            return None
        session, (source, where) = self._session, seen
        is_held = session.holds_here(CAUSE, source, where)
        if (CAUSE, source) not in session.steering.held and not session.pinned_at(CAUSE, where):
            # An ignored line is held only once the other lines can be kept close to it.
            if (CAUSE, source) not in session.steering.ignored.sources:
                return None
            if not is_held:
                return self._beside_ignored()
        self._thread.reads = reads = getattr(self._thread, "reads", 0) + 1
        now: int = self._start_ns() + reads * self._tick_ns
        # A line that an experiment frees runs a little ahead. The real clock would not do: it is
        # years from the other lines, which makes any harmless time limit look guilty, or endless.
        return now if is_held else now + _AHEAD_NS + reads * self._tick_ns // 2

    def _beside_ignored(self) -> int:
        """Return a time near the made-up one that passes as real time does, and differs by run."""
        now = _real_ns()
        self._first_read = self._first_read or now
        ahead = _APART_NS * self._session.steering.variant
        return self._start_ns() + ahead + now - self._first_read

    def _start_ns(self) -> int:
        return made_up_start(self._session.modes.seed, self._session.name) * 10**9


def made_up_start(seed: int, process: str) -> int:
    """Return the second since 1970 at which a process's made-up clock begins."""
    return _EPOCH + _own_bits(seed, process)


def _own_bits(seed: int, process: str) -> int:
    """Return a number of a process's own, so that workers seeded by the clock differ."""
    return stable_bits((seed, process)) % (1 << 22)


def _is_in_template(caller: FrameType) -> bool:
    above = caller.f_back
    return above is not None and str(above.f_globals.get("__name__")).startswith("jinja2.")
