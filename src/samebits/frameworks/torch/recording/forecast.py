"""Counts, line by line, the calls that would vary or raise on CUDA."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import compiler, digest
from samebits.frameworks.torch.cuda import conditions, hazards, portable, routes
from samebits.frameworks.torch.cuda.buffer import Later
from samebits.frameworks.torch.cuda.collisions import Suspicion
from samebits.frameworks.torch.cuda.conditions import Assessment
from samebits.frameworks.torch.kernels import overrides
from samebits.frameworks.torch.kernels.overrides import TORCH, Arguments, Op
from samebits.frameworks.torch.recording.call import Call
from samebits.frameworks.torch.recording.operators import Operator, tensors_in
from samebits.frameworks.torch.recording.outcomes import inspecting
from samebits.frameworks.torch.recording.tracer import Run, Tracer
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.recorder import Recorder
from samebits.probe.session import Session
from samebits.probe.sites import Where
from samebits.registry import is_compiled
from samebits.trace import events
from samebits.trace.events import VARIES, Note, Varies

_UNINSPECTED = (
    "the GPU hazards of torch {}.{} were not inspected, so they are forecast from its neighbours"
)
_MOST_REMEMBERED = 4096
_TOO_OLD = "before torch 2.9, attention and recurrent layers are forecast only in a run on a GPU"


@dataclass
class _Line:
    """One row of the table at one line of the program."""

    site: int
    row: hazards.Hazard
    is_cured: bool
    calls: int = 0
    unwritten: int = 0
    varies: Varies = "no"
    awaited: deque[tuple[Later, Varies]] = field(default_factory=deque)


class Forecast:
    """Matches each call with the table of GPU hazards, and records the counts for each line."""

    def __init__(self, session: Session, tracer: Tracer) -> None:
        self._session = session
        self._owner: Recorder | None = None
        self._lines: dict[object, _Line] = {}
        self._varying: dict[
            object, hazards.Hazard
        ] = {}  # examining data costs, so one "yes" is enough
        tracer.add_hook(
            lambda operator: bool(_rows_of(operator.name)), self._examine, _spares_dense
        )
        patches, recorder = session.patches, session.recorder
        assert recorder is not None
        compiler.before_each_frame(self._count_compiled, patches)
        if TORCH not in hazards.INSPECTED:
            recorder.once(Note(_UNINSPECTED.format(*TORCH)))
        if not overrides.ARE_POSSIBLE:
            recorder.once(Note(_TOO_OLD))
            return
        routes.watch(patches)
        for family in hazards.ABOVE_AUTOGRAD:
            for op in overrides.overloads_of(family):
                for key in routes.WITHOUT_CUDA:
                    overrides.add(op, key, self._examine_above_autograd, patches)

    def _examine(self, operator: Operator, run: Run, call: Call) -> Any:
        kind = call.where, call.module, call.key  # the key covers the plain arguments
        try:
            if row := self._varying.get(kind):
                self._count(call.name, call.where, row, True, call.module)
            elif (
                not call.is_loading_data
                and not _stays_on_host(call.args)
                and (found := _assess(operator, call))
            ):
                is_sure = self._count(call.name, call.where, *found, call.module)
                if is_sure and len(self._varying) < _MOST_REMEMBERED:
                    self._varying[kind] = found[0]
        except Exception as error:
            call.recorder.fail(error)
        return run(call)

    def _examine_above_autograd(self, op: Op, native: Function, arguments: Arguments) -> Any:
        result = native(arguments)
        with inspecting(self._session):
            outputs = [t for t in tensors_in(result) if t.grad_fn and not routes.is_placeholder(t)]
            name = op._schema.name
            if (
                outputs
                and not _stays_on_host(outputs)
                and (found := hazards.assess(_rows_of(name), arguments))
            ):
                counts = [partial(self._count, name, sites.locate(), *found)]

                def count_once(gradients: object) -> None:
                    while counts:
                        counts.pop()()

                for output in outputs:  # only a call that a gradient reaches is a hazard
                    output.grad_fn.register_prehook(count_once)  # type: ignore[union-attr]
        return result

    def _count_compiled(self) -> None:
        self._count("torch.compile", sites.locate(), hazards.COMPILED, "possibly")

    def _count(
        self,
        op: str,
        where: Where,
        row: hazards.Hazard,
        assessment: Assessment,
        module: str | None = None,
    ) -> bool:
        """Count one call, and tell whether its line is now known to vary."""
        recorder = self._session.recorder
        if recorder is None or not recorder.active or recorder.role.role == "loader":
            return False
        if recorder is not self._owner:  # the first call, or the first in a forked child
            self._owner, self._lines = recorder, {}
            recorder.closing_events.append(self._totals)
        is_cured = hazards.is_cured(row)
        key = op, where, module, row.call, is_cured
        if (line := self._lines.get(key)) is None:
            site = recorder.site(op, "arrival", where, module)
            line = self._lines[key] = _Line(site, row, is_cured)
        line.calls += 1
        line.unwritten += 1
        varies = _worst([_answer_now(assessment, line), _later_answers(line)])
        if line.calls == 1 or _worst([line.varies, varies]) != line.varies:
            line.varies = varies
            recorder.event(_event(line))  # at once, since the process may be killed
        return line.varies == "yes"

    def _totals(self) -> Iterator[events.Hazard]:
        digest.buffer.drain()
        for line in list(self._lines.values()):
            line.varies = _worst([line.varies, _later_answers(line)])
            yield _event(line)


def _assess(operator: Operator, call: Call) -> tuple[hazards.Hazard, Assessment] | None:
    op = operator.function
    arguments = Arguments.of(op, call.args, call.kwargs) if hasattr(op, "_schema") else Arguments()
    return hazards.assess(_rows_of(operator.name), arguments)


def _spares_dense(operator: Operator) -> bool:
    return all(row.condition in conditions.NEVER_ON_DENSE for row in _rows_of(operator.name))


def _worst(answers: list[Varies]) -> Varies:
    return max(answers, key=VARIES.index, default="no")


def _answer_now(assessment: Assessment, line: _Line) -> Varies:
    """Tell whether the call varies. An answer on a GPU is queued with the digests, as "no"."""
    holds, meaning = (
        (assessment.holds, "possibly") if isinstance(assessment, Suspicion) else (assessment, "yes")
    )
    if isinstance(holds, Tensor) and not holds.is_cpu:
        line.awaited.append((digest.buffer.add(holds, 0), meaning))  # type: ignore[arg-type]
        return "no"
    if isinstance(holds, Tensor):
        holds = bool(torch._C.TensorBase.item(holds))
    return "possibly" if holds == "possibly" else meaning if holds else "no"  # type: ignore[return-value]


def _later_answers(line: _Line) -> Varies:
    answers = []
    while line.awaited and line.awaited[0][0].value is not None:
        later, meaning = line.awaited.popleft()
        answers += [meaning] * (later.value != portable.OF_FALSE)
    return _worst(answers)


def _event(line: _Line) -> events.Hazard:
    row, calls, line.unwritten = line.row, line.unwritten, 0
    replaced = row.replaced and overrides.ARE_POSSIBLE
    return events.Hazard(
        line.site, calls, line.varies, row.under_flag, replaced, line.is_cured, row.when
    )


@cache
def _rows_of(name: str) -> list[hazards.Hazard]:
    if is_compiled(name):  # it was counted as it was compiled
        return []
    return hazards.hazards_of(name.removeprefix("aten::").removesuffix("_"))


def _stays_on_host(values: Any) -> bool:
    """In a run on a GPU, what the program does on the CPU is no hazard."""
    return torch.cuda.is_initialized() and all(tensor.is_cpu for tensor in tensors_in(values))
