"""Records what training changes beside the parameters: buffers, averaged weights, memory banks.

A tensor counts once it has changed since it was first seen, so a frozen model and a buffer that
nothing writes never do. It must also be a result, and not a timer: either it is shaped like the
model, or the ops level shows that it derives from the parameters.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.kept import Found, Looks
from samebits.frameworks.torch import digest
from samebits.frameworks.torch.recording import reachable
from samebits.frameworks.torch.recording.call import Call
from samebits.frameworks.torch.recording.context import Context
from samebits.frameworks.torch.recording.memory import Provenance
from samebits.frameworks.torch.recording.outcomes import inspecting
from samebits.frameworks.torch.recording.reachable import Held
from samebits.probe.recorder import Recorder
from samebits.probe.session import Session
from samebits.trace.events import KEPT

_NARROWEST = 4  # of the layers whose width marks a buffer as part of the model


class _First(NamedTuple):
    """How a tensor was when it was first seen."""

    anchor: weakref.ref[object] | None  # if that is gone, the name now means another tensor
    form: str
    state: int  # its digest, or its count of writes


class KeptTensors:
    """Finds the tensors that count among those which no step's outcome includes."""

    def __init__(self, session: Session, context: Context, provenance: Provenance) -> None:
        self._session, self._context, self._provenance = session, context, provenance
        self._follows_memory = session.recording.level == "ops"
        self._is_in_a_call = session.checking and not session.began_with_process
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
                with suppress(digest.UnreadableError):
                    found += self._examine(each, id(each.holder) in sets, firsts, call)
        return found

    def _examine(
        self, held: Held, is_in_a_set: bool, firsts: dict[object, _First], call: Call
    ) -> Iterator[Found]:
        name, tensor, holder, is_registered = held
        shape = tuple(tensor.shape)
        is_whole = shape in self._wholes
        is_weight = is_whole or self._is_weight(held) or (is_in_a_set and shape in self._shapes)
        is_digested = is_weight or is_registered
        if not (is_digested or self._may_be_a_bank(tensor)):
            return
        # A variable is bound to one thing after another, but an average in a container may be too.
        may_be_rebound = is_whole or (is_weight and holder is not None)
        anchor = holder if is_registered else None if may_be_rebound else tensor
        key = name if anchor is None else (id(anchor), name.rpartition(".")[2] * is_registered)
        form = f"{tensor.dtype}{list(shape)} on {tensor.device.type}"
        state = int(digest.of_tensor(tensor)) if is_digested else tensor._version
        first = firsts.get(key)
        if first and first.form == form and (first.anchor and first.anchor()) is anchor:
            counts = state != first.state
        else:
            first = _First(None if anchor is None else weakref.ref(anchor), form, state)
            # An average may begin after the last look but one.
            is_late = is_weight and holder is not None and call.recorder.mark.steps > 1
            counts = is_late and self._is_learned(tensor)
        self._firsts[key] = first
        if not counts:
            return
        is_filled = is_weight or type(holder).__module__.startswith("torch.nn.modules.batchnorm")
        is_result = is_filled or self._is_learned(tensor) or self._has_a_layers_width(shape)
        if is_registered or is_weight or self._is_learned(tensor):
            content = state if is_digested else int(digest.of_tensor(tensor))
            began = None if is_filled else first.state
            yield Found(name, content, self._behind(tensor, call), form, is_result, began)

    def _is_weight(self, held: Held) -> bool:
        shape = tuple(held.tensor.shape)
        return len(shape) > 1 and shape in self._shapes and held.tensor.numel() > 1

    def _has_a_layers_width(self, shape: tuple[int, ...]) -> bool:
        return any(n >= _NARROWEST and n in known for n in shape for known in self._shapes)

    def _may_be_a_bank(self, tensor: Tensor) -> bool:
        """A data set looks the same, so such a tensor is not digested until it has been written."""
        return self._follows_memory and tensor.dim() > 1 and not tensor.is_inference()

    def _is_learned(self, tensor: Tensor) -> bool:
        if not (self._follows_memory and digest.is_dense(tensor)):
            return False
        block = self._provenance.block(tensor)
        return block.learned and not block.blank

    def _behind(self, tensor: Tensor, call: Call) -> tuple[int, int] | None:
        if not self._follows_memory:
            return None
        row, known = self._provenance.read(tensor, call)
        return row, int(known)


def _is_readable(tensor: Tensor) -> bool:
    is_transformed = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    return not (is_transformed or torch.nn.parameter.is_lazy(tensor) or tensor.is_nested)


def _memory(tensor: Tensor) -> int:
    """Return what a parameter has in common with its views, such as those of a `state_dict`."""
    local = digest.local_part(tensor)
    return local.untyped_storage()._cdata if digest.is_dense(local) else id(tensor)
