"""Sees the program read values out of tensors, by methods that a dispatch mode cannot see."""

from __future__ import annotations

import threading
import weakref
from functools import partial
from typing import Any

from torch import Tensor

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.recording.memory import Provenance
from samebits.frameworks.torch.recording.outcomes import Outcomes, inspecting, is_own_read
from samebits.frameworks.torch.unobserved import unwrapped
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.trace import events

_CONVERSIONS = "__bool__", "__complex__", "__float__", "__index__", "__int__"
_COPIES_OUT = "item", "tolist", "__format__", "__repr__", *_CONVERSIONS
_SHARES_OUT = ("numpy", "__array__", "__dlpack__")
_PICKLE = "__reduce_ex__"


class Reads:
    """Wraps the methods that read a tensor out or share its memory, and records the outcomes."""

    def __init__(self, session: Session, outcomes: Outcomes, provenance: Provenance) -> None:
        self._session, self._outcomes, self._provenance = session, outcomes, provenance
        self._follows_memory = session.recording.level == "ops"
        self._thread = threading.local()
        patches = session.patches
        for name in (*_COPIES_OUT, *_SHARES_OUT, _PICKLE):
            patches.wrap(Tensor, name, partial(self._read_out, name))
        if self._follows_memory:
            patches.wrap(Tensor, "share_memory_", self._expose)
        patches.on_import("safetensors.torch", self._hook_safetensors)

    def _read_out(
        self, name: str, method: Function, tensor: Tensor, /, *args: Any, **kwargs: Any
    ) -> Any:
        if getattr(self._thread, "is_reading", False):  # one of these methods calls another
            return method(tensor, *args, **kwargs)
        is_racing = name != _PICKLE and self._is_racing(tensor)
        self._thread.is_reading = True
        try:
            result = method(tensor, *args, **kwargs)
        finally:
            self._thread.is_reading = False
        tensor = unwrapped(tensor)
        is_blank = name in _SHARES_OUT and self._follows_memory and self._share(tensor)
        if is_own_read(sites.direct_caller().f_code.co_filename, name == _PICKLE):
            return result
        if (is_blank or is_racing) and name in _SHARES_OUT and name != "__dlpack__":
            # NumPy or a device has yet to fill it, so look when NumPy is done with it.
            weakref.finalize(result, self._outcomes.record, name, [tensor])
            return result
        kind = events.SAVE if name == _PICKLE else name
        self._outcomes.record(kind, [tensor], as_array=name in _SHARES_OUT)
        if name != _PICKLE and (recorder := self._outcomes.recorder()):
            recorder.stop_after_read()
        return result

    def _is_racing(self, tensor: Tensor) -> bool:
        if streams := self._provenance.streams:
            with inspecting(self._session):
                return streams.before_read(unwrapped(tensor))
        return False

    def _share(self, tensor: Tensor) -> bool:
        """Mark memory that can now change unseen. Tells whether it was never written."""
        with inspecting(self._session):
            self._provenance.lend(tensor)
            return digest.is_dense(tensor) and self._provenance.block(tensor).blank
        return False

    def _expose(self, method: Function, tensor: Tensor, /) -> Any:
        result = method(tensor)
        self._share(tensor)
        return result

    def _hook_safetensors(self, module: Any) -> None:
        def save(original: Function, tensors: Any, *args: Any, **kwargs: Any) -> Any:
            result = original(tensors, *args, **kwargs)
            self._outcomes.record(events.SAVE, [tensors[name] for name in sorted(tensors)])
            return result

        for name in "save", "save_file":
            self._session.patches.wrap(module, name, save)
