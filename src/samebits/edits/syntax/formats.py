"""A script's or a notebook's bytes as one text, and an edited text as bytes again."""

from __future__ import annotations

import ast
import io
import json
import re
import tokenize
from bisect import bisect_right
from contextlib import suppress
from itertools import accumulate

from samebits.probe.places import Place
from samebits.trace.sources import CELL, NOTEBOOK

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_BETWEEN_CELLS = "\n\f\n"
_MAGIC = re.compile(r"^([ \t]*)(?:(%time )|(?:[\w, ]+= *)?[%!].*|.*\?[ \t]*$)", re.MULTILINE)
_SOURCE_KEY = re.compile(r'(?<!\\)"source"\s*:\s*')
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def lines_of(text: str) -> list[str]:
    """Split a text where Python does, and keep the line ends."""
    return _LINE.findall(text)


class Script:
    """A file of Python."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        self._encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        self.text = data.decode(self._encoding)

    def as_python(self) -> str:
        """Return text that Python can parse, with all of its code at the same line and column."""
        return self.text

    def encode(self, text: str) -> bytes:
        """Return the file's bytes with this text."""
        return text.encode(self._encoding)

    def line_of(self, place: Place) -> int | None:
        """Return the line of the text for a place in a trace."""
        return place.line

    def place_of(self, line: int) -> Place:
        """Return how a trace names a line of the text."""
        return Place(self.path, line)


class Notebook(Script):
    """Its text is that of all the code cells, so that they read as one module."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path, self._json = path, data.decode()
        self._all = json.loads(data)["cells"]
        self.cells = {
            number: "".join(cell["source"])
            for number, cell in enumerate(self._all, 1)
            if cell["cell_type"] == "code"
        }
        self.text = _BETWEEN_CELLS.join(self.cells.values())
        heights = (len(lines_of(cell + _BETWEEN_CELLS)) for cell in self.cells.values())
        self._above = dict(zip(self.cells, accumulate(heights, initial=0), strict=False))

    def as_python(self) -> str:
        """Return the cells without IPython's magics."""
        return _BETWEEN_CELLS.join(map(_without_magics, self.cells.values()))

    def encode(self, text: str) -> bytes:
        """Return the notebook with nothing changed but the sources of the edited cells."""
        edited = dict(zip(self.cells, text.split(_BETWEEN_CELLS), strict=True))
        pieces, done, keys = [], 0, _SOURCE_KEY.finditer(self._json)
        for number, cell in enumerate(self._all, 1):
            for key in keys:  # metadata may have that key too
                value, end = json.JSONDecoder().raw_decode(self._json, key.end())
                if value == cell["source"]:
                    break
            if edited.get(number) != self.cells.get(number):
                written = _written_like(self._json[key.end() : end], edited[number])
                pieces += [self._json[done : key.end()], written]
                done = end
        return "".join([*pieces, self._json[done:]]).encode()

    def line_of(self, place: Place) -> int | None:
        """Return the line of the text for a line of a cell."""
        above = self._above.get(int(place.file.rpartition(CELL)[2]))
        return None if above is None else above + place.line

    def place_of(self, line: int) -> Place:
        """Return the cell and its line."""
        number = list(self._above)[bisect_right(list(self._above.values()), line - 1) - 1]
        return Place(f"{self.path}{CELL}{number}", line - self._above[number])


def decode(path: str, data: bytes) -> Script:
    """Read a file's bytes as what its name says that it is."""
    return (Notebook if path.endswith(NOTEBOOK) else Script)(path, data)


def _without_magics(cell: str) -> str:
    plain = _MAGIC.sub(lambda found: found[1] + ("pass; " if found[2] else "pass"), cell)
    for text in cell, plain:
        with suppress(SyntaxError):
            ast.parse(text)
            return text
    return re.sub(r"[^\r\n]", "", cell)  # another language


def _written_like(old: str, source: str) -> str:
    """Write a cell's source as JSON, with the layout and the escapes that it had."""
    if old.startswith('"'):
        return json.dumps(source, ensure_ascii=old.isascii())
    known, (opening, *between, closing) = _STRING.findall(old), _STRING.split(old)
    written = {json.loads(string): string for string in known}
    lines = (
        written.get(line) or json.dumps(line, ensure_ascii=old.isascii())
        for line in lines_of(source)
    )
    return opening + (between[0] if between else "," + opening[1:]).join(lines) + closing
