"""What a graph does, worked out once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from tensorflow.python.framework import dtypes

from samebits.frameworks.arrays.rows import Origin
from samebits.frameworks.tensorflow import hazards
from samebits.frameworks.tensorflow.backward import gradients_in
from samebits.frameworks.tensorflow.eager import origin_of
from samebits.frameworks.tensorflow.operations import kind_of
from samebits.trace import digest

CALLS = "PartitionedCall", "StatefulPartitionedCall"
LOOPS = "While", "StatelessWhile"
BRANCHES = "If", "StatelessIf", "Case", "StatelessCase"
_SAVERS = {"Save", "SaveSlices", "SaveV2", "MergeV2Checkpoints"}
_PASSERS = {"Identity", "IdentityN", "Enter", "RefEnter", "Switch", "RefSwitch", *LOOPS}


class Program:
    """The operations of a graph that some results need, in the order in which they were built."""

    def __init__(self, graph: Any, needed: Iterable[Any], fed: Collection[Any] = ()) -> None:
        self.graph = graph
        self._hazards: list[tuple[Origin, str]] | None = None
        given = {tensor.name for tensor in fed}

        def needs(op: Any) -> list[Any]:
            producers = [tensor.op for tensor in op.inputs if tensor.name not in given]
            return producers + op.control_inputs

        found = _inputs_first(list(needed), needs)
        # Differentiating a loop gives it further inputs, which are built after it.
        self.ops = _inputs_first(sorted(found, key=lambda op: op._id), needs)

    @cached_property
    def key(self) -> int:
        """The digest of its operations and their names, by which Grappler orders a sum's terms."""
        return digest.of_values(
            [
                (op.name, op.type, [t.name for t in op.inputs], _digest_of_attributes(op))
                for op in self.ops
            ]
        )

    @cached_property
    def everything(self) -> list[Any]:
        """Its operations, with those inside its loops, branches and functions."""
        inner = (op for outer in self.ops for body in bodies_of(outer) for op in body.everything)
        return [*self.ops, *inner]

    @cached_property
    def is_repeatable(self) -> bool:
        """Whether the only state that it touches lies in variables."""
        return all(kind_of(op.type).is_repeatable or bodies_of(op) for op in self.everything)

    @cached_property
    def saves(self) -> bool:
        """Whether it writes a checkpoint."""
        return any(op.type == "SaveV2" for op in self.everything)

    @cached_property
    def prints(self) -> bool:
        """Whether it prints, or writes a file other than a checkpoint."""
        kinds = {op.type for op in self.everything} - _SAVERS
        return any(kind_of(op).writes_output for op in kinds)

    @cached_property
    def python_functions(self) -> set[str]:
        """The tokens of the Python functions that it calls."""
        return {op.get_attr("token").decode() for op in self.everything if "PyFunc" in op.type}

    @property
    def has_side_effects(self) -> bool:
        """Whether it prints, writes a file other than a checkpoint, or calls Python."""
        return self.prints or bool(self.python_functions)

    @cached_property
    def has_hidden_inputs(self) -> bool:
        """Whether its results depend on more than its graph and its arguments."""
        return any(map(_has_hidden_input, self.everything))

    @cached_property
    def has_backward(self) -> bool:
        """Whether it holds a backward pass."""
        phases = (getattr(op, "_samebits", None) for op in self.everything)
        return any(origin and origin.phase == "backward" for origin in phases)

    @cached_property
    def sources(self) -> list[Any]:
        """The variables and tensors that it takes gradients for."""
        graphs = {id(op.graph): op.graph for op in self.everything}.values()
        return [source for graph in graphs for source, _ in gradients_in(graph)]

    @cached_property
    def dtypes(self) -> set[str]:
        """The names of the dtypes of its values."""
        return {dtypes.as_dtype(kind).name for op in self.everything for kind in op._output_types}

    @cached_property
    def written(self) -> dict[str, Any]:
        """The last operation that may change each variable, by the name of the variable's own."""
        names = {}
        for op in self.ops:
            for position in _written_by(op):
                tensor = op.inputs[position]
                while tensor.op.type in _PASSERS and tensor.op.inputs:
                    index = tensor.value_index if tensor.op.type in (*LOOPS, "IdentityN") else 0
                    tensor = tensor.op.inputs[index]
                names[tensor.op.name] = op
        return names

    @cached_property
    def written_inputs(self) -> list[int]:
        """The positions of the inputs that are variables which it may change."""
        return [n for n, tensor in enumerate(self.graph.inputs) if tensor.op.name in self.written]

    def hazards(self, outer: Origin, is_compiled: Callable[[], bool]) -> list[tuple[Origin, str]]:
        """Return the operations that op determinism would refuse on a GPU, each with the reason.

        The answer to the first call is kept. `is_compiled` tells whether XLA compiles the whole.
        """
        if self._hazards is None:
            self._hazards = list(self._find_hazards(outer, is_compiled()))
        return self._hazards

    def _find_hazards(self, outer: Origin, under_xla: bool) -> Iterator[tuple[Origin, str]]:
        for op in self.ops:
            if why := hazards.why_refused(op.type, op.get_attr, op.inputs, under_xla):
                yield origin_of(op, outer), why
            for body in bodies_of(op):
                is_compiled = under_xla or is_for_xla(op.node_def)
                yield from body._find_hazards(origin_of(op, outer), is_compiled)


def program_of(function: Any) -> Program:
    """Return the `Program` of a traced function, which is made only once."""
    if (program := vars(function).get("_samebits")) is None:
        graph = function.graph
        needed = [*(tensor.op for tensor in graph.outputs), *graph.control_outputs]
        program = function._samebits = Program(graph, needed)
    return program


def is_for_xla(definition: Any) -> bool:
    """Tell whether the definition of a function or a node demands compilation by XLA."""
    return "_XlaMustCompile" in definition.attr and bool(definition.attr["_XlaMustCompile"].b)


def bodies_of(op: Any) -> Sequence[Program]:
    """Return the functions that an operation runs.

    Branches come in the order of their index, and a loop's condition before its body.
    """
    if op.type in CALLS:
        functions = [op.get_attr("f")]
    elif op.type in LOOPS:
        functions = [op.get_attr("cond"), op.get_attr("body")]
    elif op.type.endswith("If") and op.type in BRANCHES:
        functions = [op.get_attr("else_branch"), op.get_attr("then_branch")]
    elif op.type in BRANCHES:
        functions = op.get_attr("branches")
    else:
        return ()
    return [program_of(_function(op.graph, function.name)) for function in functions]


def terms_of(op: Any) -> Sequence[Any]:
    """Return an operation's inputs. Those of a sum are sorted by name, as Grappler sorts them."""
    return sorted(op.inputs, key=lambda t: t.name) if op.type == "AddN" else op.inputs


def _has_hidden_input(op: Any) -> bool:
    kind, attributes = kind_of(op.type), op.node_def.attr
    is_seeded = any(name in attributes and attributes[name].i for name in ("seed", "seed2"))
    return (kind.draws and not is_seeded) or (kind.delivers and kind.loads_data)


def _inputs_first(ops: list[Any], needs: Callable[[Any], list[Any]]) -> list[Any]:
    ordered, seen, pending = [], set(), [(op, False) for op in reversed(ops)]
    while pending:
        op, is_ready = pending.pop()
        if is_ready:
            ordered.append(op)
        elif op.name not in seen:
            seen.add(op.name)
            pending += [(op, True), *((needed, False) for needed in needs(op))]
    return ordered


def _function(graph: Any, name: str) -> Any:
    return graph._get_function(name) or _function(graph.outer_graph, name)


def _written_by(op: Any) -> Iterable[int]:
    if bodies := bodies_of(op):
        skipped = op.type in BRANCHES  # its first input picks the branch
        positions = {n + skipped for body in bodies for n in body.written_inputs}
        return [position for position in positions if position < len(op.inputs)]
    if kind_of(op.type).only_reads or op.type in _PASSERS:
        return ()
    types = map(dtypes.as_dtype, op._input_types)
    return [n for n, dtype in enumerate(types) if dtype == dtypes.resource or dtype._is_ref_dtype]


def _digest_of_attributes(op: Any) -> object:
    # Functions and Python callbacks are numbered as they are made, so their names are left out.
    attributes = [
        digest.of_bytes(value.SerializeToString(deterministic=True))
        for name, value in sorted(op.node_def.attr.items())
        if not (name.startswith("_") or name == "token" or value.func.name or value.list.func)
    ]
    return attributes, [body.key for body in bodies_of(op)]
