"""Reads source files, and gives each line a mark: a checksum too short to give its text away."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

TEXT = 0xFFFF  # the bits of a mark that do not depend on indentation
NOTEBOOK = ".ipynb"
CELL = ":cell "  # between a notebook's path and a cell's number, it makes the cell's file name

_MAX_BYTES = 4 << 20
_BOM = b"\xef\xbb\xbf"
_substitutes: dict[str, bytes] = {}


def is_cell(path: str | None) -> bool:
    """Tell whether a file name is that of a notebook's cell."""
    return NOTEBOOK + CELL in (path or "")


def file_of(name: str) -> str:
    """Return the file on disk for a name in a trace, which is the notebook for a cell."""
    return name.rpartition(CELL)[0] if is_cell(name) else name


@contextmanager
def substituted(files: Mapping[str, bytes]) -> Iterator[None]:
    """Read these bytes in place of the files, to explain runs that had them."""
    _substitutes.update(files)
    try:
        yield
    finally:
        _substitutes.clear()


def substitute_of(path: str) -> bytes | None:
    """Return what is read in place of a file, if anything."""
    return _substitutes.get(os.path.abspath(path)) if _substitutes else None


def cells_of(notebook: str) -> list[str] | None:
    """Return the source of each of a notebook's cells, or None if it cannot be read."""
    try:
        with open(notebook, "rb") as file:
            cells = json.loads(substitute_of(notebook) or file.read())["cells"]
        return ["".join(cell["source"]) for cell in cells]
    except (OSError, ValueError, LookupError, TypeError):
        return None


def read(path: str) -> bytes | None:
    """Return the text of a file or a notebook's cell, or None if it is unreadable or too large."""
    if is_cell(path):
        notebook, _, number = path.rpartition(CELL)
        cells = dict(enumerate(cells_of(notebook) or (), 1))
        text = cells.get(int(number)) if number.isdecimal() else None
        return None if text is None else text.encode(errors="replace")
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _MAX_BYTES:
            return None
        with open(path, "rb") as file:
            return (substitute_of(path) or file.read()).removeprefix(_BOM)
    except (OSError, ValueError):
        return None


def marks_of(text: bytes) -> list[int]:
    """Return each line's mark, with its indentation in the bits above."""
    return [
        (mark := mark_of(line)) and mark | (len(line) - len(line.lstrip())) << 16
        for line in text.splitlines()
    ]


def mark_of(line: bytes) -> int:
    """Return a 16-bit checksum of a line's code, or 0 for a blank line or a comment."""
    code = line.strip()
    return zlib.crc32(code) % TEXT + 1 if code and not code.startswith(b"#") else 0
