"""Holds back Ctrl-C while files are on their way back."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_NAMES = "SIGINT", "SIGTERM", "SIGHUP"


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Deliver the signals that end a check only after the block."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name) and is_main]
    received: list[int] = []
    # Not a mask, which would only send them to another thread.
    handlers = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    for number in received:
        signal.raise_signal(number)
