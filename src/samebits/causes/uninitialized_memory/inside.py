"""Chooses what fresh memory holds: something else in each run, or zeros when pinned."""

from __future__ import annotations

from typing import Any, NamedTuple

from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.probe.sites import Where

CAUSE = "uninitialized-memory"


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
        session.patches.on_import("numpy", self._hook_numpy)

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
        for name in "empty", "empty_like":
            self._session.patches.stand_in(numpy, name, self._allocate)

    def _allocate(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        array = original(*args, **kwargs)
        caller = sites.direct_caller()
        if sites.owner_of(caller) not in (sites.USER, sites.LIBRARY):
            return array
        if type(array).__name__ != "ndarray" or array.dtype.kind not in "biufc":
            return array
        if array.nbytes <= MAX_BYTES and (self._session.checking or self.is_pinned()):
            filling = self.filling("numpy", sites.locate(caller))
            is_real = array.dtype.kind in "fc"
            array.fill(filling.real if is_real else filling.integer)
            if is_real and filling is not ZEROS:
                array.ravel("K")[::3] = filling.every_third
        return array
