"""Sketches the data, each module's output, the gradients, the parameters and what is read out."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from samebits.frameworks.sketches import BaseSketches
from samebits.frameworks.torch import digest, sketch
from samebits.frameworks.torch.module_calls import ModuleCalls
from samebits.frameworks.torch.recording.call import Call
from samebits.frameworks.torch.recording.context import Context
from samebits.frameworks.torch.recording.memory import Provenance
from samebits.frameworks.torch.recording.module_names import Names
from samebits.frameworks.torch.structures import stored_tensors
from samebits.frameworks.torch.unobserved import unobserved
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.recorder import Recorder
from samebits.probe.session import Session
from samebits.probe.sizes import Sizes
from samebits.trace.events import Phase, Sketch, SketchKind

# In one step, of each. Two runs compare only as far as they keep to the same limits.
_INNER_CALLS, _OUTER_CALLS, _OPERATIONS = 64, 1024, 50_000
_RESULTS = 4  # of one call
_KERNEL_CHOICES = "foreach", "fused", "capturable", "differentiable"


class Sketches(BaseSketches):
    """The sketches of PyTorch's tensors."""

    def __init__(
        self, session: Session, context: Context, provenance: Provenance, calls: ModuleCalls
    ) -> None:
        super().__init__(session)
        self._context, self._provenance = context, provenance
        self._calls, self._names, self._thread = calls, Names(), threading.local()
        self._follows_memory = session.recording.level == "ops"
        self._known: dict[int, tuple[str, weakref.ref[Tensor]]] = {}  # parameters, by id
        self._unnamed = 0
        self._stepped: dict[str, list[weakref.ref[Tensor]]] = {}  # since their last sketch
        self.before_model: Callable[[], object] = lambda: None
        calls.watch(self._call, session.recording.sizing is not None)

    def gradients(
        self,
        parameters: Sequence[Tensor],
        given: Sequence[Any] = (),
        scale: Any = None,
        group: Mapping[str, Any] | None = None,
    ) -> None:
        """Sketch the gradients of these parameters of a `group`, or those that are `given`."""
        if due := self._due():
            with self._looking():
                if new := [p for p in parameters if not self._name_of(p)]:
                    named = self._names.of_parameters()
                    for parameter in new:
                        self._meet(parameter, named.get(id(parameter), ("",))[0])
                factor = 1 if scale is None else 1 / float(scale)
                settings = _settings_of(group) if group else None
                gradients = given or [parameter.grad for parameter in parameters]
                for parameter, gradient in zip(parameters, gradients, strict=True):
                    if sketch.is_readable(gradient) and (name := self._name_of(parameter)):
                        self._put("gradient", name, due[0].mark.steps, gradient, factor, settings)

    def after_step(self, parameters: Sequence[Tensor], optimizer: str) -> None:
        """Sketch the parameters if the step was due, and prepare for the next."""
        if not (active := self._active()):
            return
        (recorder, sizes), step = active, active[0].mark.steps - 1
        if not self._stepped:
            recorder.closing_events.append(self._at_end)
        if sizes.is_due(step):
            self._stepped[optimizer] = []
            self._parameters(parameters, step)
            sizes.flush()
        elif not self._stepped.get(optimizer):
            self._stepped[optimizer] = list(map(weakref.ref, parameters))
        self._calls.watch(self._call, sizes.is_due(step + 1))

    def kept(self, name: str, tensor: Tensor) -> None:
        """Sketch a tensor that training has changed beside the parameters."""
        if (active := self._active()) and sketch.is_readable(tensor):
            with self._looking():
                self._put("kept", name, active[0].mark.steps - 1, tensor)

    def read(self, op: str, site: int, values: Sequence[Tensor]) -> None:
        """Sketch what a line reads out."""
        if self.is_read_due(site):
            with self._looking():
                for tensor in filter(sketch.is_readable, values):
                    form = sketch.eps_of(tensor), tensor.numel()
                    self.add_read(op, site, *form, partial(sketch.of_whole, tensor))

    def operation(self, call: Call, tensor: Tensor, row: int) -> None:
        """Sketch an operation's result, whose row has just been written."""
        if not (active := self._active()):
            return
        (recorder, sizes), step = active, active[0].mark.steps
        if step != sizes.sizing.operations_at or call.phase() in ("setup", "data"):
            return
        with self._looking():
            if sketch.is_readable(tensor) and sizes.allows(step, None, _OPERATIONS):
                shape, eps, rows = (sketch.width_of(tensor),), sketch.eps_of(tensor), [row]
                key = Sketch("operation", "", step, call.site("op"), shape, eps, True, rows)
                recorder.with_next(key._replace(**sketch.of_batch(tensor)._asdict()))

    def _call(self, run: Function, module: Module, /, *args: Any, **kwargs: Any) -> Any:
        outer = getattr(self._thread, "name", None)
        is_recomputed = torch._C._current_graph_task_id() != -1
        if is_recomputed or torch._C._is_tracing() or not self._active():
            return run(module, *args, **kwargs)
        if outer is None:
            self.before_model()
        name = outer
        if self._due():
            with self._looking():
                name = self._enter(module, outer, [args, kwargs])
        self._thread.name = name
        try:
            result = run(module, *args, **kwargs)
        finally:
            self._thread.name = outer
        if name and name != outer:  # else a wrapper has the same result
            is_final = outer is None and not torch.is_grad_enabled()
            with self._looking():
                self._batches("prediction" if is_final else "output", name, result, outer is None)
        return result

    def _enter(self, module: Module, outer: str | None, arguments: object) -> str:
        name, is_new = self._names.of_module(module, outer)
        if is_new:
            for known, parameter in self._names.of_parameters(name).values():
                self._meet(parameter, known)
        if outer is None:
            self._batches("data", name, arguments, True)
        return name

    def _batches(self, kind: SketchKind, name: str, value: object, is_outer: bool) -> None:
        if not (due := self._due()):
            return
        sizes, step = due[1], due[0].mark.steps
        name += "" if torch.is_grad_enabled() else " (no grad)"
        if not sizes.allows(step, (kind, name), _OUTER_CALLS if is_outer else _INNER_CALLS):
            return
        found = (t for t in stored_tensors(value) if sketch.is_readable(t) and not t.is_sparse)
        site = self._site("call", name, "data" if kind == "data" else "forward")
        for position, tensor in enumerate(islice(found, _RESULTS)):
            if kind == "data" and tensor.grad_fn is not None:  # it comes from another module
                continue
            form = (sketch.width_of(tensor),), sketch.eps_of(tensor), True, self._rows_of(tensor)
            sizes.add(
                Sketch(kind, f"{name}:{position}", step, site, *form), sketch.of_batch(tensor)
            )

    def _meet(self, parameter: Tensor, name: str) -> None:
        if self._name_of(parameter) or not sketch.is_readable(parameter):
            return
        self._unnamed += not name
        name = name or f"parameter {self._unnamed}"
        self._known[id(parameter)] = name, weakref.ref(parameter)
        weakref.finalize(parameter, self._known.pop, id(parameter), None).atexit = False
        assert self._session.recorder is not None
        self._put("initial", name, self._session.recorder.mark.steps, parameter)

    def _name_of(self, parameter: Tensor) -> str | None:
        return self._known.get(id(parameter), (None,))[0]

    def _parameters(self, parameters: Sequence[Tensor | None], step: int) -> None:
        with self._looking():
            for parameter in parameters:
                if parameter is not None and (name := self._name_of(parameter)):
                    self._put("parameter", name, step, parameter)

    def _at_end(self) -> list[Sketch]:
        if active := self._active():
            for parameters in self._stepped.values():
                self._parameters([each() for each in parameters], active[0].mark.steps - 1)
        return []

    def _put(
        self,
        kind: SketchKind,
        name: str,
        step: int,
        tensor: Tensor,
        factor: float = 1,
        settings: dict[str, float] | None = None,
    ) -> None:
        if not (active := self._active()):
            return
        phases: dict[SketchKind, Phase] = {"initial": "setup", "gradient": "backward"}
        site = self._site(kind, None, phases.get(kind, "optimizer"))
        form = tuple(tensor.shape), sketch.eps_of(tensor), sketch.is_sharded(tensor)
        key = Sketch(kind, name, step, site, *form, self._rows_of(tensor), settings=settings)
        active[1].put(key, sketch.of_whole(tensor).times(factor))

    def _site(self, op: str, module: str | None, phase: Phase) -> int:
        assert self._session.recorder is not None
        return self._session.recorder.site(op, "arrival", sites.locate(), module, phase)

    def _rows_of(self, tensor: Tensor) -> list[int]:
        local = digest.local_part(tensor)
        last = (
            self._follows_memory and digest.is_dense(local) and self._provenance.block(local).last
        )
        return [last[0]] if last else []

    def _active(self) -> tuple[Recorder, Sizes] | None:
        return None if self._context.is_capturing else super()._active()

    def _due(self) -> tuple[Recorder, Sizes] | None:
        active = self._active()
        return active if active and active[1].is_due(active[0].mark.steps) else None

    @contextmanager
    def _looking(self) -> Iterator[None]:
        try:
            with unobserved(), torch._C._DisableAutocast():
                yield
        except Exception as error:
            self.end(repr(error))


def _settings_of(group: Mapping[str, Any]) -> dict[str, float]:
    """Return the numbers and switches of an optimizer's group that bear on its update."""
    found = {}
    for name, value in group.items():
        parts = enumerate(value) if type(value) is tuple else [(None, value)]
        for position, part in parts if name not in _KERNEL_CHOICES else ():
            if isinstance(part, (int, float)) and math.isfinite(part):
                found[str(name) if position is None else f"{name}[{position}]"] = float(part)
    return found
