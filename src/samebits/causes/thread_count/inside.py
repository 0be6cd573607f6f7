"""Makes the process see the number of cores that the launcher chose."""

from __future__ import annotations

import os

from samebits.causes.thread_count import pools
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.probe.sites import Where

CAUSE = "thread-count"
SOURCE = "threads"
PINNED_THREADS = 1  # the one count that every machine can give
CORES_VARIABLE = "SAMEBITS_CORES"


class Inside:
    """Reports the chosen number of cores, sizes the pools of libraries, and tells the adapters."""

    def __init__(self, session: Session) -> None:
        self.is_held = session.has_pin(CAUSE) or session.held(CAUSE, SOURCE, Where())
        self.other_count: int | None = None
        if not session.began_with_process or CORES_VARIABLE not in os.environ:
            return
        cores = int(os.environ[CORES_VARIABLE])
        if os.environ.get("OMP_NUM_THREADS") == str(cores):  # else the command sets its own
            self.other_count = cores
        if self.is_held:
            pools.use_one_thread(session.patches)
        elif self.other_count is not None:
            pools.use_by_default(self.other_count, session.patches)

        def count(original: Function, /) -> object:
            return cores

        def affinity(original: Function, pid: int, /) -> object:
            is_users = sites.owner_of(sites.direct_caller()) is sites.USER
            return set(range(cores)) if is_users else original(pid)

        session.patches.wrap(os, "cpu_count", count)
        session.patches.wrap_if_present(os, "process_cpu_count", count)
        session.patches.wrap_if_present(os, "sched_getaffinity", affinity)

    @property
    def count(self) -> int | None:
        """The number of threads that a framework is to use, if samebits chooses it."""
        return PINNED_THREADS if self.is_held else self.other_count
