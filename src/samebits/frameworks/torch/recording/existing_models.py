"""Keeps a checked function from changing the models and optimizers that existed before it."""

from __future__ import annotations

from functools import partial
from typing import Any, NoReturn

import torch
from torch.optim.optimizer import Optimizer, register_optimizer_step_pre_hook

from samebits.errors import SamebitsError
from samebits.frameworks.instances import instances_of
from samebits.frameworks.torch import digest
from samebits.frameworks.torch.recording.call import Call
from samebits.frameworks.torch.recording.operators import Operator
from samebits.frameworks.torch.recording.states import parameters_of
from samebits.frameworks.torch.recording.tracer import Run, Tracer
from samebits.probe import sites
from samebits.probe.session import Session
from samebits.trace.events import Failure


def protect(session: Session, tracer: Tracer | None) -> None:
    """Refuse writes to the existing models and optimizers, and restore gradients and modes."""
    found = instances_of(torch.nn.Module, Optimizer)
    # One that is still being built lacks these attributes.
    modules = [m for m in found if isinstance(m, torch.nn.Module) and "_buffers" in vars(m)]
    optimizers = [o for o in found if isinstance(o, Optimizer) and "param_groups" in vars(o)]
    parameters: set[torch.Tensor] = {p for m in modules for p in m.parameters(recurse=False)}
    parameters |= {p for optimizer in optimizers for p in parameters_of(optimizer)}
    buffers = [buffer for module in modules for buffer in module.buffers(recurse=False)]
    tensors = [t for t in (*parameters, *buffers) if not torch.nn.parameter.is_lazy(t)]
    storages = {t.untyped_storage()._cdata: t for t in tensors if digest.is_dense(t)}

    def refuse(what: str) -> NoReturn:
        message = (
            f"the function would change {what} that existed before the call, at {sites.locate()}, "
            "so it was stopped first: build the model and the optimizer inside the function"
        )
        if session.recorder is not None:
            session.recorder.once(Failure(message))  # in case the function catches the error
        raise SamebitsError(message)

    def write(operator: Operator, run: Run, call: Call) -> Any:
        for target in operator.targets(call.args, call.kwargs):
            if digest.is_dense(target) and target.untyped_storage()._cdata in storages:
                refuse("a model")
        return run(call)

    def step(optimizer: Optimizer, args: object, kwargs: object) -> None:
        if any(optimizer is existing for existing in optimizers):
            refuse("an optimizer")
        if any(p in parameters for p in parameters_of(optimizer)):
            refuse("a model")

    # Gradients and modes can simply be put back, so a backward pass through a model is allowed.
    for tensor in tensors:
        if tensor.is_leaf and tensor.requires_grad:
            session.patches.on_close(partial(setattr, tensor, "grad", tensor.grad))
            tensor.grad = None if tensor.grad is None else tensor.grad.clone()
    for module in modules:
        session.patches.on_close(partial(setattr, module, "training", module.training))
    session.patches.on_close(register_optimizer_step_pre_hook(step).remove)
    if tracer is not None:
        tracer.add_hook(lambda op: bool(op.written) and not op.only_reshapes, write)
