"""Small pieces of wording that every message shares."""

from __future__ import annotations

import linecache
import os
import tokenize


def short_path(path: str | None) -> str | None:
    """Relative to the current folder, for a file inside it."""
    prefix = os.path.realpath(os.getcwd()).rstrip(os.sep) + os.sep
    return path.removeprefix(prefix) if path else None


def at(file: str | None, line: int | None) -> str:
    return f"{short_path(file)}:{line}" if file else "a place outside your code"


def short_op(op: str) -> str:
    return op.removeprefix("aten::")


def count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def source_line(file: str | None, line: int | None) -> str:
    if not (file and line):
        return ""
    if not os.path.isfile(file):  # a notebook's cell, or a trace from elsewhere
        return "" if os.path.exists(file) else linecache.getline(file, line).strip()
    try:
        with tokenize.open(file) as source:
            return next(
                (text.strip() for number, text in enumerate(source, 1) if number == line), ""
            )
    except (OSError, SyntaxError, UnicodeError):
        return ""
