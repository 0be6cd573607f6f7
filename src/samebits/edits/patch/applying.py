"""Applies changes to copies of the user's files, and knows where each line went."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterable, Mapping
from itertools import pairwise

from samebits.edits.change import END, MARK, NAME, SEED, Change, Splice
from samebits.edits.patch.imports import add_import, spelling
from samebits.edits.patch.unused_imports import overlap, without_unused
from samebits.edits.syntax.formats import decode, lines_of
from samebits.edits.syntax.source import Source
from samebits.probe.places import Place
from samebits.probe.settings import SEED_WATCHER
from samebits.trace.sources import file_of

_NAME = re.compile(f"{MARK}{NAME}(.*?){MARK}")
_SEED = re.compile(f"{MARK}(?:{SEED}(.*?)|{END}){MARK}")


class BadChangeError(Exception):
    """The splices overlap, or what they give is not Python."""


class Patch:
    """The files that a change touches, before and after it. Raises BadChangeError."""

    def __init__(self, change: Change, sources: Mapping[str, Source]) -> None:
        self.notes = change.notes
        self._files = {
            path: _File(
                sources[path],
                [each for each in change.splices if each.path == path],
                sources.values(),
            )
            for path in sorted({splice.path for splice in change.splices})
        }
        self.old = {path: file.source.data for path, file in self._files.items()}
        self.new = {path: file.new for path, file in self._files.items()}
        self.watched = {path: file.watched for path, file in self._files.items()}  # for its seeds

    def places(self) -> frozenset[Place]:
        """Return the lines of the patched program that it has touched."""
        return frozenset(place for file in self._files.values() for place in file.places())

    def moved(self, place: Place) -> Place:
        """Return where a line of the original is in the patched program."""
        file = self._file_with(place)
        return file.moved(place, is_forward=True) if file else place

    def original(self, place: Place) -> Place:
        """Return where a line of the patched program came from. A new one goes with the next."""
        file = self._file_with(place)
        return file.moved(place, is_forward=False) if file else place

    def new_lines(self) -> list[str]:
        """List the lines that it adds or rewrites."""
        return [line for file in self._files.values() for line in file.new_lines()]

    def _file_with(self, place: Place) -> _File | None:
        name = Place(file_of(place.file), 0)  # which may be relative
        return next((file for path, file in self._files.items() if name.matches(path, 0)), None)


class _File:
    def __init__(
        self, source: Source, splices: list[Splice], all_sources: Iterable[Source]
    ) -> None:
        self.source = source
        splices = _with_imports(splices, source)
        tidy = without_unused(source, self._apply(splices), splices, all_sources)
        if tidy != splices:
            self._apply(tidy)

    def _apply(self, splices: list[Splice]) -> ast.Module:
        self._lines: list[tuple[int, int]] = []  # an old line, and a new one that has some of it
        self._touched: set[int] = set()
        marked, path = self._joined(splices), self.source.path
        watched = _SEED.sub(lambda m: f"{SEED_WATCHER}({m[1]!r}, (" if m[1] else "))", marked)
        try:
            self.new, self.watched = map(
                self.source.format.encode, (_SEED.sub("", marked), watched)
            )
            self._format = decode(path, self.new)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(text := self._format.as_python(), path)
                compile(text, path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            raise BadChangeError(str(error)) from error
        return tree

    def moved(self, place: Place, is_forward: bool) -> Place:
        step = 1 if is_forward else -1
        given, wanted = (self.source.format, self._format)[::step]
        line = given.line_of(place) or 0
        pairs = (pair[::step] for pair in self._lines)
        return wanted.place_of(next((to for start, to in pairs if start >= line), line))

    def new_lines(self) -> list[str]:
        known = {line.strip() for line in self.source.lines}
        return [line for line in map(str.strip, lines_of(self._format.text)) if line not in known]

    def places(self) -> list[Place]:
        return list(map(self._format.place_of, self._touched))

    def _joined(self, splices: list[Splice]) -> str:
        source, pieces, done, line = self.source, [], 0, 1
        if overlap(splices):
            raise BadChangeError("two edits touch the same code")
        end = len(source.text)
        for each in (*splices, Splice(source.path, end, end, (0, 0, ""), "")):
            text = re.sub(r"\r\n|\r|\n", source.newline_at(each.start), each.text)
            for start, piece in (done, source.text[done : each.start]), (each.start, text):
                is_old = piece is not text or each.end > each.start
                for count, part in enumerate(lines_of(piece)):
                    if is_old and part.strip():
                        old = source.line_at(start) + count * (piece is not text)
                        self._lines.append((old, line))
                    self._touched.update([line] * (piece is text and bool(part.strip())))
                    line += part.endswith(("\r", "\n"))
                pieces.append(piece)
            self._touched.update([line] * (each.end > each.start))
            done = each.end
        return "".join(pieces)


def _with_imports(splices: list[Splice], source: Source) -> list[Splice]:
    """Spell out the names in the splices, add the imports that they need, and sort them."""
    needed: dict[str, int] = {}
    spelled = []
    for each in sorted(splices):
        text = each.text
        for name in _NAME.findall(text):
            written, statement = spelling(name, source, each.start)
            text = text.replace(f"{MARK}{NAME}{name}{MARK}", written)
            if statement:
                needed.setdefault(statement, each.start)
        spelled.append(each._replace(text=text))
    added = (add_import(statement, source, before) for statement, before in needed.items())
    return _as_groups(sorted([*spelled, *(each for change in added for each in change.splices)]))


def _as_groups(splices: list[Splice]) -> list[Splice]:
    """Leave no blank line between statements that each began a new group at one place."""
    for index, (one, other) in enumerate(pairwise(list(splices))):
        if one[:4] == other[:4] and one.text.startswith("\n\n") and other.text.startswith("\n\n"):
            splices[index + 1] = other._replace(text=other.text[1:])
        elif one[:4] == other[:4] and one.text.endswith("\n\n") and other.text.endswith("\n\n"):
            splices[index] = one._replace(text=one.text.rstrip("\n") + "\n")
    return splices
