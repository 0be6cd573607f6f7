"""Chooses what fresh memory holds: something else in each run, or zeros when pinned."""

from __future__ import annotations

import builtins
import sys
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from samebits.causes.uninitialized_memory import allocator
from samebits.probe import signals, sites
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.probe.sites import Where

CAUSE = "uninitialized-memory"
# What a ufunc leaves unwritten where its `where=` is false, and all else that NumPy allocates.
SKIPPED, NUMPY = "where=", "numpy"


class Filling(NamedTuple):
    """The values that fresh memory is given.

    They are small, so that nothing overflows, and uneven, so that a softmax does not cancel them.
    """

    real: float
    every_third: float
    integer: int  # likely to be a valid index


# Larger blocks come straight from the system as zeros, and filling would make them take up memory.
MAX_BYTES = 256 << 20

ZEROS = Filling(0.0, 0.0, 0)
_FIRST = Filling(-0.0173, 0.0419, 0)
_LATER = Filling(0.7031, -0.2957, 1)


class Inside:
    """Fills NumPy's fresh arrays, and tells the adapters what to fill their own with."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._users_own: WeakValueDictionary[int, Any] = WeakValueDictionary()  # by id
        session.patches.set(session, "blank", self._blank)
        session.patches.on_import("numpy", self._hook_numpy)
        if session.began_with_process and session.looks_at_lines(CAUSE):
            from samebits.causes.uninitialized_memory import calls

            session.patches.set(builtins, calls.HELPER, self._callee)
            calls.rewrite_users_code(session.patches, signals.for_all_runs(session.control))

    def is_pinned(self) -> bool:
        """Tell whether a pin covers the user's current line."""
        session = self._session
        return session.pinned_everywhere(CAUSE) or session.pinned_at(CAUSE, sites.locate())

    def filling(self, library: str, where: Where) -> Filling:
        """Record an allocation, and return what to fill it with: zeros if it is held."""
        session = self._session
        session.sight(CAUSE, library, where)
        if session.holds(CAUSE, library, where):
            return ZEROS
        return _LATER if session.steering.variant else _FIRST

    def _hook_numpy(self, numpy: Any) -> None:
        session = self._session
        for name in "empty", "empty_like":
            session.patches.stand_in(numpy, name, self._allocate)
        # What a library allocates in C has no line, and is never made to differ: some of it, such
        # as the padding of records, is written to files without being a result.
        if session.experiments_on(CAUSE):
            session.sight(CAUSE, NUMPY, Where())
        if session.holds(CAUSE, NUMPY, Where()):
            allocator.zero_all(session.patches)

    def _allocate(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        array = original(*args, **kwargs)
        caller = sites.direct_caller()
        is_handed_on = caller.f_code.co_name in ("masked_all", "masked_all_like")
        if sites.owner_of(caller) not in (sites.USER, sites.LIBRARY) and not is_handed_on:
            return array
        if type(array).__name__ == "ndarray" and self._is_to_fill(array):
            _fill(array, self.filling(NUMPY, sites.locate(caller)))
            if sites.owner_of(caller) is sites.USER:
                self._users_own[id(array)] = array
        return array

    def _blank(self, array: Any) -> Any:
        """Return a buffer of the user's with zeros in place of whatever any run fills it with."""
        if id(array if array.base is None else array.base) not in self._users_own:
            return array
        numpy, is_real = sys.modules["numpy"], array.dtype.kind in "fc"
        fillings = numpy.array([*_FIRST[:2], *_LATER[:2]] if is_real else [1]).astype(array.dtype)
        return numpy.where(numpy.isin(array, fillings), numpy.zeros((), array.dtype), array)

    def _is_to_fill(self, array: Any) -> bool:
        is_fit = array.dtype.kind in "biufc" and array.nbytes <= MAX_BYTES
        return is_fit and (self._session.checking or self.is_pinned())

    def _callee(self, function: Any, call: Function) -> Any:
        """Return what a rewritten call is to call. `call` makes a call from the user's own line."""
        if (numpy := sys.modules.get("numpy")) is None:
            return function
        if function is numpy.ndarray:
            return partial(self._construct, partial(call, function))
        is_outer = type(function) is type(len) and function.__name__ == "outer"
        ufunc = function.__self__ if is_outer else function
        if type(ufunc) is numpy.ufunc:
            return partial(self._compute, partial(call, function), ufunc.nin)
        if function is numpy.clip:
            return partial(self._compute, partial(call, function), 3)
        return function

    def _construct(self, construct: Function, /, *args: Any, **kwargs: Any) -> Any:
        array = construct(*args, **kwargs)
        if array.base is None and self._is_to_fill(array):  # else it was given a buffer
            _fill(array, self.filling(NUMPY, sites.locate()))
        return array

    def _compute(self, compute: Function, inputs: int, /, *args: Any, **kwargs: Any) -> Any:
        result = compute(*args, **kwargs)
        if "where" not in kwargs or any(out is not None for out in args[inputs:]):
            return result
        if isinstance(result, tuple):
            return tuple(self._fill_skipped(part, kwargs["where"]) for part in result)
        return self._fill_skipped(result, kwargs["where"])

    def _fill_skipped(self, result: Any, where: Any) -> Any:
        numpy = sys.modules["numpy"]
        is_pandas = type(result).__module__.partition(".")[0] == "pandas"
        if not (is_pandas or isinstance(result, (numpy.ndarray, numpy.generic))):
            return result
        array = numpy.asarray(result).view()
        if not self._is_to_fill(array):
            return result
        _fill(fresh := numpy.zeros_like(array), self.filling(SKIPPED, sites.locate()))
        array.flags.writeable = True  # pandas hands out views that are not
        numpy.copyto(array, fresh, where=~numpy.asarray(where, bool))
        return array[()] if isinstance(result, numpy.generic) else result


def _fill(array: Any, filling: Filling) -> None:
    is_real = array.dtype.kind in "fc"
    array.fill(filling.real if is_real else filling.integer)
    if is_real and filling is not ZEROS:
        array.ravel("K")[::3] = filling.every_third
