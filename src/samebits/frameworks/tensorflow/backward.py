"""Follows backward passes, and notes on each operation of a graph where it came from."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import backprop, context, execute, imperative_grad
from tensorflow.python.framework import ops
from tensorflow.python.framework.indexed_slices import IndexedSlices
from tensorflow.python.ops import gradients_util

from samebits.frameworks.arrays.rows import Call
from samebits.frameworks.arrays.sketches import Named
from samebits.frameworks.tensorflow import tensors
from samebits.frameworks.tensorflow.tensors import variable_of
from samebits.frameworks.tensorflow.tracer import Tracer, name_of, parameters_among
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.sites import Where
from samebits.trace.events import Loss

_LEAST_SWEEP = 1024


class Backward:
    """The hooks on tapes and graphs that give each backward operation its forward line."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        # A tape hands a gradient function the very tuple of attributes that it was given.
        self._lines: dict[int, tuple[object, Where]] = {}
        self._sweep_at = _LEAST_SWEEP
        patches = tracer.session.patches
        patches.wrap(imperative_grad, "imperative_grad", self._along_tape)
        patches.wrap(gradients_util, "_GradientsHelper", self._along_graph)
        patches.wrap(ops.Graph, "_create_op_internal", self._create_operation)
        if tracer.provenance.has_rows:
            patches.wrap(execute, "record_gradient", self._record)
            register = pywrap_tfe.TFE_Py_RegisterGradientFunction
            register(self._differentiate)
            patches.on_close(lambda: register(backprop._gradient_function))

    def remember(self, attributes: object, where: Where) -> None:
        """Keep a taped operation's line, to be found by its attributes in the backward pass."""
        self._lines[id(attributes)] = attributes, where
        if len(self._lines) > self._sweep_at:
            # What only its entry, and this count, refer to is on no tape.
            entries = list(self._lines.items())
            self._lines = {key: entry for key, entry in entries if sys.getrefcount(entry[0]) > 2}
            self._sweep_at = max(_LEAST_SWEEP, 2 * len(self._lines))

    def _record(self, record: Function, op: str, inputs: Any, attributes: Any, /, *a: Any) -> None:
        record(op, inputs, attributes, *a)
        if attributes:
            self.remember(attributes, self._tracer.locate(op).where)

    def _differentiate(self, op: str, attributes: object, *args: Any) -> Any:
        thread = self._tracer.thread
        before, thread.forward = thread.forward, self._lines.get(id(attributes), (None, None))[1]
        try:
            return backprop._gradient_function(op, attributes, *args)
        finally:
            thread.forward = before

    @contextmanager
    def _backward(self) -> Iterator[None]:
        thread = self._tracer.thread
        before, thread.backward_from = thread.backward_from, sites.locate()
        try:
            yield
        finally:
            thread.backward_from = before

    def _along_tape(
        self, run: Function, tape: Any, targets: Any, sources: Any, /, **options: Any
    ) -> Any:
        with self._backward():
            gradients = run(tape, targets, sources, **options)
        found = [pair for pair in zip(sources, gradients, strict=True) if pair[1] is not None]
        if not context.executing_eagerly():
            _note_in_graph(found, targets)
        elif recorder := self._tracer.provenance.recorder():
            self._tracer.differentiated(source for source, _ in found)
            with self._tracer.provenance.quiet:
                if len(targets) == 1 and targets[0].shape == () and targets[0].dtype.is_floating:
                    loss = float(tensors.on_host(targets[0]))
                    recorder.with_next(Loss(recorder.mark.steps, loss))
                self._sketch(targets, found)
                if self._tracer.zoomer.is_armed:
                    origin = self._tracer.locate("gradient")
                    finish_zoom(self._tracer, Call(recorder, origin), [], named(found))
        return gradients

    def _sketch(self, targets: Sequence[Any], found: list[tuple[Any, Any]]) -> None:
        sizes, sketches = self._tracer.sizes, self._tracer.provenance.sketches
        if sketches.is_on and (pairs := [pair for pair in found if parameters_among(pair[:1])]):
            where = sites.locate()
            sizes.meet([handle for handle, _ in pairs], where)
            losses = [Named("", target) for target in targets if target.shape == ()]
            slopes = (sizes.named(handle)._replace(array=slope) for handle, slope in pairs)
            sketches.backward(losses, slopes, where)

    def _along_graph(self, run: Function, targets: Any, sources: Any, /, *a: Any, **k: Any) -> Any:
        is_outermost = self._tracer.thread.backward_from is None
        with self._backward():
            gradients = run(targets, sources, *a, **k)
        # TensorFlow also differentiates the bodies of loops and functions this way.
        if is_outermost and "src_graph" not in k:
            listed = sources if isinstance(sources, (list, tuple)) else [sources]
            pairs = zip(listed, gradients, strict=False)
            _note_in_graph([pair for pair in pairs if pair[1] is not None], targets)
        return gradients

    def _create_operation(self, create: Function, graph: Any, /, *a: Any, **k: Any) -> Any:
        op = create(graph, *a, **k)
        forward = [graph._default_original_op, *(tensor.op for tensor in op.inputs)]
        lines = (source._samebits.where for source in forward if hasattr(source, "_samebits"))
        origin = self._tracer.locate(f"tf::{op.type}", lines)
        op._samebits = origin._replace(phase="forward") if origin.phase == "setup" else origin
        return op


def gradients_in(graph: Any) -> list[tuple[Any, Any]]:
    """Return each source that a graph differentiates, with its gradient."""
    return getattr(graph, "_samebits_gradients", [])


def losses_in(graph: Any) -> list[Any]:
    """Return the scalars from which a graph's backward passes start."""
    return getattr(graph, "_samebits_losses", [])


def named(gradients: Sequence[tuple[Any, Any]]) -> list[tuple[str, Any]]:
    """Replace the source in each pair of source and gradient by a name for the report."""
    return [(_name(source, nth), gradient) for nth, (source, gradient) in enumerate(gradients)]


def finish_zoom(
    tracer: Tracer,
    call: Call,
    results: Sequence[Any],
    gradients: Sequence[tuple[str, Any]],
    is_exact: bool = True,
) -> None:
    """Record the gradients and results of the call that was zoomed into, and close the zoomer."""
    dense = [g.values if isinstance(g, IndexedSlices) else g for _, g in gradients]
    values = [tracer.provenance.read(call, tensor) for tensor in (*dense, *results)]
    tracer.zoomer.close(call.origin, values, gradients, is_exact)


def _note_in_graph(gradients: list[tuple[Any, Any]], targets: Any) -> None:
    for target in targets if isinstance(targets, (list, tuple)) else [targets]:
        if isinstance(target, ops.SymbolicTensor) and target.shape.rank == 0:
            target.graph._samebits_losses = [*losses_in(target.graph), target]
    for source, gradient in gradients:
        if (graph := getattr(gradient, "graph", None)) is not None:
            graph._samebits_gradients = [*gradients_in(graph), (source, gradient)]


def _name(source: Any, nth: int) -> str:
    if variable := variable_of(source) or variable_of(getattr(source, "_handle", None)):
        return variable.name
    if isinstance(source, ops.EagerTensor) or not hasattr(source, "op"):
        return f"source {nth}"
    origin = getattr(source.op, "_samebits", None)
    return name_of(source.op.name, origin.where if origin else Where())
