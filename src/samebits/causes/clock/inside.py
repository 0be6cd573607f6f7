"""Watches reads of the time and the process id, and answers pinned ones from a made-up clock."""

from __future__ import annotations

import os
import sys
import threading
import time
from functools import partial
from types import FrameType
from typing import Any

from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session, stable_bits

CAUSE = "clock"
PID = "os.getpid"
IN_LIBRARY = " in a library"

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time")
_EPOCH_NS = 1_700_000_000 * 10**9
_TICK_NS = 10_000_019  # about 10 ms a read; uneven, so that the low digits move too
_NO_SUCH_PID = 1 << 23  # above any real one, in case the program signals it


class Inside:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._thread = threading.local()
        patches = session.patches
        for name in _CLOCKS:
            patches.wrap(time, name, partial(self._read, f"time.{name}", lambda ns: ns / 1e9))
            patches.wrap(time, f"{name}_ns", partial(self._read, f"time.{name}", int))
        patches.wrap(
            os, "getpid", partial(self._read, PID, lambda ns: _NO_SUCH_PID + self._own_bits())
        )
        patches.on_import("datetime", self._hook_datetime)

    def _read(self, source: str, convert: Function, original: Function, /) -> Any:
        made_up = self._made_up(source, sites.direct_caller())
        return original() if made_up is None else convert(made_up)

    def _hook_datetime(self, datetime: Any) -> None:
        real_now = vars(datetime.datetime)["now"]

        def now(cls: Any, tz: Any = None) -> Any:
            made_up = self._made_up("datetime.now", sys._getframe(1))
            return (
                real_now.__get__(None, cls)(tz)
                if made_up is None
                else cls.fromtimestamp(made_up / 1e9, tz)
            )

        self._session.patches.set(datetime.datetime, "now", classmethod(now))

    def _made_up(self, source: str, caller: FrameType) -> int | None:
        """Nanoseconds, or None for the real thing. Timeouts in the standard library stay real."""
        owner, session = sites.owner_of(caller), self._session
        if owner is sites.LIBRARY and not sites.is_importing(caller):
            source += IN_LIBRARY
        elif owner is not sites.USER:
            return None
        where = sites.locate(caller)
        session.sight(CAUSE, source, where)
        is_held = session.pinned_at(CAUSE, where) or session.held(CAUSE, source, where)
        # A line that an experiment frees still ticks, or freeing it would move all the others.
        if is_held or (CAUSE, source) in session.settings.held:
            self._thread.reads = getattr(self._thread, "reads", 0) + 1
        return (
            _EPOCH_NS + self._own_bits() * 10**9 + self._thread.reads * _TICK_NS
            if is_held
            else None
        )

    def _own_bits(self) -> int:
        """Workers that seed from the clock must not all get the same seed."""
        return stable_bits((self._session.settings.seed, self._session.name)) % (1 << 22)
