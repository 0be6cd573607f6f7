"""Remembers which row of the trace wrote each block of memory."""

from __future__ import annotations

from collections import deque
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.cuda.buffer import Digest
from samebits.frameworks.torch.geometry import Geometry, geometry_of, span_of, view_of
from samebits.frameworks.torch.recording.call import Block, Call, Value
from samebits.frameworks.torch.recording.streams import Streams
from samebits.probe.session import Session
from samebits.trace.digest import of_values
from samebits.trace.events import RowKind

_ENTRANCES = "aten::lift_fresh", "aten::set_"  # for values from Python, NumPy and other processes
_MAX_RECHECK_BYTES = 16 << 20  # or every batch would cost a pass over a NumPy data set


class Provenance:
    """Links each tensor that is read to the row of the trace that last wrote its memory."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.streams: Streams | None = None  # in a check, once there may be a device
        self._read_out: deque[int] = deque(maxlen=256)
        self._numpy_has_learned = False

    def note_read_out(self, content: int, as_array: bool) -> None:
        """Remember that the program read out values that derive from a parameter.

        They still derive from it if they come back, say through NumPy.
        """
        self._read_out.append(content)
        self._numpy_has_learned |= as_array

    def block(self, tensor: Tensor) -> Block:
        """Return what is known of a dense tensor's storage, starting afresh for a new recorder."""
        storage: Any = tensor.untyped_storage()
        block: Block | None = getattr(storage, "_samebits", None)
        if block is None or block.owner is not self._session.recorder:
            before, block = block, Block(self._session.recorder, tensor.device)
            if before is not None:  # from before a fork, or from an earlier call of a function
                block.exposed, block.learned = before.exposed, before.learned
                block.inherited = before.views
            storage._samebits = block
        return block

    def read(self, tensor: Tensor, call: Call, recheck: bool = True) -> Value:
        """Return the row and digest of this input. A row is written if no operation made it."""
        if not digest.is_dense(tensor):
            call.learned = True  # its history is not followed, so assume that it matters
            if (local := digest.local_part(tensor)) is not tensor:
                return self.read(local, call, recheck)
            return call.row("arrival", call.form_of(tensor), 0, _content(tensor, call))
        block, geometry = self.block(tensor), geometry_of(tensor)
        if block.awaited:
            if not recheck:  # taking a view is no sign that the collective is done
                call.blocks.append(block)
                return next(iter(block.awaited.values())).inputs[0], 0
            self._receive(tensor, block)
        call.needs_grad |= (needs_grad := tensor.requires_grad)
        # A compiled or foreign kernel may have written it, from inputs that were not seen.
        is_unexplained = (block.blank and recheck) or (
            block.last is None and block.inherited is None and call.name not in _ENTRANCES
        )
        if block.learned or needs_grad or is_unexplained or isinstance(tensor, torch.nn.Parameter):
            block.learned = call.learned = True
        call.blocks.append(block)
        known = block.views.get(geometry)
        if known and not (block.exposed and recheck and _is_worth_rechecking(tensor)):
            return known
        if not known and block.inherited and geometry in block.inherited:
            value = call.row("inherited", call.form_of(tensor), 0, block.inherited.pop(geometry)[1])
        else:
            content = digest.of_dense(tensor)
            if known and known[1] == content:  # never, for one that is still on its device
                return known
            is_numpys = not tensor.untyped_storage().resizable()
            if content in self._read_out or (is_numpys and self._numpy_has_learned):
                block.learned = call.learned = True
            # A kernel that was given the pointer has filled it, whatever it held.
            is_filled, block.blank = block.blank and block.lent, block.blank and not block.lent
            before = [block.last[0]] if block.last and not is_filled else []
            value = call.row("arrival", call.form_of(tensor), 0, content, before)
            block.exposed |= block.last is None
        if block.last is None or tensor.nbytes >= tensor.untyped_storage().nbytes():
            block.last = value
        block.remember(geometry, value)
        return value

    def view(self, tensor: Tensor, block: Block, call: Call, key: int, size_before: int) -> None:
        """Record an output that is a view of an input, which had `size_before` elements."""
        if block.awaited:
            return
        geometry = geometry_of(tensor)
        # The whole of a known value needs no reading. A part does: it may be the equal part of a
        # tensor that differs elsewhere.
        is_part = tensor.numel() < size_before
        is_read = is_part or (block.exposed and _is_worth_rechecking(tensor))
        is_read = is_read and not (self.streams and self.streams.is_unfinished(tensor))
        content = digest.of_dense(tensor) if is_read else digest.of_call(key, call.digests)
        block.remember(geometry, call.output("view", call.form_of(tensor), key, content))

    def write(
        self,
        tensor: Tensor,
        block: Block,
        call: Call,
        key: int,
        kind: RowKind,
        content: Digest | None = None,
    ) -> None:
        """Record that the call wrote this dense tensor, and forget the block's other views."""
        _, shape, _, dtype = geometry = geometry_of(tensor)
        storage_bytes = tensor.untyped_storage().nbytes()
        if content is None:
            content = digest.of_stored(tensor, digest.header_of(dtype, shape), storage_bytes)
        form = call.recorder.form(dtype, shape, block.device)
        value = call.output(kind, form, key, content)
        if block.awaited:
            _take_awaited(block, geometry)
        before = block.last
        block.views, block.inherited = {geometry: value}, None
        block.learned |= call.learned
        block.blank = kind == "allocation"
        if before is None or tensor.nbytes >= storage_bytes:
            block.last = value
        else:
            part = of_values(geometry)
            patched = digest.of_call(part, [before[1], value[1]])
            block.last = call.row("patch", form, part, patched, [before[0], value[0]])

    def write_unfollowed(self, tensor: Tensor, call: Call, key: int, is_blank: bool) -> None:
        """Record an output that is not dense, and whose memory is therefore not followed."""
        if is_blank:  # what it happens to hold would pass for a race
            call.output("allocation", call.form_of(tensor), key, 0)
        else:
            call.output("op", call.form_of(tensor), key, _content(tensor, call))

    def forget(self, tensor: Tensor) -> None:
        """Note a write that has no row, so that the next read takes the values as new."""
        if digest.is_dense(tensor):
            block = self.block(tensor)
            block.views, block.last, block.inherited = {}, None, None
            block.blank, block.learned = False, True

    def expect(self, tensor: Tensor, collective: Call) -> None:
        """Note that a collective will fill this tensor, later and from another thread."""
        if digest.is_dense(tensor):
            block = self.block(tensor)
            block.exposed, block.awaited = True, block.awaited or {}
            _take_awaited(block, geometry_of(tensor))
            block.awaited[geometry_of(tensor)] = collective

    def _receive(self, tensor: Tensor, block: Block) -> None:
        storage = tensor.untyped_storage()
        for geometry, collective in _take_awaited(block, geometry_of(tensor)):
            if span_of(geometry).stop <= storage.nbytes():
                whole = view_of(storage, geometry)
                self.write(whole, block, collective, collective.key, "received")

    def unless_blank(self, tensor: Tensor) -> Tensor | None:
        """Return a dense tensor, or None if its memory was never written."""
        return None if self.block(tensor).blank else tensor

    def lend(self, tensor: Tensor) -> None:
        """Note that the program took the tensor's pointer or array, through which it may write."""
        if digest.is_dense(tensor):
            block = self.block(tensor)
            block.exposed = block.lent = True

    def expose(self, tensor: Tensor, may_be_learned: bool = False) -> None:
        """Note that the tensor's memory can change without an operation, so reads check it."""
        if digest.is_dense(tensor):
            block = self.block(tensor)
            block.exposed = True
            block.learned |= may_be_learned


def _take_awaited(block: Block, touched: Geometry) -> list[tuple[Geometry, Call]]:
    """Remove and return the awaited parts that overlap a view. Others may still be under way."""
    awaited, span = block.awaited or {}, span_of(touched)
    met = [g for g in awaited if span_of(g).start < span.stop and span.start < span_of(g).stop]
    return [(geometry, awaited.pop(geometry)) for geometry in met]


def _content(tensor: Tensor, call: Call) -> Digest:
    try:
        return digest.of_tensor(tensor)
    except digest.UnreadableError as error:
        call.note_gap(error)  # it blurs the location only; an unreadable outcome is a failure
        return 0


def _is_worth_rechecking(tensor: Tensor) -> bool:
    return tensor.nbytes <= _MAX_RECHECK_BYTES or not tensor.is_cpu
