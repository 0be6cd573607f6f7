"""Marks that tell the lines of a source file apart, and are too short to give their text away."""

from __future__ import annotations

import os
import zlib

TEXT = 0xFFFF  # the bits of a mark that do not depend on indentation

_MAX_BYTES = 4 << 20
_BOM = b"\xef\xbb\xbf"


def read(path: str) -> bytes | None:
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _MAX_BYTES:
            return None
        with open(path, "rb") as file:
            return file.read().removeprefix(_BOM)
    except (OSError, ValueError):
        return None


def marks_of(text: bytes) -> list[int]:
    """Each line's mark, with its indentation in the bits above."""
    return [
        (mark := mark_of(line)) and mark | (len(line) - len(line.lstrip())) << 16
        for line in text.splitlines()
    ]


def mark_of(line: bytes) -> int:
    """16 bits. A blank line or a comment has 0."""
    code = line.strip()
    return zlib.crc32(code) % TEXT + 1 if code and not code.startswith(b"#") else 0
