"""Sights memory that two streams use with no wait between them, and can supply the wait.

The rule goes by the program's waits and not by timing, so it also finds a race that does not show.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.causes.scheduling_order.inside import CAUSE
from samebits.frameworks.torch import digest
from samebits.frameworks.torch.cuda import devices
from samebits.frameworks.torch.cuda.ordering import HOST, Ordering
from samebits.frameworks.torch.geometry import geometry_of, span_of
from samebits.frameworks.torch.recording.call import Call
from samebits.frameworks.torch.recording.operators import Operator, is_non_blocking, tensors_in
from samebits.frameworks.torch.sources import EARLY_REUSE, MISSING_WAIT
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.probe.sites import Where

_MOST_USES = 32  # that are remembered of one storage, and of storages lent to another stream


class _Use(NamedTuple):
    device: torch.device
    stream: int
    time: int
    span: range  # of addresses
    has_gaps: bool
    writes: bool
    where: Where

    def meets(self, other: _Use) -> bool:
        """Two views with gaps may lie between each other, as columns do."""
        a, b = self.span, other.span
        overlaps = a == b or (
            a.start < b.stop and b.start < a.stop and not (self.has_gaps and other.has_gaps)
        )
        return overlaps and (self.writes or other.writes)


class _History:
    """The uses of one storage, on which it hangs."""

    def __init__(self, owner: Streams) -> None:
        self.owner = owner
        self.uses: list[_Use] = []
        self.home: int | None = None  # the stream that gets the memory as soon as it is freed


class Streams:
    """Follows each stream's uses of memory, once the program does anything that could race."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._ordering = Ordering()
        self._is_following = False
        self._first_streams: dict[torch.device, int] = {}
        self._lent: dict[int, _Use] = {}  # by address, the last use away from a storage's home

    def before(self, operator: Operator, call: Call) -> None:
        """Look for races among the arguments of a call that is about to be launched."""
        call.time = self._ordering.tick()
        if self._is_following and not (operator.is_view or operator.only_reshapes):
            for tensor, writes in _arguments(operator, call):
                self._check(tensor, _copier(operator, call), writes, call.where)

    def after(
        self, operator: Operator, call: Call, results: list[Tensor], filled: Sequence[Tensor]
    ) -> None:
        """Remember what a call that was just launched reads and writes.

        `filled` are the arguments that it writes although no schema says so.
        """
        if operator.is_view or operator.only_reshapes:
            return
        copier = _copier(operator, call)
        arguments = _arguments(operator, call) + [(tensor, True) for tensor in filled]
        fresh = [t for t in results if digest.is_dense(t) and not _shares(t, arguments)]
        for tensor, writes in [*arguments, *((t, True) for t in fresh)]:
            if tensor.is_cpu and not (copier and is_non_blocking(call) and tensor.is_pinned()):
                continue
            if use := self._use_of(tensor, copier, call.time, writes, call.where):
                self._follow_if_needed(tensor, use)
            if use and self._is_following:
                is_new = any(tensor is other for other in fresh)
                self._remember(tensor, use, is_new, operator, call)

    def before_read(self, tensor: Tensor) -> bool:
        """Look for a race as the program reads a tensor out, and tell whether there is one."""
        is_followed = self._is_following and digest.is_dense(tensor)
        return is_followed and self._check(tensor, None, False, sites.locate())

    def is_unfinished(self, tensor: Tensor) -> bool:
        """Tell whether another stream may still be writing this tensor."""
        return self._is_following and bool(self._races(tensor, None, False))

    def keep(self, tensor: Tensor) -> None:
        """Note a call of `record_stream`, after which the allocator does the waiting."""
        if digest.is_dense(tensor):
            self._history(tensor).home = None
            self._lent.pop(tensor.untyped_storage().data_ptr(), None)

    def _history(self, tensor: Tensor) -> _History:
        storage: Any = tensor.untyped_storage()
        history: _History | None = getattr(storage, "_samebits_uses", None)
        if history is None or history.owner is not self:
            history = storage._samebits_uses = _History(self)
        return history

    def _use_of(
        self, tensor: Tensor, copier: torch.device | None, time: int, writes: bool, where: Where
    ) -> _Use | None:
        device = copier if copier and tensor.is_cpu else tensor.device
        stream = HOST if device.type == "cpu" else _current_stream(device)
        if stream is None or not tensor.numel():
            return None
        start, span = tensor.untyped_storage().data_ptr(), span_of(geometry_of(tensor))
        span = range(start + span.start, start + span.stop)
        return _Use(device, stream, time, span, len(span) > tensor.nbytes, writes, where)

    def _races(self, tensor: Tensor, copier: torch.device | None, writes: bool) -> list[_Use]:
        uses = self._history(tensor).uses
        use = self._use_of(tensor, copier, 0, writes, Where()) if uses else None
        return [old for old in uses if use and self._is_race(use, old)]

    def _is_race(self, use: _Use, old: _Use) -> bool:
        return use.meets(old) and not self._ordering.follows(use.stream, old.stream, old.time)

    def _check(
        self, tensor: Tensor, copier: torch.device | None, writes: bool, where: Where
    ) -> bool:
        races = self._races(tensor, copier, writes)
        for old in races:
            self._history(tensor).uses.remove(old)  # one wait would cure the later lines too
            self._session.sight(CAUSE, MISSING_WAIT.name, where, detail=_line_of(old))
            if self._session.held(CAUSE, MISSING_WAIT.name, where):
                devices.finish(old.device)
        return bool(races)

    def _remember(
        self, tensor: Tensor, use: _Use, is_new: bool, operator: Operator, call: Call
    ) -> None:
        history, address = self._history(tensor), tensor.untyped_storage().data_ptr()
        if is_new and not tensor.is_cpu:
            history.home = use.stream
            for key, old in list(self._lent.items()):
                if use.meets(old) and self._is_race(use, self._lent.pop(key)):
                    self._session.sight(CAUSE, EARLY_REUSE.name, old.where, detail=_line_of(use))
        elif history.home not in (None, use.stream):
            # The autograd engine tells the allocator of its own gradients, which no hook sees.
            first = self._lent.pop(address, None) or (call.phase() != "backward" and use)
            if first:
                self._lent[address] = use._replace(where=first.where)
                self._lent = dict(list(self._lent.items())[-_MOST_USES:])
                if self._session.held(CAUSE, EARLY_REUSE.name, first.where):
                    devices.finish(use.device)
        if not operator.allocates:
            kind = use.stream, use.span, use.writes
            others = [old for old in history.uses if (old.stream, old.span, old.writes) != kind]
            history.uses = [*others[-_MOST_USES:], use]

    def _follow_if_needed(self, tensor: Tensor, use: _Use) -> None:
        """PyTorch reports waits only once asked to, and then for good, at a price in speed."""
        if self._is_following:
            return
        may_race = self._first_streams.setdefault(use.device, use.stream) != use.stream
        if tensor.is_cpu:  # a loader's batch is sent once, but a buffer is filled again
            may_race |= use.writes or hasattr(tensor.untyped_storage(), "_samebits_uses")
            self._history(tensor)
        if may_race:
            self._follow_waits(use.device)

    def _follow_waits(self, device: torch.device) -> None:
        ordering, patches = self._ordering, self._session.patches
        trace = import_module(f"torch.{device.type}._gpu_trace")
        for callbacks, callback in (
            (trace.EventRecordCallbacks, ordering.record),
            (trace.EventDeletionCallbacks, ordering.delete),
            (trace.EventWaitCallbacks, ordering.wait),
            (trace.EventSynchronizationCallbacks, ordering.wait),
            (trace.StreamSynchronizationCallbacks, ordering.finish),
            (trace.DeviceSynchronizationCallbacks, ordering.finish_all),
        ):
            added = partial(_unless_own_wait, callback)
            patches.set(callbacks, "callback_list", [*callbacks.callback_list, added])

        def query(original: Function, asked: object, /) -> Any:
            if is_done := original(asked):  # PyTorch does not report this kind of wait
                ordering.finish_all()
            return is_done

        module = devices.module_of(device)
        patches.wrap(module.Event, "query", query)
        patches.wrap(module.Stream, "query", query)
        torch._C._activate_gpu_trace()
        self._is_following = True


def _unless_own_wait(callback: Callable[..., None], *handles: int) -> None:
    if not devices.is_own_wait():
        callback(*handles)


def _current_stream(device: torch.device) -> int | None:
    """Return the handle by which PyTorch reports the stream's waits, if it has one."""
    module = devices.module_of(device)
    stream = module and module.current_stream(device)
    return getattr(stream, "cuda_stream" if device.type == "cuda" else "native_handle", None)


def _arguments(operator: Operator, call: Call) -> list[tuple[Tensor, bool]]:
    """List the tensors whose memory a call uses, each with whether it is written."""
    written = operator.targets(call.args, call.kwargs)
    given = tensors_in([call.args[operator.skips_first :], list(call.kwargs.values())])
    uses = {id(t): (t, False) for t in given} | {id(t): (t, True) for t in written}
    return [use for use in uses.values() if digest.is_dense(use[0])]


def _shares(tensor: Tensor, arguments: Iterable[tuple[Tensor, bool]]) -> bool:
    return any(tensor.untyped_storage() is other.untyped_storage() for other, _ in arguments)


def _copier(operator: Operator, call: Call) -> torch.device | None:
    """Return the device whose stream carries out a copy to or from the host."""
    if not operator.may_copy_later:
        return None
    involved = [*(t.device for t in tensors_in(call.args)), call.kwargs.get("device")]
    return next((device for device in involved if device and device.type != "cpu"), None)


def _line_of(use: _Use) -> str:
    file, line, _ = use.where
    return f"{os.path.basename(file)}:{line}" if file else "a library"
