"""Says what a check cannot protect, so that the user can stop it in time."""

from __future__ import annotations

import os
import re
import shutil
import stat
import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from samebits.workspace.notes import name_of

ANOTHER_USER = "run as another user"
_PYTHON = re.compile(r"(i?python|pypy)[\d.]*[tw]?(\.exe)?")
_HARMLESS = "ldconfig", "ldconfig.real"  # Python runs it to find libraries
_ADVICE = "Each run does it again: stop the check and copy what matters"
_ELF_64 = b"\x7fELF\x02\x01"
_PROGRAM_INTERPRETER = 3


def of_command(command: Sequence[str], why_limited: str | None) -> list[str]:
    """Return the warnings to give before the first run.

    `why_limited` is why only Python can be watched, if that is so.
    """
    if why_limited is None:
        programs = filter(None, map(shutil.which, command[:1]))
        return list(filter(None, (of_program(os.path.realpath(path)) for path in programs)))
    if _is_python(command[0]):
        return []
    return [
        f"warning: only what Python code writes is protected here, since {why_limited}. What "
        f"{name_of(command[0])} and other programs overwrite, move or delete is not put back. "
        + _ADVICE
    ]


@cache
def of_program(path: str) -> str | None:
    """Return a warning if the program at this real path goes around the preloaded library."""
    if os.path.basename(path) in _HARMLESS or _PYTHON.fullmatch(os.path.basename(path)):
        return None
    with suppress(OSError, struct.error):
        if kind := _kind_that_escapes(path):
            return warning(path, kind)
    return None


def warning(path: str, kind: str) -> str:
    """Return the warning for a program of a kind that the preloaded library cannot watch."""
    return (
        f"warning: {name_of(path)} is {kind}, so what it overwrites, moves or deletes is not put "
        "back. " + _ADVICE
    )


def _is_python(program: str) -> bool:
    """Tell whether the program is Python itself, or a script for it such as torchrun."""
    path = shutil.which(program) or program
    words = [program, *_interpreter_line(path)]
    return any(_PYTHON.fullmatch(os.path.basename(word)) for word in words)


def _interpreter_line(path: str) -> list[str]:
    with suppress(OSError), open(path, "rb") as file:
        if file.read(2) == b"#!":
            return os.fsdecode(file.readline(256)).split()
    return []


def _kind_that_escapes(path: str) -> str | None:
    if interpreter := _interpreter_line(path):
        path = os.path.realpath(interpreter[0])
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        return None
    if status.st_mode & stat.S_ISUID and status.st_uid != os.getuid():
        return ANOTHER_USER
    with open(path, "rb") as file:
        start = file.read(1 << 13)
    if not start.startswith(_ELF_64):
        return "a 32-bit program" if start.startswith(_ELF_64[:4]) else None
    if b"Go\0\0" in start:  # the name of its build's note; Go makes its own system calls
        return "written in Go"
    table, size, count = struct.unpack_from("<32xQ14xHH", start)
    kinds = [struct.unpack_from("<I", start, table + size * n)[0] for n in range(count)]
    is_loader = os.path.basename(path).startswith("ld-")
    return None if _PROGRAM_INTERPRETER in kinds or is_loader else "statically linked"
