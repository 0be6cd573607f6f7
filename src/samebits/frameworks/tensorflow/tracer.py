"""What the parts of the adapter share: the rows' writer, each thread's phase, variables, steps."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from tensorflow.python.eager import record
from tensorflow.python.framework import ops
from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable

from samebits.frameworks.arrays.rows import Call, Origin, Provenance, step_call
from samebits.frameworks.arrays.zoom import Zoomer
from samebits.frameworks.tensorflow import tensors
from samebits.frameworks.tensorflow.hazards import Forecast
from samebits.frameworks.tensorflow.kept import KeptVariables
from samebits.frameworks.tensorflow.sizes import Shaker, Sizes
from samebits.frameworks.tensorflow.tensors import Variable, variable_of
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.probe.sites import Where
from samebits.trace.events import Phase

_MOST_AWAITED = 16  # sets of variables, since gradients are also taken for their own sake
_serials = count()

Lines = dict[int, Where]  # at which a compiled call wrote variables, by the ids of their handles


class _Thread(threading.local):
    backward_from: Where | None = None  # the line that asked for the gradients
    forward: Where | None = None  # the line of the operation that is being differentiated
    is_updating = False


class Tracer:
    """The adapter's shared state, which locates operations and finds where each step ends."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.provenance = Provenance(session, tensors.content_of, tensors.on_host)
        self.sizes, self.shaker = Sizes(self.provenance), Shaker(self.provenance)
        self.zoomer = Zoomer(self.provenance, tensors.on_host)
        self.forecast = Forecast()
        self.thread = _Thread()
        # Told of each call, with what runs it again on copies, and what takes it apart.
        self.watchers: list[Callable[[Call, Function | None, Function | None], object]] = []
        self.on_first_use: Callable[[], object] = lambda: None
        self._has_trained = False
        # Variables that have had gradients, and the serials of those that have yet to be updated.
        self._awaited: dict[frozenset[int], tuple[list[Any], set[int]]] = {}
        self.kept = KeptVariables(self.provenance)
        session.patches.wrap(BaseResourceVariable, "__init__", self._create_variable)

    def locate(self, op: str, inputs_from: Iterable[Where | None] = ()) -> Origin:
        """Return the line and phase of the operation that this thread is running.

        A sum of gradients has no forward operation, so it takes a line from `inputs_from`.
        """
        where, thread = sites.locate(), self.thread
        if thread.backward_from is not None:
            if where[:2] == thread.backward_from[:2]:  # else it is a gradient function of theirs
                where = thread.forward or next(filter(None, inputs_from), where)
            return Origin(op, where, "backward")
        phase: Phase = "forward" if self._has_trained or record.could_possibly_record() else "setup"
        return Origin(op, where, "optimizer" if thread.is_updating else phase)

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Mark an optimizer's work. It may write a variable twice, so no write ends a step."""
        before, self.thread.is_updating = self.thread.is_updating, True
        try:
            yield
        finally:
            self.thread.is_updating = before

    def differentiated(self, sources: Iterable[Any]) -> None:
        """Note the variables that got gradients. A step is over once each has been written."""
        self._has_trained = True
        if handles := parameters_among(sources):
            serials = frozenset(map(_serial, handles))
            self._awaited[serials] = handles, set(serials)
            if len(self._awaited) > _MOST_AWAITED:
                del self._awaited[next(iter(self._awaited))]

    def written(self, handles: Sequence[Any], where: Where, lines: Lines | None = None) -> None:
        """Note writes to these variables, and record each step that they complete."""
        if self.thread.is_updating:
            return
        for parameters, left in list(self._awaited.values()):
            left.difference_update(map(_serial, handles))
            if not left:
                self.step(parameters, where, lines)

    def step(self, handles: Sequence[Any], where: Where, lines: Lines | None = None) -> None:
        """Record the parameters among these variables as the outcome of a step."""
        handles = sorted(parameters_among(handles), key=_serial)
        serials = frozenset(map(_serial, handles))
        for awaited in [key for key in self._awaited if key & serials]:
            self._awaited.pop(awaited, None)
        self._has_trained = True
        if handles and (recorder := self.provenance.recorder()):
            self.shaker.after_step(handles)

            def look() -> None:
                self.kept.after_step(serials, recorder)
                self.sizes.after_step(handles, self.kept.to_sketch(), where, lines or {})

            with self.provenance.quiet:
                call = step_call(recorder, where)
                values = [self.provenance.reread(call, handle) for handle in handles]
                # The order in which variables were made is no result.
                self.provenance.step(call, None, values, is_ordered=False, then=look)

    def _create_variable(
        self, create: Function, variable: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        create(variable, *args, **kwargs)
        if not variable_of(variable._handle):  # each assignment makes another object for one handle
            tag_variable(variable, sites.locate())
            self.kept.add(variable)
            self.shaker.add(variable._handle)


def parameters_among(values: Iterable[Any]) -> list[Any]:
    """Return those values that are handles of trainable floating-point or complex variables."""
    return [value for value in values if (found := variable_of(value)) and found.is_parameter]


def tag_variable(variable: Any, where: Where) -> None:
    """Note a variable's name, type and serial number on its handle, if that is eager and new."""
    if isinstance(handle := variable._handle, ops.EagerTensor) and not variable_of(handle):
        dtype = variable.dtype
        handle._samebits_variable = Variable(
            name_of(variable.name, where),
            dtype.as_datatype_enum,
            variable.trainable and (dtype.is_floating or dtype.is_complex),
            next(_serials),
        )


def name_of(name: str, where: Where) -> str:
    """Return a variable's name for the report. An unnamed one is called after its line."""
    name = name.partition(":")[0]
    is_unnamed = name.rstrip("_0123456789") == "Variable" and where.file
    return f"the variable of line {where.line}" if is_unnamed else name


def _serial(handle: Any) -> int:
    variable = variable_of(handle)
    return variable.serial if variable else -1
