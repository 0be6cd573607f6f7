"""Records the variables that training changes without a gradient, such as moving averages."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from math import prod
from typing import Any

from tensorflow.python.eager import context

from samebits.frameworks.arrays.rows import Call, Origin, Provenance
from samebits.frameworks.kept import Found, Looks
from samebits.frameworks.tensorflow.tensors import variable_of
from samebits.probe import sites
from samebits.probe.recorder import Recorder
from samebits.trace.events import KEPT


class KeptVariables:
    """Finds the variables that are shaped like a parameter, and are not one.

    Other shapes are those of timers, metrics and the seeds of an input pipeline that runs ahead.
    """

    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance
        self._looks = Looks(self._find)
        self._handles: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._shapes: dict[int, tuple[int, ...]] = {}  # by serial, like the handles
        self._trained: set[int] = set()
        self._unsketched: set[int] = set()
        self._firsts: dict[int, int] = {}

    def add(self, variable: Any) -> None:
        """Follow a new variable, if it holds several real numbers."""
        facts, shape = variable_of(variable._handle), variable.shape
        if facts and variable.dtype.is_floating and shape.is_fully_defined() and prod(shape) > 1:
            self._handles[facts.serial], self._shapes[facts.serial] = variable._handle, tuple(shape)

    def after_step(self, serials: Iterable[int], recorder: Recorder) -> None:
        """Take a look, if one is due after the step that updated these variables."""
        self._trained.update(serials)
        self._looks.after_step(recorder)

    def leave_unsketched(self, handles: Iterable[Any]) -> None:
        """Keep these variables out of `to_sketch`."""
        self._unsketched.update(facts.serial for facts in map(variable_of, handles) if facts)

    def to_sketch(self) -> Iterator[Any]:
        """Yield the handles of the kept variables."""
        for serial, handle in self._kept():
            if serial not in self._unsketched:
                yield handle

    def _kept(self) -> list[tuple[int, Any]]:
        shapes = {self._shapes.get(serial) for serial in self._trained}
        return [
            (serial, handle)
            for serial, handle in list(self._handles.items())
            if serial not in self._trained and self._shapes[serial] in shapes
        ]

    def _find(self, recorder: Recorder) -> list[Found]:
        found, provenance = [], self._provenance
        with provenance.quiet, context.eager_mode():
            call = Call(recorder, Origin(KEPT, sites.locate(), "optimizer"), kind="outcome")
            for serial, handle in self._kept():
                content, facts = provenance.content_of(handle), variable_of(handle)
                assert facts is not None and content.digest is not None
                has_changed = self._firsts.setdefault(serial, content.digest) != content.digest
                value = provenance.reread(call, handle) if has_changed else provenance.known(handle)
                behind = [value[:2]] if value else []
                rows, form = behind if provenance.has_rows else None, str(content[1:3])
                found.append(Found(facts.name, content.digest, rows, form, has_changed))
        return found
