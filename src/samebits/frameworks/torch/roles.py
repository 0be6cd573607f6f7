"""Tells the recorder when a process becomes a data worker, or one of several ranks."""

from __future__ import annotations

import sys
from typing import Any

import torch

from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.trace.events import Role


def follow(session: Session) -> None:
    def become(role: Role) -> None:
        if session.recorder is not None:
            session.recorder.become(role)

    def load_data(loop: Function, /, *args: Any, **kwargs: Any) -> None:
        become(Role("loader", 0))
        loop(*args, **kwargs)

    def run_rank(run: Function, function: object, rank: int, /, *args: Any) -> None:
        become(Role("main", rank))
        run(function, rank, *args)

    session.patches.wrap(torch.utils.data._utils.worker, "_worker_loop", load_data)
    session.patches.wrap(sys.modules["torch.multiprocessing.spawn"], "_wrap", run_rank)
