"""Keeps what a checked program prints in a log of bounded size, and quotes the log's end."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_SHOWN_LINES, _SHOWN_BYTES = 15, 4000
_MOST_BYTES, _KEPT_BYTES = 16 << 20, 1 << 20
_PATIENCE = 5.0  # seconds; a process that escaped the run may hold the pipe open for good


@contextmanager
def pipe_to(log: Path) -> Iterator[int]:
    """Yield a descriptor whose output is appended to the log.

    The log has one writer, so trimming it never loses its end.
    """
    file = log.open("ab", buffering=0)
    reading, writing = os.pipe()
    copier = threading.Thread(target=_copy, args=(reading, file, log), daemon=True)
    copier.start()
    try:
        yield writing
    finally:
        os.close(writing)
        copier.join(_PATIENCE)


def end_of(log: Path) -> str:
    """Quote the end of a log and give its path, to go after the message of a failure."""
    if lines := last_lines(log):
        return f"\nthe end of its output, from {log}:{lines}"
    return f"\nit printed nothing to its log, {log}"


def last_lines(log: Path) -> str:
    """Quote the end of a log. Each line begins with a line break."""
    lines = _last_bytes(log, _SHOWN_BYTES).decode(errors="replace").splitlines()[-_SHOWN_LINES:]
    return "".join(f"\n  | {line}" for line in lines)


def _copy(reading: int, file: BinaryIO, log: Path) -> None:
    """Copy the pipe into the log, trimming it, or endless output would fill the disk."""
    with file, open(reading, "rb", buffering=0) as pipe:
        while chunk := pipe.read(1 << 16):
            with suppress(OSError):  # on a full disk too, the program must not block
                file.write(chunk)
                if file.tell() > _MOST_BYTES:
                    kept = _last_bytes(log, _KEPT_BYTES)
                    file.truncate(0)
                    file.write(b"[samebits dropped the earlier output]\n" + kept)


def _last_bytes(log: Path, count: int) -> bytes:
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - count))
        return file.read(count)
