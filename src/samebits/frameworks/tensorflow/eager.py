"""Records eager operations, through the callback that TensorFlow runs after each."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

from tensorflow.python.eager import context, execute, record

from samebits.frameworks.arrays.rows import Call, Origin
from samebits.frameworks.tensorflow import hazards, tensors
from samebits.frameworks.tensorflow.backward import Backward
from samebits.frameworks.tensorflow.operations import Kind, kind_of
from samebits.frameworks.tensorflow.tensors import RESOURCE, variable_of
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.recorder import Recorder
from samebits.trace import digest, events

_ADDRESS = re.compile(r"0x[0-9A-Fa-f]+")


class Eager:
    """The callback that records each eager operation, in every thread."""

    def __init__(self, tracer: Tracer, backward: Backward) -> None:
        self.callbacks = 0
        self._tracer, self._backward, self._provenance = tracer, backward, tracer.provenance
        self._repeats = tracer.session.steering.repeat is not None
        patches = tracer.session.patches
        patches.set(execute, "execute", execute.execute_with_callbacks)
        patches.wrap(threading.Thread, "_bootstrap_inner", self._run_thread)
        context.context().add_op_callback(self._callback)
        patches.on_close(partial(context.context().remove_op_callback, self._callback))

    def _run_thread(self, run: Function, thread: threading.Thread, /) -> None:
        context.context().add_op_callback(self._callback)
        run(thread)

    def _callback(
        self,
        op: str | bytes,
        inputs: Sequence[Any],
        attributes: Any,
        outputs: Sequence[Any] | None,
        op_name: object = None,
        graph: object = None,
    ) -> None:
        self.callbacks += 1
        if graph is not None or (recorder := self._provenance.recorder()) is None:
            return
        try:
            self._see(recorder, os.fsdecode(op), inputs, attributes, outputs or ())
        except Exception as error:
            recorder.fail(error)

    def _see(
        self,
        recorder: Recorder,
        op: str,
        inputs: Sequence[Any],
        attributes: Any,
        outputs: Sequence[Any],
    ) -> None:
        self._tracer.on_first_use()
        written = [] if kind_of(op).only_reads else list(filter(variable_of, inputs))
        if self._provenance.has_rows:
            with self._provenance.quiet:
                self._record(recorder, op, inputs, attributes, outputs, written)
        if written:
            self._tracer.written(written, sites.locate())
        elif op == "SaveV2":
            saved = [tensor for tensor in inputs[3:] if tensor.dtype.is_numeric]
            self._provenance.outcome(self._tracer.locate(events.SAVE), saved)
        elif kind_of(op).writes_output and (output := _output_of(op, inputs)):
            self._provenance.outcome(self._tracer.locate(kind_of(op).name), output)

    def _record(
        self,
        recorder: Recorder,
        op: str,
        inputs: Sequence[Any],
        attributes: Any,
        outputs: Sequence[Any],
        written: list[Any],
    ) -> None:
        provenance, kind = self._provenance, kind_of(op)
        if op == "ReadVariableOp" and (value := provenance.known(inputs[0])):
            outputs[0]._samebits = value._replace(learned=True)
            return
        known = (value.where for tensor in inputs if (value := provenance.known(tensor)))
        origin = self._tracer.locate(kind.name, known)
        if kind.loads_data:
            origin = origin._replace(phase="data")
        elif written and origin.phase == "forward" and not record.could_possibly_record():
            origin = origin._replace(phase="optimizer")
        if attributes and record.could_possibly_record():
            self._backward.remember(attributes, origin.where)
        if op in hazards.SUSPECTS:
            settings = dict(zip(attributes[::2], attributes[1::2], strict=True))
            if why := hazards.why_refused(op, settings.get, inputs, under_xla=False):
                self._tracer.forecast.count(recorder, origin, why)
        # A variable gets its first value before it is known to be one.
        if op == "AssignVariableOp" and not written:
            inputs[0]._samebits = provenance.read(Call(recorder, origin), inputs[1])
            return
        text = repr((op, attributes))
        call = Call(recorder, origin, digest.of_bytes(_ADDRESS.sub("", text).encode()))
        if (outputs or written) and not kind.delivers:
            self._tracer.zoomer.is_due(origin)
        if self._repeats and kind.is_repeatable and not kind.loads_data and (outputs or written):
            # On the variables as they are now: a race does not depend on the values before it.
            pairs = zip(attributes[::2], attributes[1::2], strict=True) if attributes else ()
            given = tuple(part for pair in pairs if pair[1] is not None for part in pair)
            run = partial(tensors.run, op, len(outputs), attributes=given)
            for watcher in self._tracer.watchers:
                watcher(call, partial(on_copies, run, inputs), None)
        write(self._tracer, call, kind, inputs, outputs, written)


def _output_of(op: str, inputs: Sequence[Any]) -> list[Any]:
    """Return what an operation prints or writes, without file names, which may be temporary."""
    if op in ("PrintV2", "WriteFile"):
        return [inputs[-1]]
    return [tensor for tensor in inputs if op.startswith("Write") and tensor.dtype.is_floating]


def on_copies(run: Function, inputs: Sequence[Any]) -> list[Any]:
    """Call `run` with copies of the variables among the inputs, so that the program's own stay.

    Returns its results, followed by those copies.
    """
    copies = [tensors.copy_of(tensor) for tensor in inputs]
    return [*(run(copies) or ()), *filter(variable_of, copies)]


def write(
    tracer: Tracer,
    call: Call,
    kind: Kind,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    written: Sequence[Any],
) -> None:
    """Write the rows of one operation that has run. `written` are the variables that it changed."""
    provenance = tracer.provenance
    fresh = [tensor for tensor in outputs if tensor._datatype_enum() != RESOURCE]
    if kind.delivers:
        for tensor in filter(tensors.has_bytes, fresh):
            provenance.read(call, tensor)
        return
    # What a variable held before is unknown now, and an assignment does not depend on it.
    is_assigned = kind.name == "tf::AssignVariableOp"
    unread = [id(handle) for handle in written if is_assigned or not provenance.known(handle)]
    values = [
        provenance.read(call, tensor)
        for tensor in inputs
        if id(tensor) not in unread and (tensors.has_bytes(tensor) or provenance.known(tensor))
    ]
    learned = any(map(variable_of, inputs))
    provenance.write(call, values, [*fresh, *written], learned, kind.draws)


def origin_of(op: Any, outer: Origin) -> Origin:
    """Return the origin of an operation in a graph, filling its gaps from the calling site's.

    One that was loaded from a file has only its name to go by.
    """
    origin: Origin | None = getattr(op, "_samebits", None)
    is_backward = outer.phase == "backward" or op.name.startswith("gradient")
    origin = origin or outer._replace(op=kind_of(op.type).name)
    scope = op.name.removeprefix("gradient_tape/").removeprefix("gradients/").rpartition("/")[0]
    return Origin(
        origin.op,
        origin.where if origin.where.file else outer.where,
        "backward" if is_backward else origin.phase,
        scope if scope and "_grad" not in scope else outer.module,
    )
