"""Records each call of a `tf.function` at its boundary: its arguments, variables and results."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction

from samebits.frameworks.arrays.rows import Call, Origin, Value
from samebits.frameworks.arrays.sketches import Named
from samebits.frameworks.tensorflow import replay, tensors
from samebits.frameworks.tensorflow.eager import on_copies
from samebits.frameworks.tensorflow.graphs import Program, is_for_xla, program_of
from samebits.frameworks.tensorflow.passes import Gradients
from samebits.frameworks.tensorflow.side_effects import SideEffects
from samebits.frameworks.tensorflow.tensors import RESOURCE, variable_of
from samebits.frameworks.tensorflow.tracer import Lines, Tracer, parameters_among
from samebits.probe.patches import Function
from samebits.probe.recorder import Recorder
from samebits.probe.sites import Where
from samebits.trace import events

_DECORATION = re.compile(r"^(__inference_|__forward_|__backward_)+|(_\d+)+$")


class Functions:
    """The hook that records each call of a `tf.function` that is made from eager code."""

    def __init__(self, tracer: Tracer, side_effects: SideEffects) -> None:
        self._tracer, self._provenance, self._side_effects = tracer, tracer.provenance, side_effects
        tracer.session.patches.wrap(AtomicFunction, "call_flat", self._call)

    def _call(self, call_flat: Function, function: Any, /, *args: Any) -> Any:
        tracer, provenance = self._tracer, self._provenance
        if not context.executing_eagerly() or (recorder := provenance.recorder()) is None:
            return call_flat(function, *args)
        tracer.on_first_use()
        begun = None
        with provenance.quiet:
            program = program_of(function)
            written = [args[n] for n in program.written_inputs if variable_of(args[n])]
            begun = self._begin(recorder, function, program, args, written, call_flat)
        if begun is None:
            return provenance.unwatched(call_flat, function, *args)
        call, inputs = begun
        if program.has_side_effects:
            readable = list(filter(tensors.has_bytes, args))
            self._side_effects.record_inputs(call.origin, program, readable)
        if provenance.sketches.is_on:
            with provenance.quiet, provenance.sketches.looking():
                self._sketch_inputs(program, args, call.origin)
        is_a_pass = program.has_backward or not parameters_among(written)
        with tracer.shaker.calling(args, is_a_pass) as given:
            if provenance.sketches.is_due() and program.sources:
                with provenance.quiet, provenance.sketches.looking():
                    self._sketch_passes(function, program, given, call.origin)
            with self._side_effects.watching_python(call.origin, program):
                results = provenance.unwatched(call_flat, function, *given)
        lines = _lines_of_writes(program, args) if provenance.sketches.is_on else None
        if provenance.has_rows:
            with provenance.quiet:
                outputs = [t for t in results or () if t._datatype_enum() != RESOURCE]
                # It may hold parameters as constants.
                provenance.write(call, inputs, [*outputs, *written], learned=True)
        if program.has_backward and tracer.thread.backward_from is None:
            tracer.differentiated(getattr(source, "_handle", source) for source in program.sources)
            tracer.step(written, call.origin.where, lines)
        elif written:
            tracer.written(written, call.origin.where, lines)
        if program.saves:
            saved = [tensor for tensor in args if variable_of(tensor)]
            provenance.outcome(call.origin._replace(op=events.SAVE), saved)
        return results

    def _sketch_inputs(self, program: Program, args: Sequence[Any], origin: Origin) -> None:
        sketches = self._provenance.sketches
        sketches.computes_in(program.dtypes)
        if handles := parameters_among(getattr(s, "_handle", s) for s in program.sources):
            self._tracer.sizes.meet(handles, origin.where)
            given = args[: len(args) - len(program.graph.internal_captures)]
            batch = [t for t in given if t.dtype.is_numeric and t.shape.rank]
            sketches.batch(origin.op.rpartition(":")[2], batch, origin.where)

    def _sketch_passes(
        self, function: Any, program: Program, args: Sequence[Any], origin: Origin
    ) -> None:
        sketches, sizes = self._provenance.sketches, self._tracer.sizes
        if not parameters_among(getattr(s, "_handle", s) for s in program.sources):
            return
        if (gradients := vars(function).get("_samebits_gradients")) is None:
            gradients = Gradients(program, is_for_xla(function.cached_definition))
            function._samebits_gradients = gradients
        if not gradients.is_whole:
            sketches.miss(f"the gradients inside `{origin.op.rpartition(':')[2]}` are out of sight")
            return
        losses, slopes = [], []
        for handle, value, where in gradients.run(args):
            if handle is None:
                losses.append(Named("", value, where))
            elif parameters_among([handle]):
                slopes.append(sizes.named(handle, where)._replace(array=value))
        sketches.backward(losses, slopes, origin.where)

    def _begin(
        self,
        recorder: Recorder,
        function: Any,
        program: Program,
        args: Sequence[Any],
        written: Sequence[Any],
        call_flat: Function,
    ) -> tuple[Call, list[Value]]:
        tracer, provenance = self._tracer, self._provenance
        origin = tracer.locate(f"tf.function::{_DECORATION.sub('', function.name.decode())}")
        if origin.phase == "setup" and program.has_backward:
            origin = origin._replace(phase="forward")
        if not provenance.has_rows:
            return Call(recorder, origin), []
        call = Call(recorder, origin, program.key)
        inputs = [
            provenance.read(call, t) for t in args if tensors.has_bytes(t) or provenance.known(t)
        ]
        for inner, why in program.hazards(origin, lambda: is_for_xla(function.cached_definition)):
            tracer.forecast.count(recorder, inner, why)
        run_on_copies = partial(on_copies, lambda copies: call_flat(function, *copies), args)
        again = run_on_copies if program.is_repeatable else None
        if (program.graph.outputs or written) and tracer.zoomer.is_due(origin):
            replay.zoom(tracer, call, program, args, again)
        for watcher in tracer.watchers:
            watcher(call, again, partial(replay.take_apart, program, args, origin))
        return call, inputs


def _lines_of_writes(program: Program, args: Sequence[Any]) -> Lines:
    inputs = program.graph.inputs
    writers = {id(args[n]): program.written[inputs[n].op.name] for n in program.written_inputs}
    return {
        key: op._samebits.where if hasattr(op, "_samebits") else Where()
        for key, op in writers.items()
    }
