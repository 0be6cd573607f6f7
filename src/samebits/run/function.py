"""Calls a function in this process for a check, each time from the same global random state."""

from __future__ import annotations

import copy
import os
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy.random  # noqa: F401  # so that its global generator has a state before the first call

from samebits.compare.problems import problems_of
from samebits.errors import SamebitsError
from samebits.frameworks.python import adapter as python
from samebits.outputs.collect import collect
from samebits.probe import processes, threads
from samebits.probe.session import FIRST_NAME, GlobalGenerator, Session
from samebits.probe.settings import Recording, Settings, Supervision
from samebits.run import launch
from samebits.run.experiment import Experiment, RunError
from samebits.run.results import record_result
from samebits.trace.reader import Trace

# Runs a statement, and undoes it at the end of a `with` block.
Applier = Callable[[str], AbstractContextManager[object]]


class FunctionRunner:
    """Carries out experiments on a function. Every call goes to its end."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        folder: Path,
        apply: Applier,
    ) -> None:
        self._function, self._args, self._kwargs, self._folder = function, args, kwargs, folder
        self._apply = apply
        self._generators: dict[str, GlobalGenerator] = {}

    def run(self, experiment: Experiment) -> Trace:
        """Call the function once, and put the global generators back."""
        time.sleep(experiment.waits_a_second)
        control = tempfile.mkdtemp(dir=self._folder)
        (trace := Path(control, "trace")).mkdir()
        settings = Settings(
            control,
            experiment.modes,
            Recording(str(trace), experiment.level, keeps_text=True, describes=False, sizing=None),
            experiment.steering,
            Supervision(os.getpid(), restores_existing_models=True),
        )
        began = time.time()
        try:
            self._call(settings, experiment.statement)
        except SamebitsError as error:
            raise RunError(str(error)) from error
        except Exception as error:
            launch.seal([], settings, 1)
            message = f"the function raised {error!r}\n{traceback.format_exc().strip()}"
            raise RunError(message, Trace(trace)) from error
        finally:
            for generator in self._generators.values():
                generator.set_state(generator.first_state)
        launch.seal([], settings, 0, collect(settings, began, is_cut=False))
        result = Trace(trace)
        if problem := next(problems_of(result), None):
            raise RunError(problem)
        return result

    def _call(self, settings: Settings, statement: str | None) -> None:
        args, kwargs = _with_fresh_arrays(self._args), _with_fresh_arrays(self._kwargs)
        session = Session(settings, FIRST_NAME, began_with_process=False)
        assert session.recorder is not None
        try:
            processes.follow_forks(session)
            processes.Endings(session)
            threads.follow(session)
            python.attach(session)
            session.install()
            applied = self._apply(statement) if statement else nullcontext()
            with applied, session.holding_locals() as frames:
                if record_result(session, self._function(*args, **kwargs)):
                    frames.clear()  # it has said itself what its results are
        finally:
            session.recorder.finish()
            session.patches.close()
            self._generators = session.generators | self._generators


def _with_fresh_arrays(value: Any) -> Any:
    """Copy the arrays in a value, so that a call which writes to one cannot spoil the next."""
    if type(value) in (list, tuple):
        return type(value)(map(_with_fresh_arrays, value))
    if type(value) is dict:
        return {key: _with_fresh_arrays(item) for key, item in value.items()}
    if hasattr(type(value), "__dlpack__") and type(value).__name__ != "Parameter":
        with suppress(RuntimeError):  # a tensor in the middle of a graph
            return copy.deepcopy(value)
    return value
