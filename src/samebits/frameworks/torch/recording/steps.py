"""Sees backward passes and optimizer steps."""

from __future__ import annotations

import sys
import weakref
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.recording.context import STEP, Context, run_closure
from samebits.frameworks.torch.recording.kept import KeptTensors
from samebits.frameworks.torch.recording.outcomes import Outcomes, inspecting
from samebits.frameworks.torch.recording.states import States, parameters_of
from samebits.frameworks.torch.recording.updates import HandUpdates
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.trace import events
from samebits.trace.events import Loss

_BY_LINE = " of line "


class Steps:
    """Records the loss of each backward pass, and the parameters after each step."""

    def __init__(
        self, session: Session, outcomes: Outcomes, context: Context, kept: KeptTensors
    ) -> None:
        self._session, self._outcomes, self._context = session, outcomes, context
        self._names: weakref.WeakKeyDictionary[Optimizer, str] = weakref.WeakKeyDictionary()
        self._steps: weakref.WeakKeyDictionary[Optimizer, int] = weakref.WeakKeyDictionary()
        self._created: Counter[str] = Counter()
        self._has_lines = session.recording.level == "ops"
        self._states = States(session) if session.recording.describes else None
        self._kept, self._by_hand = kept, HandUpdates(session, outcomes, self._owned)
        outcomes.before_read, outcomes.after_step = self._by_hand.before_read, self._stepped
        self._sketches = outcomes.sketches
        self._sketches.before_model = partial(self._by_hand.before_read, False)
        self.captured: list[Optimizer] = []  # whose steps went into the CUDA graph being captured

        patches = session.patches
        patches.wrap(torch.autograd, "_engine_run_backward", self._backward)
        patches.wrap(Optimizer, "__init__", self._create_optimizer)
        patches.on_close(register_optimizer_step_pre_hook(self._before_step).remove)
        patches.on_close(register_optimizer_step_post_hook(self._after_step).remove)

    def _backward(self, run: Function, roots: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            with self._context.calling_backward() if self._has_lines else nullcontext():
                if not self._by_hand.is_following:
                    return run(roots, *args, **kwargs)
                inputs = args[3] if len(args) > 3 else kwargs.get("inputs", ())
                with self._by_hand.backward(roots, inputs) as gradients:
                    result = run(roots, *args, **kwargs)
                    gradients += result or ()
                return result
        finally:
            if kwargs.get("accumulate_grad"):
                self._context.after_backward = self._context.training_began = True
                self._note_loss(roots)  # only now, so that a GPU has the backward pass to work on

    def _note_loss(self, roots: Any) -> None:
        recorder = self._outcomes.recorder()
        if recorder and len(roots) == 1 and isinstance(loss := roots[0], Tensor):
            with inspecting(self._session):
                if digest.is_dense(loss) and loss.numel() == 1 and loss.is_floating_point():
                    recorder.with_next(Loss(recorder.mark.steps, torch._C.TensorBase.item(loss)))

    def _create_optimizer(
        self, create: Function, optimizer: Optimizer, /, *args: Any, **kwargs: Any
    ) -> None:
        create(optimizer, *args, **kwargs)
        self._context.training_began = True
        self._name(optimizer)
        if recorder := self._outcomes.recorder():
            recorder.expect_steps()
            self._kept.before_training(parameters_of(optimizer), recorder)

    def _owned(self) -> set[int] | None:
        owned = {id(p) for optimizer in list(self._names) for p in parameters_of(optimizer)}
        return owned or None

    def _stepped(self, parameters: Sequence[Tensor], optimizer: str, nth: int) -> None:
        if optimizer != events.BY_HAND:
            self._by_hand.stop()
        if recorder := self._outcomes.recorder():
            self._kept.after_step(parameters, nth, recorder)
            self._sketches.after_step(parameters, optimizer)

    def _name(self, optimizer: Optimizer) -> str:
        if optimizer not in self._names:
            kind, recorder = type(optimizer).__name__, self._session.recorder
            if recorder and recorder.on_main_thread() and recorder.role.role != "pool":
                self._created[kind] += 1
                self._names[optimizer] = f"{kind} #{self._created[kind]}"
            else:  # the order of creation is up to the scheduler
                self._names[optimizer] = f"{kind}{_BY_LINE}{sites.name_of_line()}"
        return self._names[optimizer]

    def _before_step(
        self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        if _is_nested_step():
            return None
        self._by_hand.stop()
        if self._states and self._outcomes.recorder():
            self._states.before_step(optimizer, self._name(optimizer))
        self._sketch_gradients(optimizer)
        if not self._has_lines:
            return None
        if callable(kwargs.get("closure")):
            return args, kwargs | {"closure": partial(run_closure, kwargs["closure"])}
        if len(args) == 2 and isinstance(args[1], (FunctionType, MethodType, partial)):
            return (args[0], partial(run_closure, args[1])), kwargs
        return None

    def _after_step(
        self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        if _is_nested_step():
            return
        if self._context.is_capturing:
            self.captured.append(optimizer)
        if any(map(callable, [*args[1:], *kwargs.values()])):  # a closure made them just now
            self._sketch_gradients(optimizer)
        self.record(optimizer)

    def _sketch_gradients(self, optimizer: Optimizer) -> None:
        # A fused optimizer is told the loss's scale, where any other gets unscaled gradients.
        if self._sketches.is_due():
            scale = vars(optimizer).get("grad_scale")
            for group in optimizer.param_groups:
                self._sketches.gradients(group["params"], scale=scale, group=group)

    def record(self, optimizer: Optimizer) -> None:
        """Record the optimizer's parameters as the outcome of a step, and stop the run if due."""
        if (recorder := self._outcomes.recorder()) is None:
            return
        parameters = parameters_of(optimizer)
        nth = self._steps.get(optimizer, 0)
        self._steps[optimizer] = nth + 1
        if self._states:
            self._states.after_step(optimizer, recorder)
        value = self._outcomes.record(events.STEP, parameters, self._name(optimizer), nth)
        if nth == 0 and _BY_LINE in self._names[optimizer]:
            self._names[optimizer] += f", {value:x}"  # now it can be told from its siblings
        self._context.after_backward = False
        recorder.stop_if_due()


def _is_nested_step() -> bool:
    """Whether an optimizer that wraps or extends this one is still in its own step."""
    steps, frame = 0, sys._getframe().f_back
    while frame is not None:
        steps += frame.f_code is STEP
        frame = frame.f_back
    return steps > 1
