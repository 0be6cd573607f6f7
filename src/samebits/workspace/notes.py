"""What the user must be told about their files. It stays on disk until they have been."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from samebits.report.words import printable, short_path
from samebits.workspace.paths import is_folder

UNTOLD = "untold"  # in a check's folder
_LISTED = 20


class Notes:
    """The notes of one check. A note's paths are shortened for the folder in which it is read."""

    def __init__(self, check: Path) -> None:
        self._check = check
        self._notes: dict[tuple[str, ...], None] = {}
        with suppress(FileNotFoundError):
            for line in (check / UNTOLD).read_bytes().splitlines():
                with suppress(ValueError):
                    self._notes[tuple(json.loads(line))] = None

    def add(self, text: str, *paths: str) -> None:
        """Note something, with a `{}` for each path. Do so before the move that it tells of."""
        if (note := (text, *paths)) not in self._notes:
            self._notes[note] = None
            with suppress(OSError), (self._check / UNTOLD).open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps(note))

    def as_text(self) -> list[str]:
        """Return the notes as they are to be shown."""
        return [text.format(*map(name_of, paths)) for text, *paths in self._notes]

    def mark_told(self) -> None:
        """Delete the notes from disk once they are shown, lest the next command repeat them."""
        with suppress(OSError):
            (self._check / UNTOLD).unlink()

    def listing(self, paths: Iterable[str], file_name: str) -> str:
        """Return the paths in words. If they are many, all go into a file in the check's folder."""
        paths = list(paths)
        listed = ", ".join(name_of(path) + os.sep * is_folder(path) for path in paths[:_LISTED])
        if len(paths) > _LISTED:
            with suppress(OSError):
                (self._check / file_name).write_bytes(os.fsencode("\n".join([*paths, ""])))
            listed += f" and more, all listed in {self._check / file_name}"
        return listed


def name_of(path: str) -> str:
    """Return a path as a message shows it."""
    return printable(short_path(path) or path).replace("\n", "\\n")
