"""Sketches TensorFlow's variables and gradients, and gives the variables noise for each pass."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context, record
from tensorflow.python.framework import ops

from samebits.frameworks.arrays import noise
from samebits.frameworks.arrays.content import Host
from samebits.frameworks.arrays.rows import Provenance
from samebits.frameworks.arrays.sketches import Named, dotted
from samebits.frameworks.tensorflow import tensors
from samebits.frameworks.tensorflow.tensors import variable_of
from samebits.probe.patches import Function
from samebits.probe.sites import Where


class Sizes:
    """Names variables for the sketches. Call its methods under `quiet`."""

    def __init__(self, provenance: Provenance) -> None:
        self._sketches = provenance.sketches
        self._names: dict[int, str] = {}  # by serial
        self._taken: set[str] = set()
        self._met: set[int] = set()

    def meet(self, handles: Iterable[Any], where: Where) -> None:
        """Sketch the parameters that get their first gradient."""
        new = {_serial(h): h for h in handles if _serial(h) not in self._met}
        self._met.update(new)
        self._sketches.meet([self.named(new[serial]) for serial in sorted(new)], where)

    def after_step(
        self, handles: Sequence[Any], kept: Iterable[Any], where: Where, lines: dict[int, Where]
    ) -> None:
        """Sketch a step's results. `lines` has those that a compiled call wrote, by handle's id."""
        if self._sketches.is_on:
            known = [self.named(h, lines.get(id(h))) for h in handles if _serial(h) in self._met]
            self._sketches.after_step(known, (self.named(h, lines.get(id(h))) for h in kept), where)

    def named(self, handle: Any, where: Where | None = None) -> Named:
        """Return a variable with a name that no other has."""
        facts = variable_of(handle)
        assert facts is not None
        if facts.serial not in self._names:
            name = dotted("model", facts.name)
            name += f" #{len(self._names) + 1}" * (name in self._taken)
            self._names[facts.serial] = name
            self._taken.add(name)
        return Named(self._names[facts.serial], handle, where)


class Shaker:
    """In the run with noise, changes the parameters' last bits while a tape or a function runs."""

    def __init__(self, provenance: Provenance) -> None:
        self._provenance, self._session = provenance, provenance.session
        self._handles: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._shaken: dict[int, tuple[Any, Host, Host]] = {}  # with the values after and before
        self._depth = 0
        if self._session.steering.noise is not None:
            self._session.patches.wrap(tf.GradientTape, "__enter__", self._enter_tape)
            self._session.patches.wrap(tf.GradientTape, "__exit__", self._exit_tape)

    def add(self, handle: Any) -> None:
        """Follow a new variable. A layer may make it while a tape is running."""
        facts = variable_of(handle)
        if self._session.steering.noise is not None and facts and facts.is_parameter:
            self._handles[facts.serial] = handle
            if self._depth and context.executing_eagerly():
                self._shake([handle])

    @contextmanager
    def calling(self, args: Sequence[Any], trains: bool) -> Iterator[Sequence[Any]]:
        """Give the arguments of a function noise, and yield those that it is to get.

        One that only writes parameters is an optimizer's, and gets none.
        """
        if not (trains and self._is_noisy()):
            yield args
            return
        self._depth += 1
        try:
            self._shake(args)
            given = args
            with self._working():
                given = [self._with_noise(tensor) for tensor in args]
            yield given
        finally:
            self._leave()

    def after_step(self, handles: Sequence[Any]) -> None:
        """Round the new parameters in another way."""
        if self._is_noisy():
            with self._working():
                for handle in handles:
                    if noise.can_round((values := tensors.on_host(handle)).dtype):
                        _assign(handle, noise.rounded(values))

    def _enter_tape(self, enter: Function, tape: Any, /) -> Any:
        if context.executing_eagerly():
            self._depth += 1
            self._shake(list(self._handles.values()))
        return enter(tape)

    def _exit_tape(self, leave: Function, tape: Any, /, *error: Any) -> Any:
        result = leave(tape, *error)
        if context.executing_eagerly():
            self._leave()  # the tape has the values that the backward pass needs
        return result

    def _shake(self, handles: Iterable[Any]) -> None:
        with self._working():
            for handle in handles if self._is_noisy() else ():
                facts = variable_of(handle)
                if not (facts and facts.is_parameter) or facts.serial in self._shaken:
                    continue
                if noise.can_round((before := tensors.on_host(handle)).dtype):
                    self._shaken[facts.serial] = handle, self._noisy(before), before.copy()
                    _assign(handle, self._shaken[facts.serial][1])

    def _leave(self) -> None:
        self._depth -= 1
        with self._working():
            while self._shaken and not self._depth:
                handle, shaken, before = self._shaken.popitem()[1]
                _assign(handle, noise.settled(tensors.on_host(handle), shaken, before))

    def _with_noise(self, tensor: Any) -> Any:
        if not (tensor.dtype.is_floating and tensor.shape.rank):
            return tensor
        values = tensors.on_host(tensor)
        return _tensor_of(self._noisy(values)) if noise.can_round(values.dtype) else tensor

    def _noisy(self, values: Host) -> Host:
        settings, recorder = self._session.steering.noise, self._session.recorder
        assert settings is not None and recorder is not None
        return noise.shaken(values, settings, recorder.mark.steps)

    def _is_noisy(self) -> bool:
        settings, recorder = self._session.steering.noise, self._session.recorder
        return bool(settings and recorder and recorder.mark.steps >= settings.step)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with self._provenance.quiet, self._provenance.sketches.looking(), record.stop_recording():
            yield


def _serial(handle: Any) -> int:
    facts = variable_of(handle)
    return facts.serial if facts else -1


def _tensor_of(values: Host) -> Any:
    return ops.EagerTensor(values, context.context().device_name)


def _assign(handle: Any, values: Host) -> None:
    tensors.assign(handle, _tensor_of(values))
