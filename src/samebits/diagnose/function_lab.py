"""Calls a function in this process for a check, each time from the same global random state."""

from __future__ import annotations

import copy
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import numpy.random  # so that its global generator has a state before the first call

from samebits.causes.lab import RunError
from samebits.compare.difference import Difference
from samebits.compare.soundness import problems_of
from samebits.diagnose import launch
from samebits.errors import SamebitsError
from samebits.probe import processes, sites, threads
from samebits.probe.session import FIRST_NAME, GlobalGenerator, Session
from samebits.probe.settings import Settings
from samebits.report.journal import Journal
from samebits.trace import digest
from samebits.trace.reader import Trace


class FunctionLab:
    has_fresh_processes = False

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        folder: Path,
    ) -> None:
        self.settings = Settings(checker=os.getpid(), spares_existing_models=True)
        self.runs = 0
        self.journal = Journal()
        self._function, self._args, self._kwargs, self._folder = function, args, kwargs, folder
        self._generators: dict[str, GlobalGenerator] = {}

    def run(self, purpose: str, settings: Settings, until: Difference | None = None) -> Trace:
        self.runs += 1
        trace, control = self._folder / f"trace-{self.runs}", self._folder / f"control-{self.runs}"
        trace.mkdir()
        control.mkdir()
        settings = settings._replace(control=str(control), trace=str(trace))
        self.journal.begin(purpose, settings)
        try:
            self._call(settings)
        except SamebitsError as error:
            raise RunError(str(error)) from error
        except Exception as error:
            launch.seal([], settings, 1)
            message = f"the function raised {error!r}\n{traceback.format_exc().strip()}"
            raise RunError(message, Trace(trace)) from error
        finally:
            for generator in self._generators.values():
                generator.set_state(generator.first_state)
        launch.seal([], settings, 0)
        result = Trace(trace)
        if problem := next(problems_of(result), None):
            raise RunError(problem)
        return result

    def _call(self, settings: Settings) -> None:
        args, kwargs = _with_fresh_arrays(self._args), _with_fresh_arrays(self._kwargs)
        session = Session(settings, FIRST_NAME, began_with_process=False)
        assert session.recorder is not None
        try:
            processes.follow_forks(session)
            processes.Endings(session)
            threads.follow(session)
            session.install()
            _record_result(session, self._function(*args, **kwargs), set())
        finally:
            session.recorder.finish()
            session.patches.close()
            self._generators = session.generators | self._generators


def _with_fresh_arrays(value: Any) -> Any:
    """A function that writes to an array it is given must not spoil it for the next call."""
    if type(value) in (list, tuple):
        return type(value)(map(_with_fresh_arrays, value))
    if type(value) is dict:
        return {key: _with_fresh_arrays(item) for key, item in value.items()}
    if hasattr(type(value), "__dlpack__") and type(value).__name__ != "Parameter":
        with suppress(RuntimeError):  # a tensor in the middle of a graph
            return copy.deepcopy(value)
    return value


def _record_result(session: Session, value: Any, seen: set[int]) -> None:
    assert session.recorder is not None
    if (plain := _digest_of_plain(value)) is not None:
        session.recorder.outcome(
            session.recorder.site("return", "outcome", sites.locate()), plain, []
        )
    elif id(value) not in seen and not any(o.returned(value) for o in session.outcomes.values()):
        for part in _parts(value):
            _record_result(session, part, seen | {id(value)})


def _parts(value: Any) -> Iterable[object]:
    if isinstance(value, (list, tuple, Mapping)):
        return value.values() if isinstance(value, Mapping) else value
    if is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in fields(value)]
    # A library's objects are full of timers and addresses.
    file = getattr(sys.modules.get(type(value).__module__), "__file__", None)
    is_users = sites.owners[file][0] is sites.USER if file else type(value).__module__ == "__main__"
    return (
        getattr(value, "__dict__", {}).values()
        if is_users or type(value) is SimpleNamespace
        else ()
    )


def _digest_of_plain(value: object) -> int | None:
    if isinstance(value, (np.ndarray, np.generic)) and not value.dtype.hasobject:
        return digest.of_values((str(value.dtype), value.shape, digest.of_bytes(value.tobytes())))
    return digest.of_values(value) if isinstance(value, (int, float, complex, str, bytes)) else None
