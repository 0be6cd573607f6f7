"""The size of XLA's thread pool on a CPU, which it reads as it starts."""

from __future__ import annotations

from samebits.causes.thread_count.inside import Inside
from samebits.frameworks.jax.calls import Calls
from samebits.probe.session import Session


def attach(inside: Inside, session: Session, calls: Calls | None) -> None:
    """Set the size of the pool, if this run prescribes one."""
    if inside.count is not None:
        session.patches.set_variable("PJRT_NPROC", str(inside.count))
