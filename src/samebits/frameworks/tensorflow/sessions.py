"""Records `Session.run` at its boundary. It adds nothing to a graph."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from tensorflow.python.client.session import BaseSession
from tensorflow.python.framework import dtypes

from samebits.frameworks.arrays.rows import Call, Origin, step_call
from samebits.frameworks.tensorflow.graphs import Program
from samebits.frameworks.tensorflow.reads import is_own_read
from samebits.frameworks.tensorflow.session_runs import Plan, Run, plan_of, updates_of
from samebits.frameworks.tensorflow.session_zoom import zoom
from samebits.frameworks.tensorflow.side_effects import SideEffects
from samebits.frameworks.tensorflow.tensors import Fetched
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe.patches import Function
from samebits.probe.recorder import Recorder
from samebits.trace import events

_OP = "tf.graph::Session.run"


class Sessions:
    """The hook that records each `Session.run`: its feeds, its fetches and its variables."""

    def __init__(self, tracer: Tracer, side_effects: SideEffects) -> None:
        self._tracer, self._provenance, self._side_effects = tracer, tracer.provenance, side_effects
        tracer.session.patches.wrap(BaseSession, "_call_tf_sessionrun", self._call)

    def _call(
        self, original: Function, session: Any, options: Any, feeds: Any, fetches: Any, /, *a: Any
    ) -> Any:
        provenance, call = self._provenance, partial(original, session, options, feeds, fetches, *a)
        if (recorder := provenance.recorder()) is None:
            return call()
        plan = zoomed = None
        with provenance.quiet:
            run = Run(original, session, feeds, fetches, a[0])
            origin = self._tracer.locate(_OP)
            plan = plan_of(session, run)
            origin = origin._replace(phase="forward") if plan.has_backward else origin
            stored = vars(session).setdefault("_samebits_variables", {})
            if (run.fetched or plan.changed) and self._tracer.zoomer.is_due(origin):
                zoomed = zoom(self._tracer, Call(recorder, origin), plan, run, stored)
            if self._tracer.watchers:
                self._offer_repeat(Call(recorder, origin), plan, run)
        if plan is None:
            return call()
        with self._side_effects.watching_python(origin, plan):
            results = provenance.unwatched(call) if zoomed is None else zoomed
        try:
            if provenance.recorder():
                self._record(recorder, origin, plan, run, stored, results)
        except Exception as error:
            recorder.fail(error)
        return results

    def _offer_repeat(self, call: Call, plan: Plan, run: Run) -> None:
        """Offer to repeat the call, up to the inputs of its updates, which cannot be undone."""
        ends = [*run.fetched, *updates_of(plan)]
        part = Program(plan.graph, [end.op for end in ends], [tensor for tensor, _ in run.fed])
        if ends and part.is_repeatable and not part.written:
            for watcher in self._tracer.watchers:
                watcher(call, lambda: list(map(Fetched, run.fetch(ends, is_fed=True))), None)

    def _record(
        self,
        recorder: Recorder,
        origin: Origin,
        plan: Plan,
        run: Run,
        stored: dict[str, Fetched],
        results: Sequence[Any],
    ) -> None:
        provenance = self._provenance
        outputs = [_fetched(t, value) for t, value in zip(run.fetched, results, strict=True)]
        parameters = [v for v in plan.changed if v.trainable and plan.has_backward]
        with provenance.quiet:
            changed = plan.changed if provenance.has_rows else parameters
            values = run.fetch([variable._as_graph_element() for variable in changed])
            now = {v.op.name: Fetched(value) for v, value in zip(changed, values, strict=True)}
            if provenance.has_rows:
                call = Call(recorder, origin, plan.key)
                held = [stored[v.op.name] for v in plan.variables if v.op.name in stored]
                given = [Fetched(value) for _, value in run.fed]
                inputs = [provenance.read(call, value) for value in (*given, *held)]
                provenance.write(call, inputs, [*outputs, *now.values()], learned=True)
                for inner, why in plan.hazards(origin, lambda: False):
                    self._tracer.forecast.count(recorder, inner, why)
                stored.update(now)
            if parameters:
                call = step_call(recorder, origin.where)
                after = [provenance.read(call, now[variable.op.name]) for variable in parameters]
            for value in now.values():
                value.values = None  # only its row is needed from here on
        if plan.has_side_effects or plan.saves:
            values = run.fetch([variable._as_graph_element() for variable in plan.variables])
        if plan.has_side_effects:
            given = [Fetched(value) for _, value in run.fed]
            self._side_effects.record_inputs(origin, plan, [*given, *map(Fetched, values)])
        if plan.saves:
            provenance.outcome(origin._replace(op=events.SAVE), list(map(Fetched, values)))
        if outputs and not is_own_read():
            provenance.outcome(origin._replace(op="Session.run"), outputs)
        if parameters and provenance.recorder():
            provenance.sketches.end("the steps are taken in a `Session`")
            provenance.step(call, None, after, is_ordered=False)


def _fetched(tensor: Any, value: Any) -> Fetched:
    if tensor.dtype == dtypes.resource:
        return Fetched(None)
    return Fetched(np.array(value, object) if isinstance(value, bytes) else value)
