"""Records what training changes beside the parameters: buffers, averaged weights, memory banks.

A tensor counts once it has changed since it was first seen, so a frozen model and a buffer that
nothing writes never do. `compare.kept` decides whether it is a result, or may be a timer.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _NormBase

from samebits.frameworks.kept import Found, Looks
from samebits.frameworks.torch import digest
from samebits.frameworks.torch.recording import reachable
from samebits.frameworks.torch.recording.call import Call, Value
from samebits.frameworks.torch.recording.context import Context
from samebits.frameworks.torch.recording.memory import Provenance
from samebits.frameworks.torch.recording.outcomes import inspecting
from samebits.frameworks.torch.recording.reachable import Held
from samebits.frameworks.torch.recording.sketches import Sketches
from samebits.probe.recorder import Recorder
from samebits.probe.session import Session
from samebits.trace.events import KEPT

_SMALLEST_WHOLE = 16  # a pair of timers has the shape of a model with two weights
_NARROWEST = 4  # of the layers whose width marks a buffer as part of the model


class _First(NamedTuple):
    """How a tensor was when it was first seen."""

    anchor: weakref.ref[object] | None  # if that is gone, the name now means another tensor
    form: str
    state: int  # its digest, or its count of writes


class KeptTensors:
    """Finds the tensors that count among those which no step's outcome includes."""

    def __init__(
        self, session: Session, context: Context, provenance: Provenance, sketches: Sketches
    ) -> None:
        self._sketches = sketches
        self._session, self._context, self._provenance = session, context, provenance
        self._follows_memory = session.recording.level == "ops"
        self._is_in_a_call = not session.began_with_process
        self._looks = Looks(self._find)
        self._trained: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._shapes: set[tuple[int, ...]] = set()  # of the parameters
        self._wholes: set[tuple[int, ...]] = set()  # of all of an optimizer's in one tensor
        self._firsts: dict[object, _First] = {}

    def before_training(self, parameters: Sequence[Tensor], recorder: Recorder) -> None:
        """Note a new optimizer's parameters, and see the rest before a forward pass changes it."""
        is_first = not self._shapes
        self._learn(parameters)
        if is_first and recorder.on_main_thread():
            self._find(recorder)

    def after_step(self, parameters: Sequence[Tensor], nth: int, recorder: Recorder) -> None:
        """Take a look, if one is due after this step."""
        if not nth:
            self._learn(parameters)
        self._looks.after_step(recorder)

    def _learn(self, parameters: Sequence[Tensor]) -> None:
        with inspecting(self._session):
            self._trained.update({id(p): p for p in parameters})
            plain = [p for p in parameters if _is_readable(p)]
            self._shapes.update(tuple(p.shape) for p in plain)
            self._wholes.add((sum(p.numel() for p in plain),))
            self._wholes.update(tuple(p.shape) for p in plain if len(plain) == 1)
            self._wholes -= {(), (1,)}

    def _find(self, recorder: Recorder) -> list[Found]:
        found: list[Found] = []
        with inspecting(self._session), torch._C._DisableFuncTorch():
            trained = {_memory(p) for p in self._trained.values() if _is_readable(p)}
            held = [h for h in reachable.tensors(self._is_in_a_call) if _is_readable(h.tensor)]
            held = [h for h in held if _memory(h.tensor) not in trained]
            # A bias is shaped like much else, so it takes a whole set of weights to tell one.
            sets = {id(h.holder) for h in held if h.holder is not None and self._is_weight(h)}
            call, firsts = Call(recorder, self._context, KEPT), self._firsts
            self._firsts = {}
            for each in held:
                # A CUDA graph's old output refuses to be read.
                with suppress(digest.UnreadableError, RuntimeError):
                    if kept := self._examine(each, id(each.holder) in sets, firsts, call):
                        found.append(kept)
                        if kept.has_changed and kept.is_like_the_model:
                            self._sketches.kept(kept.name, each.tensor)
        return found

    def _examine(
        self, held: Held, is_in_a_set: bool, firsts: dict[object, _First], call: Call
    ) -> Found | None:
        name, tensor, holder, is_registered = held
        shape = tuple(tensor.shape)
        form = f"{tensor.dtype}{list(shape)} on {tensor.device.type}"
        is_whole = shape in self._wholes
        if is_whole or self._is_weight(held) or (is_in_a_set and shape in self._shapes):
            content = int(digest.of_tensor(tensor))
            # An average may be bound to a new tensor at each step, but a variable to anything.
            is_anchored = is_registered or not (is_whole or holder is not None)
            first, is_new = self._first(held, is_anchored, form, content, firsts)
            # One that appears in the middle of the training may get no second look.
            is_late = is_new and holder is not None and call.recorder.mark.steps > 1
            has_changed = content != first or (is_late and self._is_learned(tensor))
            is_telling = not is_whole or tensor.numel() >= _SMALLEST_WHOLE
            behind = self._behind(tensor, has_changed, call)
            return Found(name, content, behind, form, has_changed, is_telling)
        if is_registered:
            content = int(digest.of_tensor(tensor))
            first, _ = self._first(held, True, form, content, firsts)
            behind = self._behind(tensor, has_changed := content != first, call)
            if issubclass(type(holder), _NormBase):
                return Found(name, content, behind, form, has_changed)
            return Found(name, content, behind, form, has_changed, self._has_a_width(shape), first)
        # A memory bank looks like a data set, so it is not digested unless it has been written.
        if self._follows_memory and tensor.dim() > 1 and not tensor.is_inference():
            first, _ = self._first(held, True, form, tensor._version, firsts)
            if tensor._version != first and self._is_learned(tensor):
                content, behind = int(digest.of_tensor(tensor)), self._behind(tensor, True, call)
                return Found(name, content, behind, form, True, False, first)
        return None

    def _first(
        self, held: Held, is_anchored: bool, form: str, state: int, firsts: dict[object, _First]
    ) -> tuple[int, bool]:
        """Return a tensor's state when it was first seen, and whether that is now.

        An anchored tensor is known by its module, or else by itself. Any other goes by its name.
        """
        anchor = (held.holder if held.is_registered else held.tensor) if is_anchored else None
        attribute = held.name.rpartition(".")[2] if held.is_registered else ""
        key = (id(anchor), attribute) if is_anchored else held.name
        first = firsts.get(key)
        if first and first.form == form and (first.anchor and first.anchor()) is anchor:
            self._firsts[key] = first
            return first.state, False
        self._firsts[key] = _First(weakref.ref(anchor) if is_anchored else None, form, state)
        return state, True

    def _is_weight(self, held: Held) -> bool:
        shape = tuple(held.tensor.shape)
        return len(shape) > 1 and shape in self._shapes and held.tensor.numel() > 1

    def _has_a_width(self, shape: tuple[int, ...]) -> bool:
        """Tell whether a tensor is as wide as one of the model's layers."""
        return any(n >= _NARROWEST and n in known for n in shape for known in self._shapes)

    def _is_learned(self, tensor: Tensor) -> bool:
        if not (self._follows_memory and digest.is_dense(tensor)):
            return False
        block = self._provenance.block(tensor)
        return block.learned and not block.blank

    def _behind(
        self, tensor: Tensor, has_changed: bool, call: Call
    ) -> list[tuple[int, int]] | None:
        if not self._follows_memory:
            return None
        if has_changed:
            value: Value | None = self._provenance.read(tensor, call)
        else:  # a row for it here would take the place of the program's own first use
            value = self._provenance.block(tensor).last if digest.is_dense(tensor) else None
        return [(value[0], int(value[1]))] if value else []


def _is_readable(tensor: Tensor) -> bool:
    return not (
        torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        or isinstance(tensor, torch._subclasses.FakeTensor)
        or torch.nn.parameter.is_lazy(tensor)
        or tensor.is_nested
    )


def _memory(tensor: Tensor) -> int:
    """Return what a parameter has in common with its views, such as those of a `state_dict`."""
    local = digest.local_part(tensor)
    return local.untyped_storage()._cdata if digest.is_dense(local) else id(tensor)
