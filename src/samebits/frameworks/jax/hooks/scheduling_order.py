"""NumPy arrays that JAX goes on reading after the call that was given them has returned."""

from __future__ import annotations

from typing import Any
from weakref import ref

import jax
import numpy as np
from jax._src.interpreters import pxla

from samebits.causes.scheduling_order.inside import CAUSE, Inside
from samebits.frameworks.arrays.content import Host, content_of
from samebits.frameworks.jax.calls import Calls, leave_fast_path
from samebits.frameworks.jax.sources import HOST_BUFFER, REFILLED
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session

_REMEMBERED = 64  # arrays
_DELAYS = 16  # in one run
_BUSYWORK_BYTES, _BUSYWORK_ARRAYS = 8 << 20, 8


def attach(inside: Inside, session: Session, calls: Calls | None) -> None:
    """Hand JAX a copy of each NumPy array where the cause is held, and else watch for refills."""
    refills = Refills(session, calls) if calls and session.checking else None

    def send(original: Function, aval: Any, sharding: Any, shards: Any, *a: Any, **k: Any) -> Any:
        if any(map(_can_change, shards)) and not (refills and refills.is_delaying):
            if inside.keeps_order(HOST_BUFFER.name, sites.locate()):
                shards = [shard.copy() if _can_change(shard) else shard for shard in shards]
            elif refills and _can_change(shards[0]):
                refills.see(shards[0])
        return original(aval, sharding, shards, *a, **k)

    session.patches.wrap(pxla, "batched_device_put", send)
    leave_fast_path(session.patches, lambda args: any(map(_can_change, args)))


class Refills:
    """The watch for NumPy arrays that the program refills while JAX may still be reading them.

    Recording gives JAX time to read an array before it is refilled, which would hide the race. So
    in all runs but the first, JAX is given other work to do before it reads such an array.
    """

    def __init__(self, session: Session, calls: Calls) -> None:
        self.is_delaying = False
        self._session, self._calls = session, calls
        self._sent: dict[tuple[int, int], tuple[ref[Host], int | None, int]] = {}
        self._delays = 0
        self._total = jax.jit(lambda *arrays: sum(array.sum() for array in arrays))

    def see(self, array: Host) -> None:
        """Note an array on its way to JAX, and report it if it changed with no wait in between."""
        owner = array.base if isinstance(array.base, np.ndarray) else array
        place, content = (array.ctypes.data, array.nbytes), content_of(array).digest
        before, waits = self._sent.pop(place, None), self._calls.waits
        self._sent[place] = ref(owner), content, waits
        if len(self._sent) > _REMEMBERED:
            del self._sent[next(iter(self._sent))]
        if before and before[0]() is owner and before[1] != content and before[2] == waits:
            self._session.sight(CAUSE, REFILLED.name, sites.locate())
            self._calls.keeps_pace = self._session.steering.variant > 0 and self._delays < _DELAYS
            if self._calls.keeps_pace:
                self._delay()

    def _delay(self) -> None:
        self._delays, self.is_delaying = self._delays + 1, True
        with self._calls.provenance.quiet, jax.transfer_guard("allow"):
            # Out of alignment, so that JAX has to copy it.
            busywork = np.ones(_BUSYWORK_BYTES + 1, np.int8)[1:]
            self._total(*[busywork] * _BUSYWORK_ARRAYS)
        self.is_delaying = False


def _can_change(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0
