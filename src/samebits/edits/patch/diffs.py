"""Changed files as a unified diff that `git apply` takes."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator, Mapping
from difflib import diff_bytes, unified_diff

from samebits.edits.syntax.formats import Notebook, decode


def root_of(paths: Mapping[str, bytes], folder: str) -> str:
    """Return the folder in which the diff applies: this one, unless a file lies outside it."""
    return os.path.commonpath([folder, *paths])


def as_diff(old: Mapping[str, bytes], new: Mapping[str, bytes], root: str) -> bytes:
    """Write the diff, with each file's own encoding and line ends."""
    lines = []
    for path in old:
        name = os.fsencode(os.path.relpath(path, root).replace(os.sep, "/"))
        a, b = (io.BytesIO(data).readlines() for data in (old[path], new[path]))
        for line in diff_bytes(unified_diff, a, b, _quoted(b"a/" + name), _quoted(b"b/" + name)):
            lines.append(
                line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
            )
    return b"".join(lines)


def cell_diffs(old: Mapping[str, bytes], new: Mapping[str, bytes], root: str) -> Iterator[str]:
    """Yield the lines of a diff of each changed cell, which reads better than a notebook's JSON."""
    for path in old:
        before, after = decode(path, old[path]), decode(path, new[path])
        if isinstance(before, Notebook) and isinstance(after, Notebook):
            for number, cell in before.cells.items():
                name = f"{os.path.relpath(path, root)}, cell {number}"
                texts = cell.splitlines(), after.cells[number].splitlines()
                yield from unified_diff(*texts, name, name, lineterm="")


def _quoted(name: bytes) -> bytes:
    """Write a file's name as git does."""
    if any(byte < 32 or byte in b'"\\' for byte in name):
        escaped = (b"\\%03o" % b if b < 32 or b in b'"\\' else bytes([b]) for b in name)
        return b'"' + b"".join(escaped) + b'"'
    return name + b"\t" * (b" " in name)
