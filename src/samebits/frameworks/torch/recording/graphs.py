"""Follows CUDA graphs, whose kernels run without PyTorch and whose capture a read would break."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.optim.optimizer import Optimizer

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.private_names import on_import
from samebits.frameworks.torch.recording.context import Context
from samebits.frameworks.torch.recording.steps import Steps
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.trace.events import Note

_NOTE = (
    "the program uses CUDA graphs: the operations inside them are not recorded or forecast, so a "
    "difference there shows where its result is next used"
)


def follow(session: Session, context: Context, steps: Steps) -> None:
    """Pause recording while a graph is captured, and record its optimizer steps at each replay."""
    optimizers: weakref.WeakKeyDictionary[object, list[Optimizer]] = weakref.WeakKeyDictionary()

    def begin(original: Function, graph: object, /, *args: Any, **kwargs: Any) -> None:
        digest.buffer.drain()
        if session.recorder is not None:
            session.recorder.once(Note(_NOTE))
        context.is_capturing += 1  # beginning runs operations already
        try:
            original(graph, *args, **kwargs)
        except BaseException:
            context.is_capturing -= 1
            raise

    def end(original: Function, graph: object, /) -> None:
        try:
            original(graph)
        finally:
            context.is_capturing -= 1
            optimizers[graph], steps.captured = steps.captured, []

    def replay(original: Function, graph: object, /) -> None:
        original(graph)
        for optimizer in optimizers.get(graph, ()):
            steps.record(optimizer)

    @contextmanager
    def warm_up(original: Function, /, *args: Any, **kwargs: Any) -> Iterator[None]:
        """Inductor objects to anything left in a graph's memory, as a page of digests would be."""
        digest.buffer.drain()
        context.is_capturing += 1
        try:
            with original(*args, **kwargs):
                yield
        finally:
            context.is_capturing -= 1

    def wrap(trees: Any) -> None:
        session.patches.wrap(trees, "_use_cuda_memory_pool_manager", warm_up)

    on_import(session.patches, "torch._inductor.cudagraph_trees", wrap)
    for name, wrapper in ("capture_begin", begin), ("capture_end", end), ("replay", replay):
        session.patches.wrap(torch.cuda.CUDAGraph, name, wrapper)
