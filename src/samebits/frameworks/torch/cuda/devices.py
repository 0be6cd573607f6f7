"""The streams of any device that has them, reached as `torch.cuda` offers its own."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_thread = threading.local()


def module_of(device: torch.device) -> Any:
    """Return `torch.cuda` or its like, or None if the device has no streams or is not in use."""
    module: Any = None if device.type == "cpu" else getattr(torch, device.type, None)
    return module if hasattr(module, "current_stream") and module.is_initialized() else None


@contextmanager
def own_wait() -> Iterator[None]:
    """Mark a block in which it is samebits that waits for a device, and not the program."""
    before, _thread.is_waiting = is_own_wait(), True
    try:
        yield
    finally:
        _thread.is_waiting = before


def is_own_wait() -> bool:
    """Tell whether this thread is inside `own_wait`."""
    return getattr(_thread, "is_waiting", False)


def finish(device: torch.device) -> None:
    """Wait for all of a device's streams."""
    if module := module_of(device):
        with own_wait():
            module.synchronize(device)
