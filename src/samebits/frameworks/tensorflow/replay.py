"""Runs a function's graph again, one operation at a time, on copies of its variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tensorflow.python.framework import constant_op, dtypes, tensor_shape, tensor_util
from tensorflow.python.framework.indexed_slices import IndexedSlices

from samebits.frameworks.arrays.rows import Call, Origin
from samebits.frameworks.arrays.zoom import MOST_OPERATIONS
from samebits.frameworks.tensorflow import backward, eager, graphs, tensors
from samebits.frameworks.tensorflow.graphs import Program, bodies_of, terms_of
from samebits.frameworks.tensorflow.operations import kind_of
from samebits.frameworks.tensorflow.tensors import variable_of
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe.patches import Function
from samebits.trace import digest

# Gets an operation, its inputs and what computes it from inputs, and returns its outputs.
Visitor = Callable[[Origin, Any, list[Any], Function], list[Any]]


class Replay:
    """An interpreter of graphs that passes each operation to a visitor."""

    def __init__(self, visit: Visitor) -> None:
        self.gradients: list[tuple[str, Any]] = []  # of the first graph that takes any
        self._visit = visit
        self._operations = 0

    def run(self, program: Program, args: Sequence[Any], outer: Origin) -> list[Any]:
        """Evaluate a graph without printing or writing files, and return its outputs."""
        graph = program.graph
        values = {tensor.name: arg for tensor, arg in zip(graph.inputs, args, strict=False)}
        after_backward: set[str] = set()
        for op in program.ops:
            if op.type in ("Placeholder", "NoOp") or kind_of(op.type).writes_output:
                continue
            origin = eager.origin_of(op, outer)
            if origin.phase == "backward" or any(t.op.name in after_backward for t in op.inputs):
                after_backward.add(op.name)
                origin = origin._replace(phase="optimizer") if origin.phase == "forward" else origin
            outputs = self._evaluate(op, [values.get(t.name) for t in terms_of(op)], origin)
            values.update((t.name, value) for t, value in zip(op.outputs, outputs, strict=False))
        self.gradients = self.gradients or gradients_among(graph, values)
        return [values.get(tensor.name) for tensor in graph.outputs]

    def _evaluate(self, op: Any, inputs: list[Any], origin: Origin) -> list[Any]:
        bodies = bodies_of(op)
        if op.type in ("Identity", "IdentityN"):
            return inputs
        if op.type in graphs.CALLS:
            return self.run(bodies[0], inputs, origin)
        if op.type in graphs.BRANCHES:
            index = int(tensors.on_host(inputs[0]))
            return self.run(bodies[index if 0 <= index < len(bodies) else -1], inputs[1:], origin)
        while op.type in graphs.LOOPS and self._operations < MOST_OPERATIONS:
            if not tensors.on_host(self.run(bodies[0], inputs, origin)[0]):
                return inputs
            inputs = self.run(bodies[1], inputs, origin)
        self._operations += 1
        return self._visit(origin, op, inputs, partial(_compute, op))


def take_apart(program: Program, args: Sequence[Any], origin: Origin, visit: Visitor) -> list[Any]:
    """Replay a call on copies of its variables, passing each operation to `visit`."""
    return eager.on_copies(partial(Replay(visit).run, program, outer=origin), args)


def zoom(
    tracer: Tracer, call: Call, program: Program, args: Sequence[Any], again: Function | None
) -> None:
    """Replay the chosen call with a row for each operation, and give the zoomer its gradients.

    `again` makes the real call on copies, which shows whether the replay has the same bits.
    """

    def record(origin: Origin, op: Any, inputs: list[Any], compute: Function) -> list[Any]:
        kind, outputs = kind_of(op.type), compute(inputs)
        written = [] if kind.only_reads else list(filter(variable_of, inputs))
        inner = Call(call.recorder, origin, key_of(op))
        eager.write(tracer, inner, kind, inputs, outputs, written)
        return list(outputs)

    replay = Replay(record)
    results = eager.on_copies(partial(replay.run, program, outer=call.origin), args)
    results = [tensor for tensor in results if tensor is not None and tensors.has_bytes(tensor)]
    is_exact = again is not None and _digests(results) == _digests(again())
    backward.finish_zoom(tracer, call, results, replay.gradients, is_exact)


def key_of(op: Any) -> int:
    """Return a digest of an operation's type and public attributes."""
    attributes = sorted(item for item in op.node_def.attr.items() if not item[0].startswith("_"))
    return digest.of_values(
        [op.type, *(digest.of_bytes(value.SerializeToString()) for _, value in attributes)]
    )


def gradients_among(graph: Any, values: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the graph's gradients, with names, as far as `values` holds their tensors."""
    found = []
    for name, gradient in backward.named(backward.gradients_in(graph)):
        is_sliced = isinstance(gradient, IndexedSlices)
        parts = [gradient.values, gradient.indices, gradient.dense_shape] if is_sliced else []
        known = [values.get(getattr(tensor, "name", "")) for tensor in parts or [gradient]]
        if all(value is not None for value in known):
            found.append((name, IndexedSlices(*known) if is_sliced else known[0]))
    return found


def _digests(results: Sequence[Any]) -> list[int | None]:
    return [tensors.content_of(t).digest for t in results if tensors.has_bytes(t)]


def _compute(op: Any, inputs: Sequence[Any]) -> list[Any]:
    if op.type == "Const":
        values = tensor_util.MakeNdarray(op.get_attr("value"))
        # Through an operation, since TensorFlow shares one object among equal scalars.
        tensor = constant_op.constant(values, op.get_attr("dtype"))
        return tensors.run("Identity", 1, [tensor], ("T", tensor._datatype_enum()))
    attributes: list[Any] = []
    for attribute in op.op_def.attr:
        if attribute.name in op.node_def.attr:
            attributes += attribute.name, _as_argument(op.get_attr(attribute.name))
    return tensors.run(op.type, len(op.outputs), inputs, tuple(attributes))


def _as_argument(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_argument(item) for item in value]
    if isinstance(value, dtypes.DType):
        return value.as_datatype_enum
    if hasattr(value, "unknown_rank"):
        return None if value.unknown_rank else tensor_shape.TensorShape(value).as_list()
    return getattr(value, "name", value)  # a function goes by its name
