"""The Keras adapter. Its back end's adapter sees the operations; this adds what Keras knows."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from samebits.errors import SamebitsError
from samebits.frameworks.instances import instances_of
from samebits.frameworks.support import Support
from samebits.probe.patches import Function
from samebits.probe.session import Session

_PRIVATE = ("keras.src.optimizers.base_optimizer:BaseOptimizer.apply",)


def attach(session: Session) -> None:
    """Attach to Keras 3: the causes' hooks and, if the session records, steps and results."""
    keras = sys.modules["keras"]
    if not keras.__version__.startswith("2."):  # which is all TensorFlow underneath
        session.attach_hooks(__name__, keras)
        if session.supervision.restores_existing_models:
            _protect_existing(session, keras)
        support = Support(session, "keras", keras.__version__, tested="3.16")
        if session.recorder is not None and support.has(_PRIVATE, is_in_use=lambda: True):
            session.outcomes["keras"] = Outcomes(session, keras)


def _protect_existing(session: Session, keras: Any) -> None:
    """Refuse to train an existing model: the function's next call would find it changed."""
    models = instances_of(keras.Model)

    def train(original: Function, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        if any(model is existing for existing in models):
            raise SamebitsError(
                f"the function trains the model {model.name!r}, which existed before the check and "
                "was left as it was: build it inside the function"
            )
        return original(model, *args, **kwargs)

    for name in "fit", "train_on_batch":
        session.patches.wrap(keras.Model, name, train)


class Outcomes:
    """The recorder of Keras's steps and returned models, which it passes to the back end's."""

    def __init__(self, session: Session, keras: Any) -> None:
        self._session, self._keras = session, keras
        optimizer = keras.src.optimizers.base_optimizer.BaseOptimizer
        session.patches.wrap(optimizer, "apply", self._apply)
        session.expect_steps_of(optimizer)
        if session.recording.sizing is not None:
            session.patches.wrap_if_present(keras.Model, "_get_jax_state", self._get_state)

    def returned(self, value: Any) -> bool:
        """Record one of the things that a checked function returns, if it is Keras's."""
        if isinstance(value, self._keras.callbacks.History):
            value = value.model
        if not (self._back_end() and isinstance(value, (self._keras.Layer, self._keras.Variable))):
            return False
        for variable in getattr(value, "weights", [value]):
            self._back_end().returned(variable.value)
        return True

    def step(self, optimizer: object, parameters: Sequence[Any]) -> None:
        """Record these variables as the outcome of a step, through the back end."""
        values = [v.value if isinstance(v, self._keras.Variable) else v for v in parameters]
        self._back_end().step(optimizer, values)

    def _apply(
        self, apply: Function, optimizer: Any, grads: Any, trainable_variables: Any = None
    ) -> Any:
        if (back_end := self._back_end()) is None:
            return apply(optimizer, grads, trainable_variables)
        with getattr(back_end, "updating", nullcontext)():
            result = apply(optimizer, grads, trainable_variables)
        if hasattr(back_end, "belongs_to_optimizer"):
            back_end.belongs_to_optimizer([variable.value for variable in optimizer.variables])
        self.step(optimizer, trainable_variables or optimizer._trainable_variables)
        return result

    def _get_state(self, get: Function, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Name the arrays that JAX's trainer is about to take out of the variables."""
        if back_end := self._back_end():
            for variable in model.variables:
                back_end.name(variable._value, variable.path)
        return get(model, *args, **kwargs)

    def _back_end(self) -> Any:
        """Return the recorder of Keras's back end, if it has one.

        It is looked up late, since TensorFlow imports Keras before it is complete itself.
        """
        return self._session.outcomes.get(self._keras.backend.backend())
