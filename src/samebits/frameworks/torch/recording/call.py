"""One call of an operation while it is being recorded, and the blocks of memory it touches."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, UntypedStorage

from samebits.frameworks.torch.cuda.buffer import Digest
from samebits.frameworks.torch.geometry import Geometry
from samebits.frameworks.torch.recording.context import Context
from samebits.frameworks.torch.unobserved import shape_of
from samebits.probe.recorder import Recorder
from samebits.trace.digest import of_call
from samebits.trace.events import Note, Phase, RowKind
from samebits.trace.redaction import of_error

Value = tuple[int, Digest]  # a row and its digest

_MAX_VIEWS = 2048  # a data set is indexed without end; a forgotten view is digested again
_GAP = (
    "`{}`{} could not be recorded ({}): outcomes are still compared, but a difference that begins "
    "there is placed where it next shows"
)


class Block:
    """What is known of one storage. It hangs on the storage, so it keeps nothing alive."""

    __slots__ = (
        "awaited",
        "blank",
        "device",
        "exposed",
        "inherited",
        "last",
        "learned",
        "lent",
        "owner",
        "views",
    )

    def __init__(self, owner: object, device: torch.device) -> None:
        self.owner = owner  # the recorder whose rows these are
        self.device = device
        self.views: dict[Geometry, Value] = {}
        self.last: Value | None = None  # stands for every write so far
        self.exposed = False  # can change without an operation
        self.lent = False  # the program took its pointer
        self.learned = False  # derives from a parameter
        self.blank = False  # allocated and not yet written
        self.inherited: dict[Geometry, Value] | None = None
        self.awaited: dict[Geometry, Call] | None = None  # parts that a collective is to fill

    def remember(self, geometry: Geometry, value: Value) -> None:
        """Note the row of one view."""
        if len(self.views) >= _MAX_VIEWS:
            first = next(iter(self.views))  # the whole tensor, which is the costly one to digest
            self.views = {first: self.views[first]}
        self.views[geometry] = value


class Call:
    """One call of an operation: its arguments, its place in the program and the rows it read."""

    __slots__ = (
        "_context",
        "_later",
        "_phase",
        "args",
        "blocks",
        "bytes_before",
        "digests",
        "drew",
        "inputs",
        "key",
        "kwargs",
        "learned",
        "module",
        "name",
        "needs_grad",
        "recorder",
        "time",
        "where",
    )

    def __init__(self, recorder: Recorder, context: Context, name: str) -> None:
        self.recorder = recorder
        self.name = name
        self.where, self.module, self._phase = context.locate()
        self.args: Sequence[Any] = ()
        self.kwargs: dict[str, Any] = {}
        self.key = 0  # digest of the operation and its arguments other than tensors
        self.inputs: list[int] = []  # rows
        self.digests: list[Digest] = []  # of those rows
        self.blocks: list[Block] = []  # of the inputs
        # Gradients and a model's buffers count as its parameters do.
        self.learned = self.module is not None or self._phase == "backward"
        self.needs_grad = False  # one of its inputs does
        self.time = 0  # in the order of launches on devices
        self.drew = False  # it used random numbers
        self.bytes_before: int | None = None  # of the storage that it resizes
        self._context = context
        self._later = False

    @property
    def is_loading_data(self) -> bool:
        """Whether the call comes from inside a DataLoader or its data set."""
        return self._phase == "data"

    def identity(self) -> int:
        """Return a digest of the operation and all its inputs. This waits for a GPU."""
        return of_call(self.key, [int(digest) for digest in self.digests])

    def site(self, kind: RowKind) -> int:
        """Return the number of the trace's site for this call's rows of the given kind."""
        phase = self._phase or self.phase()
        return self.recorder.site(self.name, kind, self.where, self.module, phase)

    def phase(self) -> Phase:
        """Return the phase of training, inferred from the inputs if the stack did not show it."""
        return self._phase or self._context.settle_phase(self.learned, self.needs_grad)

    def row(
        self, kind: RowKind, form: int, key: int, digest: Digest, inputs: Sequence[int] = ()
    ) -> Value:
        """Write a row that is not one of the call's outputs."""
        return self.recorder.row(self.site(kind), form, key, digest, inputs), digest

    def output(self, kind: RowKind, form: int, key: int, digest: Digest) -> Value:
        """Write the row of one of the call's outputs, linked to the rows of its inputs."""
        row = self.recorder.row(self.site(kind), form, key, digest, self.inputs, self._later)
        self._later = True
        return row, digest

    def note_gap(self, error: Exception) -> None:
        """Say in the report that this call could not be recorded."""
        file, line, _ = self.where
        place = f" at {os.path.basename(file)}:{line}" if file else ""
        why = of_error(str(error)) or type(error).__name__
        self.recorder.once(Note(_GAP.format(self.name, place, why)))

    def grown_storage(self) -> UntypedStorage | None:
        """Return the storage that the call resized, if it became larger."""
        if self.bytes_before is None:
            return None
        storage: UntypedStorage = self.args[0].untyped_storage()
        return storage if storage.nbytes() > self.bytes_before else None

    def form_of(self, tensor: Tensor) -> int:
        """Return the number under which the trace holds the tensor's dtype, shape and device."""
        shape = () if tensor.is_nested else shape_of(tensor)
        try:
            return self.recorder.form(tensor.dtype, shape, tensor.device)
        except TypeError:  # symbolic sizes
            return self.recorder.form(tensor.dtype, (), tensor.device)
