"""Reads and copies tensors and variables. Nothing here is seen by a tape or a callback."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import dtypes, ops

from samebits.frameworks.arrays import content
from samebits.frameworks.arrays.content import Content, Host

RESOURCE, VARIANT = dtypes.resource.as_datatype_enum, dtypes.variant.as_datatype_enum


class Variable(NamedTuple):
    """The facts about a variable. They are kept on its handle, which is all an operation gets."""

    name: str
    dtype: int
    is_parameter: bool
    serial: int


class Fetched:
    """Values that came through NumPy, in something that can carry their row."""

    def __init__(self, values: Host | None) -> None:
        self.values = values
        self.shape = getattr(values, "shape", ())


def variable_of(handle: Any) -> Variable | None:
    """Return the facts about the variable with this handle, or None for anything else."""
    return getattr(handle, "_samebits_variable", None)


def run(op: str, outputs: int, inputs: Sequence[Any], attributes: Sequence[Any]) -> list[Any]:
    """Run one operation eagerly.

    `outputs` is their number; `attributes` alternate name and value.
    """
    return execute.quick_execute(op, outputs, list(inputs), attributes, context.context()) or []


def value_of(tensor: Any) -> Any:
    """Return the present value of the variable with this handle, or any other tensor as it is."""
    variable = variable_of(tensor)
    return run("ReadVariableOp", 1, [tensor], ("dtype", variable.dtype))[0] if variable else tensor


def copy_of(tensor: Any) -> Any:
    """Return the handle of a copy of this variable.

    Any other tensor never changes, and is returned.
    """
    if (variable := variable_of(tensor)) is None:
        return tensor
    value = value_of(tensor)
    form = "dtype", variable.dtype, "shape", value.shape
    (handle,) = run("VarHandleOp", 1, [], (*form, "shared_name", context.anonymous_name()))
    assign(handle, value)
    vars(handle).update(vars(tensor))
    return handle


def assign(handle: Any, value: Any) -> None:
    """Give the variable with this handle a new value."""
    run("AssignVariableOp", 0, [handle, value], ("dtype", value._datatype_enum()))


def has_bytes(tensor: Any) -> bool:
    """Tell whether there are values to read. Of resources and variants, only variables have any."""
    if isinstance(tensor, Fetched):
        return tensor.values is not None
    return bool(variable_of(tensor)) or tensor._datatype_enum() not in (RESOURCE, VARIANT)


def on_host(tensor: Any) -> Host:
    """Return the values of a tensor, a variable or indexed slices as a dense NumPy array."""
    if isinstance(tensor, Fetched):
        return np.asarray(tensor.values)
    if hasattr(tensor, "dense_shape"):  # slices, whose order means nothing
        rows, dense = on_host(tensor.values), np.zeros(on_host(tensor.dense_shape), np.float64)
        np.add.at(dense, on_host(tensor.indices), rows)
        return dense.astype(rows.dtype)
    values = value_of(tensor)._numpy_internal()
    return np.array(values, object) if isinstance(values, bytes) else np.asarray(values)


def content_of(tensor: Any) -> Content:
    """Digest a tensor, a variable or a fetched value. One without bytes gets no digest."""
    if isinstance(tensor, ops.EagerTensor):
        if not has_bytes(tensor):
            return Content(None, "handle")
        return content.content_of(on_host(tensor), _short(tensor.device))
    if tensor.values is None:
        return Content(None, "handle")
    return content.content_of(on_host(tensor))


@cache
def _short(device: str) -> str:
    kind, _, index = device.rpartition("device:")[2].lower().partition(":")
    return "cpu" if kind == "cpu" else f"{kind}:{index}"
