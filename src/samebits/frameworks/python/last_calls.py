"""Finds the calls with which a script ends, such as `main()`, and keeps their frames.

A kept frame keeps its locals after it has returned. That delays their finalisers, so it is only
done where the program does nothing afterwards that could depend on them. The frames are found on
the stack when the program prints or writes, since watching every call would slow it down.
"""

from __future__ import annotations

import sys
from functools import cache
from types import CodeType, FrameType

from samebits.probe import sites

# They call the user's main function once, and then end.
_STARTERS = {"absl", "click", "contextlib", "fire", "hydra", "typer"}
_HARMLESS = {"print", "exit", "SystemExit", "sys", "time", "perf_counter", "logging", "info"}
_HARMLESS |= {"KeyboardInterrupt", "AssertionError"}
_LOOK_UP = {"LOAD_NAME", "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "IMPORT_NAME"}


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
        caller = None
        for frame in reversed(stack):
            owner = sites.owner_of(frame)
            if owner is sites.USER:
                is_script = frame.f_code.co_name == "<module>" and _module_of(frame) == "__main__"
                if not (self._keep(frame, caller) if caller else is_script):
                    return
                caller = frame
            elif caller and owner is not sites.OURS and _module_of(frame) not in _STARTERS:
                return

    def take(self) -> list[FrameType]:
        """Hand over the frames, and keep none from now on."""
        frames = [frame for frame in self._frames.values() if frame is not None]
        self._frames = dict.fromkeys(self._frames)
        return frames

    def _keep(self, frame: FrameType, caller: FrameType) -> bool:
        is_cell = caller.f_code.co_name == "<module>" and "get_ipython" in caller.f_globals
        if is_cell or frame.f_code.co_name[0] == "<" or not _ends(caller.f_code, caller.f_lasti):
            return False
        if self._frames.setdefault(caller.f_code, frame) is not frame:
            self._frames[caller.f_code] = None  # called again, as by `map`
        return self._frames[caller.f_code] is frame


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


@cache
def _ends(code: CodeType, offset: int) -> bool:
    """Whether code does no more than print and exit after the call at this offset."""
    import dis

    for instruction in dis.get_instructions(code):
        if instruction.offset > offset:
            is_loop = (
                instruction.opcode in dis.hasjrel + dis.hasjabs and instruction.argval <= offset
            )
            if is_loop or (instruction.opname in _LOOK_UP and instruction.argval not in _HARMLESS):
                return False
    return True
