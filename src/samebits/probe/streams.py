"""Knows which of a pool's tasks is running, since seeds belong to the task, not its worker."""

from __future__ import annotations

import os
from _thread import _local
from collections import Counter
from typing import NamedTuple


class Stream(NamedTuple):
    """Whose seeds are being handed out, and how many each purpose has had."""

    owner: object
    given: Counter[object]


class _Running:
    task: Stream | None = None


class _RunningOnThread(_Running, _local):
    pass


in_process, on_thread = _Running(), _RunningOnThread()


def of_task() -> Stream | None:
    """Return the stream of the task that this thread runs, or else of the one its process runs."""
    return on_thread.task or in_process.task


def _before_fork() -> None:
    if task := of_task():
        task.given["fork"] += 1


def _in_child() -> None:
    """Give each child of a task a stream of its own."""
    if task := of_task():
        in_process.task, on_thread.task = Stream((task.owner, task.given["fork"]), Counter()), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
