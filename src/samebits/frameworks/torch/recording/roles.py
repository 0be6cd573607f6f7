"""Tells the recorder when a process becomes a data worker, or one of several ranks."""

from __future__ import annotations

import sys
from typing import Any

import torch

from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.trace.events import Role


def follow(session: Session) -> None:
    """Hook the start of data workers, of spawned ranks and of the default process group."""

    def become(role: Role) -> None:
        if session.recorder is not None:
            session.recorder.become(role)

    def load_data(loop: Function, /, *args: Any, **kwargs: Any) -> None:
        become(Role("loader", 0))
        loop(*args, **kwargs)

    def run_rank(run: Function, function: object, rank: int, /, *args: Any) -> None:
        become(Role("main", rank))
        run(function, rank, *args)

    def join(update: Function, group: Any, /) -> None:
        update(group)
        is_real = isinstance(group, torch.distributed.ProcessGroup) and group.name() != "fake"
        if is_real and session.recorder is not None:
            session.recorder.join(group.rank(), group.size())

    if torch.distributed.is_available():
        session.patches.wrap(torch.distributed.distributed_c10d, "_update_default_pg", join)
        if torch.distributed.is_initialized():  # a function is checked, on this rank alone
            become(Role("main", torch.distributed.get_rank()))
    session.patches.wrap(torch.utils.data._utils.worker, "_worker_loop", load_data)
    session.patches.wrap(sys.modules["torch.multiprocessing.spawn"], "_wrap", run_rank)
