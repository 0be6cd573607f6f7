"""Watches the first calls of each top-level model in a checked program."""

from __future__ import annotations

import os
import threading
import weakref
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from samebits.errors import SamebitsError
from samebits.frameworks.torch import compiler, digest
from samebits.frameworks.torch.batch.outputs import deviation_between
from samebits.frameworks.torch.module_calls import ModuleCalls
from samebits.frameworks.torch.recording.memory import Provenance
from samebits.frameworks.torch.recording.outcomes import Outcomes, inspecting
from samebits.frameworks.torch.structures import tensors_of
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.probe.settings import BATCH
from samebits.trace.events import BatchTest, ModelTensors, Note

_CALLS_WATCHED = 3
_MOST_ROWS = 64
_EQUAL_ROWS = (
    "warning: {} at {} was given equal rows and returned unequal ones, which no seed fixes; "
    "`--vary batch` finds the cause"
)
_COMPILED = (
    "models that were first called after torch.compile began were not tested for their batch"
)


class Models:
    """The watcher of top-level module calls.

    If a batch test is asked for, it tests each model at its first call. Otherwise it warns when
    equal rows give unequal results. It also records the names of each model's tensors.
    """

    def __init__(
        self, session: Session, outcomes: Outcomes, provenance: Provenance, calls: ModuleCalls
    ) -> None:
        self._session, self._outcomes, self._provenance = session, outcomes, provenance
        self._calls: weakref.WeakKeyDictionary[Module, int] = weakref.WeakKeyDictionary()
        self._thread = threading.local()
        calls.watch(self._call)
        compiler.before_each_frame(self._note_compiling, session.patches)

    def _note_compiling(self) -> None:
        if self._session.recorder is not None and self._session.steering.batch_test:
            self._session.recorder.once(Note(_COMPILED))

    def _call(self, run: Function, module: Module, /, *args: Any, **kwargs: Any) -> Any:
        if getattr(self._thread, "is_inside", False) or torch._C._is_tracing():
            return run(module, *args, **kwargs)
        self._thread.is_inside = True
        try:
            if (nth := self._count(module)) is None:
                return run(module, *args, **kwargs)
            if nth == 0 and self._session.recording.level == "ops":
                self._name_tensors(module)
            if self._session.steering.batch_test:
                if nth == 0:
                    self._test(module, args, kwargs)
                return run(module, *args, **kwargs)
            if BATCH in self._session.steering.vary:  # its own test tells more than the warning
                return run(module, *args, **kwargs)
            return self._run_watching(run, module, args, kwargs)
        finally:
            self._thread.is_inside = False

    def _count(self, module: Module) -> int | None:
        """Count a call, and return its number if it is one of a model's first calls.

        A module with no parameter or buffer, such as a loss or a transform, is no model.
        """
        if type(module).__hash__ is None or (nth := self._calls.get(module, 0)) >= _CALLS_WATCHED:
            return None
        is_model = (
            next(module.parameters(), None) is not None or next(module.buffers(), None) is not None
        )
        self._calls[module] = nth + 1 if is_model else _CALLS_WATCHED
        return nth if is_model and self._outcomes.recorder() else None

    def _name_tensors(self, module: Module) -> None:
        """Record which rows are a model's tensors, so that one left unfilled can be named."""
        assert self._session.recorder is not None
        with inspecting(self._session):
            rows = {
                f"{type(module).__name__}.{name}": last[0]
                for name, tensor in (*module.named_parameters(), *module.named_buffers())
                if not torch.nn.parameter.is_lazy(tensor) and _is_plain(tensor)
                if (last := self._provenance.block(tensor).last)
            }
            self._session.recorder.event(ModelTensors(rows))

    def _test(self, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        from samebits.frameworks.torch.batch.diagnosis import diagnose
        from samebits.frameworks.torch.batch.inputs import Inputs
        from samebits.frameworks.torch.repro.capture import quietly

        recorder, name = self._session.recorder, f"{type(module).__name__} at {_here()}"
        capture = self._session.recording.capture
        assert recorder is not None
        recorder.active = False  # these calls are not the program's
        try:
            test, repro = diagnose(
                module, Inputs(args, kwargs, 0), self._session.steering.batch_test == "training"
            )
            if capture and test.findings:
                with quietly(self._session):
                    if isinstance(repro, str):
                        raise SamebitsError(repro)
                    repro.save(capture.folder)
        except Exception as error:
            test = BatchTest([], [], False, str(error).partition("\n")[0], 0, [])
        finally:
            recorder.active = True
        recorder.event(test._replace(model=name))

    def _run_watching(
        self, run: Function, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        size, state = 0, None
        groups: list[list[int]] = []
        with inspecting(self._session):
            size, groups = _equal_rows([t for _, t in tensors_of([args, kwargs])])
            state = torch.get_rng_state() if groups else None
        result = run(module, *args, **kwargs)
        with inspecting(self._session):
            has_drawn = state is not None and not torch.equal(state, torch.get_rng_state())
            outputs = [t for _, t in tensors_of(result) if _has_rows(t) and len(t) == size]
            gaps = [
                deviation_between([t[rows[0]] for t in outputs], [t[n] for t in outputs])
                for rows in groups
                for n in rows[1:]
            ]
            # Some equal rows may be the steps of a sequence, whose results ought to differ.
            are_all_equal = len(groups) == 1 and len(groups[0]) == min(size, _MOST_ROWS)
            if not has_drawn and any(gap and (gap.is_rounding or are_all_equal) for gap in gaps):
                assert self._session.recorder is not None
                warning = _EQUAL_ROWS.format(type(module).__name__, _here())
                self._session.recorder.once(Note(warning))
        return result


def _here() -> str:
    where = sites.locate()
    if not where.file:
        return "a place outside your code"
    return f"{os.path.basename(where.file)}:{where.line}"


def _is_plain(tensor: Tensor) -> bool:
    return digest.is_dense(tensor) and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)


def _has_rows(tensor: Tensor) -> bool:
    return _is_plain(tensor) and tensor.dim() > 0


def _equal_rows(tensors: list[Tensor]) -> tuple[int, list[list[int]]]:
    """Return the batch size, and the groups of equal rows."""
    batched = [tensor for tensor in tensors if _has_rows(tensor) and len(tensor) > 1]
    if len({len(tensor) for tensor in batched}) != 1:
        return 0, []
    rows = [
        [digest.of_tensor(t[n]) for t in batched] for n in range(min(len(batched[0]), _MOST_ROWS))
    ]
    groups = defaultdict(list)
    for n, digests in enumerate(rows):
        groups[tuple(map(int, digests))].append(n)
    return len(batched[0]), [group for group in groups.values() if len(group) > 1]
