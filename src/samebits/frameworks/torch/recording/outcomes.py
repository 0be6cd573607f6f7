"""Records outcomes. It needs no dispatch mode, so both recording levels see the same ones."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.recording.call import Call
from samebits.frameworks.torch.recording.context import Context
from samebits.frameworks.torch.recording.memory import Provenance
from samebits.frameworks.torch.recording.sketches import Sketches
from samebits.frameworks.torch.unobserved import unobserved
from samebits.probe import sites
from samebits.probe.recorder import Recorder
from samebits.probe.session import Session
from samebits.probe.sites import Where
from samebits.trace import sketch
from samebits.trace.digest import of_values
from samebits.trace.events import BY_HAND, EXPORT, SAVE, STEP, Failure

_TORCH_FOLDER = os.path.dirname(os.path.realpath(torch.__file__)) + os.sep
_ADAPTER_FOLDER = os.path.dirname(os.path.realpath(digest.__file__)) + os.sep
_SKETCHES = os.path.realpath(sketch.__file__)  # which on a device are made of tensors
# Where one check runs inside another, its wrappers pass on the program's reads.
_WRAPPERS = os.path.join(_ADAPTER_FOLDER, "recording", "reads.py")
# The parts of PyTorch that hand values on to the user rather than read them for themselves.
_EXPORTERS = ("serialization.py", "tensorboard", "distributed", "onnx", "package", "_tensor.py")
_OBJECT_COLLECTIVES = "distributed_c10d.py"  # they carry run names and the like as padded bytes


@cache
def is_own_read(filename: str, is_pickling: bool = False) -> bool:
    """Tell whether code in this file reads tensors for PyTorch or samebits, not for the user."""
    owner, path = sites.owners[filename]
    if path.startswith(_ADAPTER_FOLDER) or path == _SKETCHES:
        return path != _WRAPPERS
    if owner is not sites.FRAMEWORK or not path.startswith(_TORCH_FOLDER):
        return False
    if path.endswith(_OBJECT_COLLECTIVES) and not is_pickling:
        return True
    return not any(part in _EXPORTERS for part in path[len(_TORCH_FOLDER) :].split(os.sep))


class inspecting(unobserved):
    """Looks at tensors unobserved, and keeps our own errors from the program."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __exit__(self, kind: object, error: object, traceback: object) -> bool:
        super().__exit__()
        if isinstance(error, digest.UnreadableError):
            if self._session.recorder is not None:
                self._session.recorder.once(Failure(str(error)))
        elif isinstance(error, Exception):
            self._session.fail(error)
        return isinstance(error, Exception)


class Outcomes:
    """Records the values that count as results: those read out, saved, returned or stepped."""

    def __init__(
        self, session: Session, context: Context, provenance: Provenance, sketches: Sketches
    ) -> None:
        self.sketches = sketches
        self._session, self._context, self._provenance = session, context, provenance
        self._follows_memory = session.recording.level == "ops"
        self._foreign_steps: Counter[str] = Counter()
        self.before_read: Callable[[bool], None] = lambda may_stop: None
        # Told of each step's parameters, its optimizer's name and its number.
        self.after_step: Callable[[Sequence[Tensor], str, int], None] = lambda *step: None

    def returned(self, value: object) -> bool:
        """Record one of the things that a checked function returns, if it is PyTorch's."""
        if not isinstance(value, (torch.nn.Module, Tensor)):
            return False
        parts = [value] if isinstance(value, Tensor) else value.state_dict().values()
        self.record("return", [part for part in parts if isinstance(part, Tensor)])
        return True

    def step(self, optimizer: object, parameters: Sequence[Tensor]) -> None:
        """Record a step of an optimizer that is not PyTorch's, such as Keras's."""
        if (recorder := self.recorder()) is not None:
            name = type(optimizer).__name__
            self._foreign_steps[name] += 1
            self.record(STEP, parameters, name, self._foreign_steps[name] - 1)
            self._context.training_began, self._context.after_backward = True, False
            recorder.stop_if_due()

    def compared(self, call: Call, result: bool) -> None:
        """Record the answer of `torch.equal` or `torch.allclose`, if the program asked for it."""
        if not is_own_read(sites.caller().f_code.co_filename) and self.recorder():
            behind = list(zip(call.inputs, map(int, call.digests), strict=True))
            site, value = call.site("outcome"), int(result)
            call.recorder.outcome(
                site, value, behind, learned=call.learned, seen_at_both_levels=False
            )

    def recorder(self) -> Recorder | None:
        """Return the recorder, or None where outcomes do not count.

        A data worker's values count where they arrive, and a CUDA graph's capture computes none.
        """
        recorder = self._session.recorder
        if recorder is None or self._context.is_capturing:
            return None
        return recorder if recorder.active and recorder.role.role != "loader" else None

    def record(
        self,
        name: str,
        tensors: Sequence[Tensor],
        optimizer: str | None = None,
        nth_step: int = 0,
        as_array: bool = False,
    ) -> int:
        """Record these tensors as one outcome, and return its digest, or 0 if there is none."""
        value = 0
        if optimizer is None:
            self.before_read(name not in (SAVE, EXPORT, "return"))
        if (recorder := self.recorder()) is None:
            return value
        with inspecting(self._session):
            digests = [digest.of_tensor(tensor) for tensor in tensors]
            call = Call(recorder, self._context, name)
            rows = [self._provenance.read(t, call) for t in tensors] if self._follows_memory else []
            # Only now is a device waited for, and once.
            contents, behind = [int(d) for d in digests], [(row, int(d)) for row, d in rows]
            value = of_values(contents)
            for tensor in tensors[:1]:
                recorder.form("", (), tensor.device)  # the steps level has no other forms
            learned = call.learned or not self._follows_memory or name == "return"
            if call.learned and optimizer is None and contents:
                self._provenance.note_read_out(contents[0], as_array)
            site = call.site("outcome")
            recorder.outcome(
                site,
                value,
                behind,
                learned=learned,
                optimizer=optimizer,
                nth_step=nth_step,
                may_wait=name not in (SAVE, EXPORT),
            )
            if optimizer is None and learned:
                self.sketches.read(name, site, tensors)
        if optimizer is not None:
            self.after_step(tensors, optimizer, nth_step)
        return value

    def record_update(
        self, tensors: Sequence[Tensor], nth_step: int, where: Where, began: int
    ) -> None:
        """Record a hand-written update as a step, which ended with the last write to these.

        `where` is its backward pass, and `began` the number of rows after that.
        """
        if (recorder := self.recorder()) is None:
            return
        with inspecting(self._session):
            digests = [digest.of_tensor(tensor) for tensor in tensors]
            call, rows, end = Call(recorder, self._context, STEP), [], None
            if self._follows_memory:
                lasts = [self._provenance.block(digest.local_part(t)).last for t in tensors]
                end = max([began, *(last[0] + 1 for last in lasts if last)])
                rows = [self._provenance.read(tensor, call) for tensor in tensors]
            recorder.form("", (), tensors[0].device)
            site = recorder.site(STEP, "outcome", where, None, "optimizer")
            value = of_values(sorted(map(int, digests)))  # the graph's order is no result
            behind = [(row, int(known)) for row, known in rows]
            recorder.outcome(site, value, behind, optimizer=BY_HAND, nth_step=nth_step, end=end)
        self.after_step(tensors, BY_HAND, nth_step)
