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

_UNHEARD = (
    "what the compiled call at {} prints or writes was not compared, since the call also fetches "
    "batches or draws without a seed. Return those values from it"
)


class SideEffects:
    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance
        # For each call under way: the tokens of its Python functions, and what they were given.
        self._listeners: dict[object, tuple[set[str], list[int]]] = {}
        provenance.session.patches.wrap(FuncRegistry, "__call__", self._call_python)

    def vouch(self, origin: Origin, program: Program, inputs: Sequence[Any]) -> None:
        """The same graph says the same about the same inputs, unless it has others."""
        self._provenance.leave(origin, inputs, program.key)
        if (
            program.prints
            and program.has_hidden_inputs
            and (recorder := self._provenance.recorder())
        ):
            text = _UNHEARD.format(
                f"{os.path.basename(origin.where.file or '')}:{origin.where.line}"
            )
            # In a training step those inputs reach the parameters too, which are compared.
            recorder.once(Note(f"warning: {text}") if program.has_backward else Failure(text))

    @contextmanager
    def listening(self, origin: Origin, program: Program) -> Iterator[None]:
        """Around a call, for the Python functions whose arguments nothing else vouches for."""
        ticket, heard = object(), list[int]()
        if program.python_functions and program.has_hidden_inputs:
            self._listeners[ticket] = program.python_functions, heard
        try:
            yield
        finally:
            self._listeners.pop(ticket, None)
        if heard:  # on TensorFlow's threads, in no fixed order
            self._provenance.leave(origin, [], digest.of_values(sorted(heard)))

    def _call_python(
        self, call: Function, registry: Any, token: str, device: Any, args: Sequence[Any]
    ) -> Any:
        for tokens, heard in list(self._listeners.values()):
            if token in tokens:
                with self._provenance.quiet:
                    heard.append(digest.of_values([_digest_of(arg) for arg in args]))
        return call(registry, token, device, args)


def _digest_of(arg: Any) -> int | None:
    is_tensor = isinstance(arg, ops.EagerTensor)
    return tensors.content_of(arg if is_tensor else tensors.Fetched(np.asarray(arg))).digest
