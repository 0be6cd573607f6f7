"""The size of PyTorch's thread pool."""

from __future__ import annotations

from typing import Any

import torch

from samebits.causes.thread_count.inside import PINNED_THREADS, Inside
from samebits.frameworks.torch.recording.tracer import Tracer
from samebits.probe.patches import Function
from samebits.probe.session import Session


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    """Hold the number of threads fixed, or set the other number that an experiment asks for."""

    def set_threads(original: Function, count: int, /) -> Any:
        return original(PINNED_THREADS)

    if inside.is_held:
        torch.set_num_threads(PINNED_THREADS)
        session.patches.wrap(torch, "set_num_threads", set_threads)
    elif inside.other_count is not None:
        torch.set_num_threads(inside.other_count)  # the environment cannot exceed the real cores
