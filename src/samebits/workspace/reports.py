"""Writes a report without costing the user a file."""

from __future__ import annotations

import json
import os
import re
import stat
from contextlib import suppress

from samebits.errors import SamebitsError

_SUFFIXES = ".json", ".html"
_VERDICTS = "identical", "diverged", "inconclusive"
_TITLE = re.compile(rb"<!DOCTYPE html>.{0,1000}<title>samebits: \w+</title>", re.DOTALL)
_LARGEST_JSON = 64 << 20


def check_target(path: str) -> None:
    """Raise SamebitsError unless a report may be written to the path."""
    existing = path if os.path.exists(path) else os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path) or not os.access(existing, os.W_OK):
        raise SamebitsError(f"cannot write the report to {path}")
    if not (is_free(path) or os.path.realpath(path).lower().endswith(_SUFFIXES)):
        raise SamebitsError(
            f"{path} exists and is not a report, so samebits will not write over it: --json and "
            "--html each take the name of a new file, as in --json report.json"
        )


def is_free(path: str) -> bool:
    """Tell whether writing there loses nothing: no file, an empty one, a report or a stream."""
    try:
        status = os.stat(path)
    except OSError:
        return True
    if not stat.S_ISREG(status.st_mode):
        return not stat.S_ISBLK(status.st_mode)
    return not status.st_size or _is_our_output(path) or _is_report(path)


def write(path: str, text: str) -> None:
    """Write a report, unless the user has saved something else there since it was checked."""
    check_target(path)
    with open(path, "a" if _is_our_output(path) else "w", encoding="utf-8") as file:
        file.write(text)


def _is_our_output(path: str) -> bool:
    """Tell whether the path is like /dev/stdout, which may lead to a log that must be kept."""
    return os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))


def _is_report(path: str) -> bool:
    with suppress(OSError, ValueError, RecursionError), open(path, "rb") as file:
        start = file.read(_LARGEST_JSON)
        if _TITLE.match(start):
            return True
        report = json.loads(start)
        is_ours = isinstance(report, dict) and {"schema", "runs_launched"} <= report.keys()
        return is_ours and report.get("verdict") in _VERDICTS
    return False
