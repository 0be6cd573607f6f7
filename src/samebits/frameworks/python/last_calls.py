"""Finds the calls with which a script ends, such as `main()`, and keeps their frames.

A kept frame keeps its locals after it has returned. That delays their finalisers, so it is only
done where the program does nothing afterwards that could depend on them. The frames are found on
the stack when the program prints or writes, since watching every call would slow it down.
"""

from __future__ import annotations

import sys
from types import CodeType, FrameType

from samebits.probe import sites

# They call the user's main function once, and then end.
_STARTERS = {"absl", "click", "fire", "hydra", "typer"}


class LastCalls:
    """The frames found so far."""

    def __init__(self) -> None:
        self._frames: dict[CodeType, FrameType | None] = {}  # by the caller

    def find(self) -> None:
        """Keep those that are on the current stack."""
        frame: FrameType | None = sys._getframe(1)  # with this one, the list would be a cycle
        stack = []
        while frame is not None:
            stack.append(frame)
            frame = frame.f_back
        caller, is_started = None, False
        for frame in reversed(stack):
            owner = sites.owner_of(frame)
            if owner is sites.USER:
                if not (self._keep(frame, caller, is_started) if caller else _is_script(frame)):
                    return
                caller, is_started = frame, False
            elif caller and owner is not sites.OURS:
                is_started = _package_of(frame) in _STARTERS
                if not is_started:
                    return

    def take(self) -> list[FrameType]:
        """Hand over the frames, and keep none from now on."""
        frames = [frame for frame in self._frames.values() if frame is not None]
        self._frames = dict.fromkeys(self._frames)
        return frames

    def _keep(self, frame: FrameType, caller: FrameType, is_started: bool) -> bool:
        from samebits.frameworks.python.endings import last_call_at

        called = last_call_at(caller.f_code.co_filename, caller.f_lineno)
        if called is None or not (is_started or called == frame.f_code.co_name):
            return False
        if self._frames.setdefault(caller.f_code, frame) is not frame:
            self._frames[caller.f_code] = None  # a starter has called another function
        return self._frames[caller.f_code] is frame


def _is_script(frame: FrameType) -> bool:
    is_cell = "get_ipython" in frame.f_globals  # which other cells follow
    return frame.f_code.co_name == "<module>" and _package_of(frame) == "__main__" and not is_cell


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
