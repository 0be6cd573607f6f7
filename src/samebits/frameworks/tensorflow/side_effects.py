"""Accounts for what a graph prints, writes or hands to Python in the middle of a call."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from tensorflow.python.framework import ops
from tensorflow.python.ops.script_ops import FuncRegistry

from samebits.frameworks.arrays.rows import Origin, Provenance
from samebits.frameworks.tensorflow import tensors
from samebits.frameworks.tensorflow.graphs import Program
from samebits.probe.patches import Function
from samebits.trace import digest
from samebits.trace.events import Failure, Note

_NOT_COMPARED = (
    "what the compiled call at {} prints or writes was not compared, since the call also fetches "
    "batches or draws without a seed. Return those values from it"
)


class SideEffects:
    """The recorder of outcomes for calls that print, write files or call Python."""

    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance
        # For each call under way: the tokens of its Python functions, and what they were given.
        self._calls: dict[object, tuple[set[str], list[int]]] = {}
        provenance.session.patches.wrap(FuncRegistry, "__call__", self._call_python)

    def record_inputs(self, origin: Origin, program: Program, inputs: Sequence[Any]) -> None:
        """Record a call's graph and inputs as an outcome that stands for its side effects.

        The same graph gives the same output for the same inputs. If one that prints has hidden
        inputs as well, the trace says that its output was not compared.
        """
        self._provenance.outcome(origin, inputs, program.key)
        is_uncompared = program.prints and program.has_hidden_inputs
        if is_uncompared and (recorder := self._provenance.recorder()):
            place = f"{os.path.basename(origin.where.file or '')}:{origin.where.line}"
            text = _NOT_COMPARED.format(place)
            # In a training step those inputs reach the parameters too, which are compared.
            recorder.once(Note(f"warning: {text}") if program.has_backward else Failure(text))

    @contextmanager
    def watching_python(self, origin: Origin, program: Program) -> Iterator[None]:
        """Record what the graph passes to Python functions in the block, if it has hidden inputs.

        Without those, `record_inputs` covers their arguments.
        """
        key, digests = object(), list[int]()
        if program.python_functions and program.has_hidden_inputs:
            self._calls[key] = program.python_functions, digests
        try:
            yield
        finally:
            self._calls.pop(key, None)
        if digests:  # on TensorFlow's threads, in no fixed order
            self._provenance.outcome(origin, [], digest.of_values(sorted(digests)))

    def _call_python(
        self, call: Function, registry: Any, token: str, device: Any, args: Sequence[Any]
    ) -> Any:
        for tokens, digests in list(self._calls.values()):
            if token in tokens:
                with self._provenance.quiet:
                    digests.append(digest.of_values([_digest_of(arg) for arg in args]))
        return call(registry, token, device, args)


def _digest_of(arg: Any) -> int | None:
    is_tensor = isinstance(arg, ops.EagerTensor)
    return tensors.content_of(arg if is_tensor else tensors.Fetched(np.asarray(arg))).digest
