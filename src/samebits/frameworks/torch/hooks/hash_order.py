"""Gives tensors and modules hashes that repeat: they hash by address, which no seed fixes."""

from __future__ import annotations

from typing import Any

import torch

from samebits.causes.hash_order.inside import Inside
from samebits.frameworks.torch import compiler
from samebits.frameworks.torch.private_names import on_import
from samebits.frameworks.torch.recording.tracer import Tracer
from samebits.probe.patches import Function
from samebits.probe.session import Session


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    """Hash tensors and modules by serial number if need be, and hide our helpers from Dynamo."""
    for helper in inside.helpers.values():
        compiler.pass_through(helper, session.patches)
    if (serials := inside.serials) is None:
        return

    def swap(original: Function, first: torch.Tensor, second: torch.Tensor) -> Any:
        with serials.unwatched(first, second):  # it refuses tensors that have weak references
            return original(first, second)

    def hash_in_dynamo(original: Function, variable: Any, /, *args: Any) -> Any:
        # It would break its graph at our `__hash__`. This is its answer for the default one.
        if serials.is_numbered(variable.value):
            return hash(variable.value), False
        return original(variable, *args)

    def hook_dynamo(module: Any) -> None:
        objects = module.UserDefinedObjectVariable
        session.patches.wrap_if_present(objects, "hash_impl", hash_in_dynamo)

    on_import(session.patches, "torch._dynamo.variables.user_defined", hook_dynamo)
    serials.number(torch.Tensor)
    serials.number(torch.nn.Module)
    session.patches.wrap(torch.utils, "swap_tensors", swap)
