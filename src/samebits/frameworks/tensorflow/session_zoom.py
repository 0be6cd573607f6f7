"""Looks inside a `Session.run` by fetching more."""

from __future__ import annotations

from typing import Any

from tensorflow.python.framework import ops

from samebits.frameworks.arrays.rows import Call, Value
from samebits.frameworks.tensorflow import backward, eager, replay
from samebits.frameworks.tensorflow.graphs import terms_of
from samebits.frameworks.tensorflow.operations import kind_of
from samebits.frameworks.tensorflow.session_runs import Plan, Run, is_plain, updates_of
from samebits.frameworks.tensorflow.tensors import Fetched
from samebits.frameworks.tensorflow.tracer import Tracer


def zoom(tracer: Tracer, call: Call, plan: Plan, run: Run, stored: dict[str, Fetched]) -> list[Any]:
    """Make the program's own call, with every value on the way among its fetches."""
    provenance, graph = tracer.provenance, plan.graph
    found = {tensor.name: Fetched(value) for tensor, value in run.fed}
    wanted = [
        tensor
        for op in plan.ops
        if graph.is_fetchable(op) and op._control_flow_context is None
        for tensor in op.outputs
        if tensor.name not in found and is_plain(tensor) and op.type not in ("Switch", "Merge")
    ]
    values = run.fetch([*run.fetched, *wanted], is_fed=True, is_whole=True)
    results, values = values[: len(run.fetched)], values[len(run.fetched) :]
    found |= {t.name: Fetched(value) for t, value in zip(wanted, values, strict=True)}
    behind: dict[str, list[Value]] = {}  # for the values that cannot be fetched
    for op in plan.ops:
        inner = Call(call.recorder, eager.origin_of(op, call.origin), replay.key_of(op))
        terms = terms_of(op)
        inputs = [provenance.read(inner, found[t.name]) for t in terms if t.name in found]
        inputs += [value for tensor in terms for value in behind.get(tensor.name, ())]
        if op.name in stored:
            inputs.append(provenance.read(inner, stored[op.name]))
        outputs = [found[tensor.name] for tensor in op.outputs if tensor.name in found]
        behind |= {t.name: inputs for t in op.outputs if t.name not in found}
        kind = kind_of(op.type)
        if (op.inputs or op.type == "Const") and not kind.delivers:
            provenance.write(inner, inputs, outputs, draws=kind.draws)
    gradients = [
        (name, found[gradient.name])
        for name, gradient in backward.named(backward.gradients_in(graph))
        if isinstance(gradient, ops.SymbolicTensor) and gradient.name in found
    ]
    ends = [found[t.name] for t in (*run.fetched, *updates_of(plan)) if t.name in found]
    # More fetches leave Grappler less to fuse, and the call cannot be made twice to compare.
    backward.finish_zoom(tracer, call, ends, gradients, is_exact=False)
    return results
