"""Sketches the batch, the loss, the gradients, the parameters and what is read out."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from samebits.frameworks.arrays.content import Host
from samebits.frameworks.sketches import BaseSketches
from samebits.probe.recorder import Recorder
from samebits.probe.session import Session
from samebits.probe.sites import Where
from samebits.trace import sketch
from samebits.trace.events import LOSS, PASSES, Phase, Sketch, SketchKind
from samebits.trace.sketch import EMPTY, HALVES, Summary

_SPACINGS = HALVES | {"float32": 2.0**-23, "float64": 2.0**-52}
_SPACINGS |= {"complex64": 2.0**-23, "complex128": 2.0**-52}
_MOST_PASSES = 1024  # in one step; a program may take gradients and never a step
_BATCHES = 4  # of one call
_PHASES: dict[SketchKind, Phase] = {
    "initial": "setup",
    "data": "data",
    "output": "forward",
    "gradient": "backward",
}


class Named(NamedTuple):
    """An array to be sketched, or the handle of a variable."""

    name: str
    array: Any
    where: Where | None = None  # in a compiled function, the line that made it
    passes: int = 1  # of a gradient, how many were added up


class Sketches(BaseSketches):
    """The sketches of a framework whose arrays are read through NumPy."""

    def __init__(
        self,
        session: Session,
        on_host: Callable[[Any], Host],
        row_of: Callable[[Any], int | None],
    ) -> None:
        super().__init__(session)
        self._on_host, self._row_of = on_host, row_of
        self._met: set[tuple[str, tuple[int, ...]]] = set()
        self._unsketched: dict[str, tuple[weakref.ref[Any], Named, Where]] = {}  # stepped since
        self._half = 0.0  # the spacing of the half precision that the program uses, if any
        self._is_closing = False

    @property
    def is_on(self) -> bool:
        """Whether any step gets sketches."""
        return self._active() is not None

    def computes_in(self, dtypes: Iterable[str]) -> None:
        """Note the half precisions among the dtypes that a function uses inside."""
        for dtype in HALVES.keys() & dtypes:
            if active := self._active():
                active[0].form(dtype)
                self._half = max(self._half, HALVES[dtype])

    def meet(self, parameters: Iterable[Named], where: Where) -> None:
        """Sketch those parameters that have not been seen before."""
        with self.looking():
            for each in parameters if self.is_on else ():
                values = self._on_host(each.array)
                if (each.name, values.shape) not in self._met:
                    self._met.add((each.name, values.shape))
                    self._add("initial", each, where, values, values.shape, _of_whole(values))

    def batch(self, function: str, arrays: Sequence[Any], where: Where) -> None:
        """Sketch what a backward pass was given beside its parameters. The batch comes last."""
        with self.looking():
            for position, array in enumerate(arrays[::-1][:_BATCHES] if self._allows(0) else ()):
                if (values := self._on_host(array)).size and _is_numeric(values):
                    rows = _real(values)
                    rows = rows.reshape(-1, sketch.width_of(rows.shape))
                    each = Named(f"{function}:{position}", array)
                    self._add("data", each, where, values, rows.shape[1:], _of_batch(rows))

    def backward(self, losses: Iterable[Named], gradients: Iterable[Named], where: Where) -> None:
        """Add the results of backward passes to those of the step."""
        with self.looking():
            if not self._allows(1):
                return
            for each in losses:
                values = self._on_host(each.array)
                self._add("output", each._replace(name=LOSS), where, values, (), _of_whole(values))
            for each in gradients:
                values = self._on_host(each.array)
                summary = _of_whole(values)._replace(elements=values.size * each.passes)
                self._add("gradient", each, where, values, values.shape, summary)

    def after_step(self, parameters: Sequence[Named], kept: Iterable[Named], where: Where) -> None:
        """Sketch the parameters, and what is kept beside them, if the step was due."""
        if not parameters:
            self.end("a step changed no parameter whose gradient was seen")
        if not (active := self._active()):
            return
        self._close_with(active[0])
        with self.looking():
            if not self.is_due(-1):
                for each in parameters:
                    array = weakref.ref(each.array)
                    self._unsketched[each.name] = array, each._replace(array=None), where
                return
            for each in parameters:
                self._unsketched.pop(each.name, None)
                self._stepped("parameter", each, where)
            for each in kept:
                self._stepped("kept", each, where)
            active[1].flush()

    def read(self, op: str, site: int, arrays: Sequence[Any]) -> None:
        """Sketch what a line reads out."""
        # In which step another thread reads is up to the scheduler.
        if not (
            (active := self._active()) and active[0].on_main_thread() and self.is_read_due(site)
        ):
            return
        self._close_with(active[0])
        with self.looking():
            for values in filter(_is_numeric, map(self._on_host, arrays)):
                eps = eps_of(values.dtype)
                # Eager operations get noise only on the way to a gradient.
                eps = max(eps, self._half) if eps and not self._met else eps
                self.add_read(op, site, eps, values.size, partial(_of_whole, values))

    @contextmanager
    def looking(self) -> Iterator[None]:
        """Turn an error into the end of the sketches."""
        try:
            with np.errstate(all="ignore"):
                yield
        except Exception as error:
            self.end(repr(error))

    def _allows(self, series: int) -> bool:
        active = self._active()
        return bool(
            active
            and self.is_due()
            and active[1].allows(active[0].mark.steps, series, _MOST_PASSES)
        )

    def _stepped(self, kind: SketchKind, each: Named, where: Where) -> None:
        values = self._on_host(each.array)
        self._add(kind, each, where, values, values.shape, _of_whole(values))

    def _add(
        self,
        kind: SketchKind,
        each: Named,
        where: Where,
        values: Host,
        shape: Sequence[int],
        summary: Summary,
    ) -> None:
        if not (active := self._active()):
            return
        (recorder, sizes), is_after = active, kind not in _PHASES
        op, phase = PASSES if kind == "gradient" else kind, _PHASES.get(kind, "optimizer")
        place = each.where if each.where and each.where.file else where
        site = recorder.site(op, "arrival", place, None, phase)
        # The row of a compiled call tells less than the line inside it.
        row = None if each.where else self._row_of(each.array)
        step, rows = recorder.mark.steps - is_after, [] if row is None else [row]
        key = Sketch(kind, each.name, step, site, tuple(shape), eps_of(values.dtype), rows=rows)
        (sizes.put if is_after else sizes.add)(key, summary)

    def _close_with(self, recorder: Recorder) -> None:
        if not self._is_closing:
            self._is_closing = True
            recorder.closing_events.append(self._at_end)

    def _at_end(self) -> list[Sketch]:
        if self._half and not self._met:
            self.miss("without training, the noise of half precision is not measured")
        with self.looking():
            for held, each, where in self._unsketched.values():
                array: Any = held()
                if array is not None and not getattr(array, "is_deleted", bool)():
                    self._stepped("parameter", each._replace(array=array), where)
        return []


def dotted(*parts: str) -> str:
    """Join the words of a parameter's path with dots. Reports leave out the first part."""
    return ".".join(re.findall(r"[\w #-]+", ".".join(parts)))


def eps_of(dtype: Any) -> float:
    """Return the spacing of a dtype at 1, or 0 for integers and the like."""
    return _SPACINGS.get(getattr(dtype, "name", ""), 0.0)


def _is_numeric(values: Host) -> bool:
    return values.dtype.kind in "biu" or bool(eps_of(values.dtype))


def _real(values: Host) -> Host:
    return np.stack([values.real, values.imag], -1) if values.dtype.kind == "c" else values


def _of_batch(rows: Host) -> Summary:
    parts = (rows[part].astype(np.float64) for part in sketch.pieces(*rows.shape))
    return reduce(Summary.plus, (sketch.of_rows(np, part) for part in parts))


def _of_whole(values: Host, offset: int = 0) -> Summary:
    flat = _real(values).reshape(-1)
    parts = (
        sketch.of_values(np, flat[part].astype(np.float64), offset + part.start)
        for part in sketch.pieces(len(flat), 1)
    )
    return reduce(Summary.plus, parts, EMPTY)
