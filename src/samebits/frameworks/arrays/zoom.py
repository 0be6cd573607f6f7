"""In a run that zooms, waits for the chosen call and saves its gradients beside the trace."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samebits.frameworks.arrays.content import Host
from samebits.frameworks.arrays.rows import Call, Origin, Provenance, Value
from samebits.trace.events import ZOOM
from samebits.trace.frames import ZOOMED

MOST_OPERATIONS = 20_000  # that a replay takes singly; after them a loop is one operation


class Zoomer:
    """The progress of a zoom: it counts calls up to the chosen one, and saves what that gave."""

    def __init__(self, provenance: Provenance, on_host: Callable[[Any], Host]) -> None:
        self.is_armed = False  # the call has come, and its backward pass has yet to end
        self._provenance, self._on_host = provenance, on_host
        self._zoom = provenance.session.steering.zoom
        self._calls = 0

    def is_due(self, origin: Origin) -> bool:
        """Count a call, and tell whether it is the chosen one. Ask once for each with outputs."""
        if self._zoom is None or self._zoom[:3] != (origin.op, *origin.where[:2]):
            return False
        self._calls += 1
        is_due = self._calls == self._zoom.nth + 1
        self.is_armed |= is_due
        return is_due

    def close(
        self,
        origin: Origin,
        results: Sequence[Value],
        gradients: Sequence[tuple[str, Any]],
        is_exact: bool = True,
    ) -> None:
        """End the zoom: record the results as an outcome, and save the named gradients.

        `is_exact` says that the results have the very bits that the program's own call gives.
        """
        self.is_armed, self._zoom = False, None
        session = self._provenance.session
        assert session.recorder is not None and session.recording.folder is not None
        call = Call(session.recorder, origin._replace(op=ZOOM), kind="outcome")
        behind = [value[:2] for value in results]
        session.recorder.outcome(call.site, 0, behind, seen_at_both_levels=False)
        np.savez(
            os.path.join(session.recording.folder, session.name + ZOOMED),
            *(_storable(self._on_host(gradient)) for _, gradient in gradients),
            names=np.array([name for name, _ in gradients], str),
            is_exact=is_exact,
        )


def _storable(array: Host) -> Host:
    return array if array.dtype.kind in "fc" else array.astype(np.float32)  # such as bfloat16
