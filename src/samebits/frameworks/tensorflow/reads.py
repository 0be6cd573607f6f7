"""Records the values that the program reads out of TensorFlow."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.data.ops.dataset_ops import DatasetV2
from tensorflow.python.eager import context, record
from tensorflow.python.framework import ops
from tensorflow.python.framework.composite_tensor import CompositeTensor

from samebits.frameworks.arrays import buffers
from samebits.frameworks.support import Support
from samebits.frameworks.tensorflow import tensors
from samebits.frameworks.tensorflow.eager import Eager
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.trace import digest, events

_FOLDER = os.path.dirname(os.path.realpath(tf.__file__)) + os.sep
# The functions that hand values on to their caller. All others read them for themselves.
_PUBLIC_READERS = {
    *(f"__{name}__" for name in ("array", "bool", "complex", "float", "format", "index", "int")),
    *("__next__", "__reduce__", "__repr__", "__str__", "next", "get_next", "_generic_run"),
    *("constant_value", "eval", "make_tensor_proto", "numpy", "run", "to_list", "to_dlpack"),
    *("_single_tensor_run", "_callable_template_with_options_and_metadata", "map_structure"),
}


class Reads:
    """The hooks through which the program's reads of tensors, and its saved data sets, are seen."""

    def __init__(self, tracer: Tracer, eager: Eager, support: Support) -> None:
        self._tracer, self._provenance = tracer, tracer.provenance
        self._eager, self._support = eager, support
        self.updating = tracer.updating  # Keras's adapter runs its optimizers inside this
        self._reads = 0
        patches = tracer.session.patches
        patches.wrap(ops._EagerTensorBase, "_numpy", self._to_numpy)
        patches.wrap(tf.experimental.dlpack, "to_dlpack", self._to_numpy)
        patches.wrap(DatasetV2, "save", self._save_data_set)
        buffers.watch(ops.EagerTensor, self._on_read, patches)
        tracer.on_first_use = self._test_hooks

    def returned(self, value: Any) -> bool:
        """Record one of the things that a checked function returns, if it is TensorFlow's."""
        if not isinstance(value, (tf.Module, tf.Variable, ops.EagerTensor, CompositeTensor)):
            return False
        whole = value.variables if isinstance(value, tf.Module) else [value]
        parts = [getattr(part, "handle", part) for part in whole]
        flat = tf.nest.flatten(parts, expand_composites=True)
        found = [part for part in flat if isinstance(part, ops.EagerTensor)]
        self._provenance.outcome(self._tracer.locate("return"), found)
        return True

    def step(self, optimizer: object, parameters: Sequence[Any]) -> None:
        """Record these variables as the outcome of an eager step, unless it is inside another."""
        if context.executing_eagerly() and not self._tracer.thread.is_updating:
            self._tracer.step([parameter.handle for parameter in parameters], sites.locate())

    def belongs_to_optimizer(self, variables: Sequence[Any]) -> None:
        """Note that these variables are an optimizer's state, which each keeps in its own way."""
        self._tracer.kept.leave_unsketched(getattr(each, "_handle", None) for each in variables)

    def _to_numpy(self, convert: Function, tensor: Any, /) -> Any:
        result = convert(tensor)
        self._on_read(tensor)
        return result

    def _save_data_set(
        self, save: Function, data: Any, /, path: Any, compression: Any = None, *a: Any, **k: Any
    ) -> Any:
        """Save a data set and record it.

        Its elements never pass through Python, so read them back.
        """
        result = save(data, path, compression, *a, **k)
        if context.executing_eagerly() and self._provenance.recorder():
            found = 0
            with self._provenance.quiet:
                for element in DatasetV2.load(path, data.element_spec, compression):
                    parts = tf.nest.flatten(element, expand_composites=True)
                    found = digest.of_values([found, *(tensors.content_of(p)[0] for p in parts)])
            self._provenance.outcome(self._tracer.locate(events.SAVE), [], found)
        return result

    def _on_read(self, tensor: Any) -> None:
        self._reads += 1
        if self._provenance.recorder() is None or not (name := _public_reader()):
            return
        self._tracer.on_first_use()
        origin = self._tracer.locate(events.SAVE if name == "__reduce__" else name)
        self._provenance.outcome(origin, [tensor])

    def _test_hooks(self) -> None:
        """Fail the recording unless the hooks see a trial operation and its result.

        This waits for the first use: any sooner would fix the threads before the program has.
        """
        if not context.executing_eagerly():
            return
        self._tracer.on_first_use = lambda: None
        with self._provenance.quiet, record.stop_recording():
            callbacks = self._eager.callbacks
            result, reads = tf.negative(tf.constant([1.0, 2.0])), self._reads
            result.numpy(), np.asarray(result)
            if self._eager.callbacks == callbacks or self._reads < reads + 2:
                raise self._support.error("its operations or its results go by unseen")


def is_own_read() -> bool:
    """Tell whether TensorFlow is reading a value for itself, rather than for its caller."""
    return _public_reader() is None


def _public_reader() -> str | None:
    """Name the function of TensorFlow's that was called from outside, if it hands a value on."""
    name, frame = "asarray", sites.caller()
    while frame.f_back is not None:
        owner, path = sites.owners[frame.f_code.co_filename]
        if path.startswith(_FOLDER):
            name = frame.f_code.co_name
        elif owner is not sites.OURS:
            break
        frame = frame.f_back
    return name if name == "asarray" or name in _PUBLIC_READERS else None
