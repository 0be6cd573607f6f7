"""Digests the arrays and tables that a script holds at its end, since prints hide last bits."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType
from typing import Any

from samebits.frameworks.python.last_calls import LastCalls
from samebits.probe import sites
from samebits.probe.outputs import Outputs, Variable
from samebits.probe.patches import Function
from samebits.probe.session import Session

_MOST_PARTS = 5000  # of one variable
_NO_DATA = ModuleType, FunctionType, BuiltinFunctionType, type, str, bytes, int, type(None)
_OF_IPYTHON = {"In", "Out"}


class Variables:
    """Looks at the script's globals, and at the locals of the functions that it ends with."""

    def __init__(self, session: Session, outputs: Outputs) -> None:
        self._session, self._outputs = session, outputs
        self._recorder = session.recorder  # a forked child has another, and holds only copies
        self._last_calls = LastCalls()
        self._has_seen_globals = False
        if self._recorder and session.began_with_process:
            self._recorder.closing_events.append(self._at_end)
            outputs.on_output.append(self._last_calls.find)
            session.patches.wrap(threading, "_shutdown", self._before_threads_end)
            session.patches.on_import("IPython.core.interactiveshell", self._hook_shell)

    @contextmanager
    def of_next_call(self) -> Iterator[list[FrameType]]:
        """Note the locals of the first function of the user's that the block calls.

        The block gets a list with its frame, and may empty that to have nothing noted.
        """
        frames, profile = list[FrameType](), sys.getprofile()

        def catch(frame: FrameType, event: str, _: object) -> None:
            is_users = sites.owner_of(frame) is sites.USER
            if event == "call" and is_users and frame.f_code.co_name[0] != "<":
                frames.append(frame)
                sys.setprofile(None)

        if profile is None:  # else a profiler is at work
            sys.setprofile(catch)
        try:
            yield frames
        finally:
            if sys.getprofile() is catch:
                sys.setprofile(None)
        while frames:
            self._look_at(frames.pop())

    def _look_at(self, frame: FrameType) -> None:
        code = frame.f_code
        self._note(sites.owners[code.co_filename][1], code.co_firstlineno, frame.f_locals)

    def _before_threads_end(self, shut_down: Function) -> None:
        self._look_at_last_calls()  # a thread may be waiting for one of their locals to be freed
        shut_down()

    def _hook_shell(self, module: Any) -> None:
        def before_reset(original: Function, shell: Any, /) -> Any:
            self._look_at_globals()
            return original(shell)

        self._session.patches.wrap_if_present(module.InteractiveShell, "_atexit_once", before_reset)

    def _at_end(self) -> list[Any]:
        self._look_at_last_calls()
        self._look_at_globals()
        return []

    def _look_at_last_calls(self) -> None:
        for frame in self._last_calls.take():
            self._look_at(frame)

    def _look_at_globals(self) -> None:
        if not self._has_seen_globals:
            self._has_seen_globals = True
            names = vars(sys.modules["__main__"])
            script = names.get("__file__") or getattr(names.get("__loader__"), "path", None)
            if script is None or sites.owners[script][0] is sites.USER:
                self._note(script and sites.owners[script][1], 0, names)

    def _note(self, file: str | None, function: int, variables: Mapping[str, object]) -> None:
        recorder = self._session.recorder
        if recorder is None or recorder is not self._recorder or recorder.is_cut:
            return
        if recorder.role.role != "main" or not recorder.active:
            return
        try:
            for name, value in list(variables.items()):
                if name.startswith("_") or name in _OF_IPYTHON or issubclass(type(value), _NO_DATA):
                    continue
                from samebits.frameworks.python.values import arrays_in  # which takes a while

                if parts := list(islice(arrays_in(value, self._session.blank), _MOST_PARTS)):
                    held = Variable(file, function, name, recorder.mark.steps, parts)
                    self._outputs.note_variable(held)
        except Exception as error:
            self._session.fail(error)
