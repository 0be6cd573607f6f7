"""Names the tasks of thread pools, and records a thread's crash."""

from __future__ import annotations

import threading
from collections import Counter
from typing import Any

from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.trace.events import Failure
from samebits.trace.redaction import of_error


def follow(session: Session) -> None:
    """Hook thread pools so that their tasks have names, and record a computing thread's crash."""
    submitted: Counter[str] = Counter()

    def create(original: Function, item: Any, /, *args: Any, **kwargs: Any) -> None:
        original(item, *args, **kwargs)
        # Which thread runs a task is chance, but the order of submission is the program's.
        if session.recorder and session.recorder.on_main_thread():
            line = sites.name_of_line()
            submitted[line] += 1
            item._samebits_task = f"task {submitted[line]} of line {line}"

    def run(original: Function, item: Any, /, *args: Any) -> None:
        if session.recorder:
            session.recorder.name_task(getattr(item, "_samebits_task", None))
        original(item, *args)

    def hook_executor(module: Any) -> None:
        session.patches.wrap(module._WorkItem, "__init__", create)
        session.patches.wrap(module._WorkItem, "run", run)

    def crash(original: Function, error: Any, /) -> None:
        recorder = session.recorder
        if recorder and recorder.is_thread_computing() and error.exc_type is not SystemExit:
            what = of_error(repr(error.exc_value))
            recorder.once(Failure(f"one of the program's threads crashed: {what}"))
        original(error)

    session.patches.on_import("concurrent.futures.thread", hook_executor)
    session.patches.wrap(threading, "excepthook", crash)
