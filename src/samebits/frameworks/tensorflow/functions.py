"""Records each call of a `tf.function` at its boundary: its arguments, variables and results."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction

from samebits.frameworks.arrays.rows import Call, Value
from samebits.frameworks.tensorflow import replay, tensors
from samebits.frameworks.tensorflow.eager import on_copies
from samebits.frameworks.tensorflow.graphs import Program, is_for_xla, program_of
from samebits.frameworks.tensorflow.side_effects import SideEffects
from samebits.frameworks.tensorflow.tensors import RESOURCE, variable_of
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe.patches import Function
from samebits.probe.recorder import Recorder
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
        with self._side_effects.watching_python(call.origin, program):
            results = provenance.unwatched(call_flat, function, *args)
        if provenance.has_rows:
            with provenance.quiet:
                outputs = [t for t in results or () if t._datatype_enum() != RESOURCE]
                # It may hold parameters as constants.
                provenance.write(call, inputs, [*outputs, *written], learned=True)
        if program.has_backward and tracer.thread.backward_from is None:
            tracer.differentiated(getattr(source, "_handle", source) for source in program.sources)
            tracer.step(written, call.origin.where)
        elif written:
            tracer.written(written, call.origin.where)
        if program.saves:
            saved = [tensor for tensor in args if variable_of(tensor)]
            provenance.outcome(call.origin._replace(op=events.SAVE), saved)
        return results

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
