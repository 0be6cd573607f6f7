"""Lets every call of a checked function find the variables as the first one did."""

from __future__ import annotations

from functools import partial

from tensorflow.python.framework import errors
from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable

from samebits.frameworks.instances import instances_of
from samebits.frameworks.tensorflow import tensors
from samebits.frameworks.tensorflow.tracer import tag_variable
from samebits.probe.patches import Patches
from samebits.probe.sites import Where


def restore_on_close(patches: Patches) -> None:
    """Give every existing variable its present value back when `patches` closes."""
    for item in instances_of(BaseResourceVariable):
        if "_handle" in vars(item):
            tag_variable(item, Where())
            if tensors.variable_of(handle := item._handle):
                try:
                    patches.on_close(partial(tensors.assign, handle, tensors.value_of(handle)))
                except errors.OpError:  # it has no value yet
                    continue
