"""Records `Session.run` at its boundary, and zooms by fetching more. It adds nothing to a graph."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from tensorflow.python.client.session import BaseSession
from tensorflow.python.framework import dtypes, ops

from samebits.frameworks.arrays.ledger import Call, Origin, Value, step_call
from samebits.frameworks.tensorflow import backward, eager, replay
from samebits.frameworks.tensorflow.graphs import Program
from samebits.frameworks.tensorflow.leaving import is_own_read
from samebits.frameworks.tensorflow.operations import kind_of
from samebits.frameworks.tensorflow.tensors import Fetched
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe.patches import Function
from samebits.probe.recorder import Recorder
from samebits.trace import events

_OP = "tf.graph::Session.run"
_MOST_PLANS = 256
_COLLECTIONS = ops.GraphKeys.GLOBAL_VARIABLES, ops.GraphKeys.LOCAL_VARIABLES


class _Plan(Program):
    """One combination of feeds, fetches and targets."""

    @cached_property
    def variables(self) -> list[Any]:
        """Those that it uses."""
        names = {op.name for op in self.ops}
        found = [v for key in _COLLECTIONS for v in self.graph.get_collection(key)]
        return [variable for variable in found if variable.op.name in names]

    @cached_property
    def changed(self) -> list[Any]:
        return [variable for variable in self.variables if variable.op.name in self.written]


class _Run:
    """One call of `Session.run`."""

    def __init__(self, run: Function, session: Any, feeds: Any, fetches: Any, targets: Any) -> None:
        graph = session.graph
        self._run, self._session, self._feeds, self._targets = run, session, feeds, targets
        self.fed = [(_tensor(graph, output), value) for output, value in feeds.items()]
        self.fetched = [_tensor(graph, output) for output in fetches]
        self.targets = [graph._get_operation_by_tf_operation(target) for target in targets]

    def fetch(
        self, tensors: Sequence[Any], is_fed: bool = False, is_whole: bool = False
    ) -> list[Any]:
        """Only what these need is run, unless `is_whole` adds the call's targets."""
        outputs = [tensor._as_tf_output() for tensor in tensors]
        feeds, targets = self._feeds if is_fed else {}, self._targets if is_whole else []
        return (
            list(self._run(self._session, None, feeds, outputs, targets, None)) if outputs else []
        )


class Sessions:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer, self._ledger = tracer, tracer.ledger
        tracer.session.patches.wrap(BaseSession, "_call_tf_sessionrun", self._call)

    def _call(
        self, original: Function, session: Any, options: Any, feeds: Any, fetches: Any, /, *a: Any
    ) -> Any:
        ledger, call = self._ledger, partial(original, session, options, feeds, fetches, *a)
        if (recorder := ledger.recorder()) is None:
            return call()
        run = zoomed = None
        with ledger.quiet:
            run = _Run(original, session, feeds, fetches, a[0])
            plan, origin = _plan_of(session, run), self._tracer.locate(_OP)
            origin = origin._replace(phase="forward") if plan.has_backward else origin
            stored = vars(session).setdefault("_samebits_variables", {})
            if (run.fetched or plan.changed) and self._tracer.lens.is_due(origin):
                zoomed = self._zoom(Call(recorder, origin), plan, run, stored)
            if self._tracer.watchers:
                self._offer_repeat(Call(recorder, origin), plan, run)
        results = ledger.unwatched(call) if zoomed is None else zoomed
        try:
            if run is not None and ledger.recorder():
                self._record(recorder, origin, plan, run, stored, results)
        except Exception as error:
            recorder.fail(error)
        return results

    def _offer_repeat(self, call: Call, plan: _Plan, run: _Run) -> None:
        """Without its updates, which cannot be undone: what goes into them is repeated instead."""
        ends = [*run.fetched, *_updates_of(plan)]
        part = Program(plan.graph, [end.op for end in ends], [tensor for tensor, _ in run.fed])
        if ends and part.is_repeatable and not part.written:
            for watcher in self._tracer.watchers:
                watcher(call, lambda: list(map(Fetched, run.fetch(ends, is_fed=True))), None)

    def _record(
        self,
        recorder: Recorder,
        origin: Origin,
        plan: _Plan,
        run: _Run,
        stored: dict[str, Fetched],
        results: Sequence[Any],
    ) -> None:
        ledger = self._ledger
        outputs = [_fetched(t, value) for t, value in zip(run.fetched, results, strict=True)]
        parameters = [v for v in plan.changed if v.trainable and plan.has_backward]
        with ledger.quiet:
            changed = plan.changed if ledger.has_rows else parameters
            values = run.fetch([variable._as_graph_element() for variable in changed])
            now = {v.op.name: Fetched(value) for v, value in zip(changed, values, strict=True)}
            if ledger.has_rows:
                call = Call(recorder, origin, plan.key)
                held = [stored[v.op.name] for v in plan.variables if v.op.name in stored]
                given = [Fetched(value) for _, value in run.fed]
                inputs = [ledger.read(call, value) for value in (*given, *held)]
                ledger.write(call, inputs, [*outputs, *now.values()], learned=True)
                for inner, why in plan.hazards(origin, under_xla=False):
                    self._tracer.forecast.count(recorder, inner, why)
                stored.update(now)
            if parameters:
                call = step_call(recorder, origin.where)
                after = [ledger.read(call, now[variable.op.name]) for variable in parameters]
            for value in now.values():
                value.values = None  # only its row is needed from here on
        if plan.speaks:  # the variables are vouched for by the steps
            self._tracer.vouch_for_speech(origin, plan, [Fetched(value) for _, value in run.fed])
        if plan.saves:
            saved = run.fetch([variable._as_graph_element() for variable in plan.variables])
            ledger.leave(origin._replace(op=events.SAVE), [Fetched(value) for value in saved])
        elif outputs and not is_own_read():
            ledger.leave(origin._replace(op="Session.run"), outputs)
        if parameters and ledger.recorder():
            ledger.step(call, None, after, is_ordered=False)

    def _zoom(self, call: Call, plan: _Plan, run: _Run, stored: dict[str, Fetched]) -> list[Any]:
        """Make the program's own call, with every value on the way among its fetches."""
        ledger, graph = self._ledger, plan.graph
        found = {tensor.name: Fetched(value) for tensor, value in run.fed}
        wanted = [
            tensor
            for op in plan.ops
            if graph.is_fetchable(op) and op._control_flow_context is None
            for tensor in op.outputs
            if tensor.name not in found and _is_plain(tensor) and op.type not in ("Switch", "Merge")
        ]
        values = run.fetch([*run.fetched, *wanted], is_fed=True, is_whole=True)
        results, values = values[: len(run.fetched)], values[len(run.fetched) :]
        found |= {t.name: Fetched(value) for t, value in zip(wanted, values, strict=True)}
        behind: dict[str, list[Value]] = {}  # for the values that cannot be fetched
        for op in plan.ops:
            inner = Call(call.recorder, eager.origin_of(op, call.origin), replay.key_of(op))
            terms = sorted(op.inputs, key=lambda t: t.name) if op.type == "AddN" else op.inputs
            inputs = [ledger.read(inner, found[t.name]) for t in terms if t.name in found]
            inputs += [value for tensor in terms for value in behind.get(tensor.name, ())]
            if op.name in stored:
                inputs.append(ledger.read(inner, stored[op.name]))
            outputs = [found[tensor.name] for tensor in op.outputs if tensor.name in found]
            behind |= {t.name: inputs for t in op.outputs if t.name not in found}
            kind = kind_of(op.type)
            if (op.inputs or op.type == "Const") and not kind.delivers:
                ledger.write(inner, inputs, outputs, draws=kind.draws)
        gradients = [
            (name, found[gradient.name])
            for name, gradient in backward.named(backward.gradients_in(graph))
            if isinstance(gradient, ops.SymbolicTensor) and gradient.name in found
        ]
        ends = [found[t.name] for t in (*run.fetched, *_updates_of(plan)) if t.name in found]
        # More fetches leave Grappler less to fuse, and the call cannot be made twice to compare.
        backward.hand_over(self._tracer, call, ends, gradients, is_exact=False)
        return results


def _plan_of(session: Any, run: _Run) -> _Plan:
    plans: dict[object, _Plan] = vars(session).setdefault("_samebits_plans", {})
    fed = [tensor for tensor, _ in run.fed]
    key = tuple(tuple(part.name for part in parts) for parts in (fed, run.fetched, run.targets))
    if key not in plans:
        if len(plans) >= _MOST_PLANS:
            plans.clear()
        plans[key] = _Plan(session.graph, [*(t.op for t in run.fetched), *run.targets], fed)
    return plans[key]


def _updates_of(plan: _Plan) -> list[Any]:
    """What the graph writes into its variables, or updates them by."""
    writers = (op for op in plan.ops if "Apply" in op.type or op.type.startswith("Assign"))
    return [tensor for op in writers for tensor in op.inputs if _is_plain(tensor)]


def _tensor(graph: Any, output: Any) -> Any:
    return graph._get_operation_by_tf_operation(output.oper).outputs[output.index]


def _is_plain(tensor: Any) -> bool:
    return tensor.dtype not in (dtypes.resource, dtypes.variant) and not tensor.dtype._is_ref_dtype


def _fetched(tensor: Any, value: Any) -> Fetched:
    if tensor.dtype == dtypes.resource:
        return Fetched(None)
    return Fetched(np.array(value, object) if isinstance(value, bytes) else value)
