"""Computes the gradients of a `tf.function` again, with a part of its graph and on copies.

Having the program's function return them too could change its bits.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.eager import context
from tensorflow.python.framework.indexed_slices import IndexedSlices

from samebits.frameworks.tensorflow import tensors
from samebits.frameworks.tensorflow.backward import gradients_in, losses_in
from samebits.frameworks.tensorflow.graphs import CALLS, Program, bodies_of, is_for_xla
from samebits.frameworks.tensorflow.tensors import variable_of
from samebits.probe.sites import Where

_TRUE = AttrValue(b=True).SerializeToString()
_serials = count()  # TensorFlow's own would rename the functions that the program makes later


class Found(NamedTuple):
    """A gradient, or a loss."""

    handle: Any  # of the variable, or None for a loss
    value: Any
    where: Where


class Gradients:
    """A function that takes the arguments of the program's, and returns its losses and gradients.

    `is_whole` is false if a backward pass lies in a loop or a branch, or needs more than the
    arguments, such as a stateful generator.
    """

    def __init__(self, program: Program, for_xla: bool) -> None:
        graph = self._graph = program.graph
        pairs = [(getattr(source, "_handle", source), g) for source, g in gradients_in(graph)]
        self._own = [(handle, gradient) for handle, gradient in pairs if variable_of(handle)]
        self._own += [(None, loss) for loss in losses_in(graph) if self._own]
        holders = [op for op in program.ops if any(body.sources for body in bodies_of(op))]
        self._inner = [
            (op, Gradients(bodies_of(op)[0], for_xla or is_for_xla(op.node_def)))
            for op in holders
            if op.type in CALLS
        ]
        wanted = [part for _, value in self._own for part in _parts_of(value)]
        wanted += [tensor for op, _ in self._inner for tensor in op.inputs]
        given = {tensor.name for tensor in graph.inputs}
        self._outputs = list({t.name: t for t in wanted if t.name not in given}.values())
        part = Program(graph, [tensor.op for tensor in self._outputs])
        self.is_whole: bool = (
            bool(self._own or self._inner)
            and len(self._inner) == len(holders)
            and part.is_repeatable
            and all(inner.is_whole for _, inner in self._inner)
        )
        self._name = self._define(part, for_xla) if self.is_whole and self._outputs else None

    def run(self, args: Sequence[Any]) -> list[Found]:
        """Compute them, and leave the program's variables as they are."""
        copies = [tensors.copy_of(tensor) for tensor in args]
        values = dict(zip((tensor.name for tensor in self._graph.inputs), copies, strict=True))
        if self._name:
            results = context.context().call_function(self._name, copies, len(self._outputs))
            values.update(zip((tensor.name for tensor in self._outputs), results, strict=True))
        found = []
        for handle, value in self._own:
            parts = [values[part.name] for part in _parts_of(value)]
            origin = getattr(value.op, "_samebits", None)
            whole = IndexedSlices(*parts) if parts[1:] else parts[0]
            found.append(Found(handle, whole, origin.where if origin else Where()))
        for op, inner in self._inner:
            found += inner.run([values[tensor.name] for tensor in op.inputs])
        return found

    def _define(self, part: Program, for_xla: bool) -> bytes:
        graph, name = self._graph, f"samebits_gradients_{next(_serials)}".encode()
        given = {tensor.op.name for tensor in graph.inputs}
        ops = [op._c_op for op in part.ops if op.name not in given]
        ends = ([t._as_tf_output() for t in side] for side in (graph.inputs, self._outputs))
        with graph._c_graph.get() as c_graph:
            function = pywrap_tf_session.TF_GraphToFunction_wrapper(
                c_graph, name, False, ops, *ends, [], [], [], None, ""
            )
        if for_xla:
            pywrap_tf_session.TF_FunctionSetAttrValueProto(function, "_XlaMustCompile", _TRUE)
        context.context().add_c_function(function)
        pywrap_tf_session.TF_DeleteFunction(function)
        weakref.finalize(self, context.context().remove_function, name).atexit = False
        return name


def _parts_of(gradient: Any) -> list[Any]:
    if isinstance(gradient, IndexedSlices):
        return [gradient.values, gradient.indices, gradient.dense_shape]
    return [gradient]
