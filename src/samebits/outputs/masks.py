"""Takes the bookkeeping out of a line of text, by its origin or else by its look."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence

from samebits.outputs import patterns
from samebits.outputs.origins import Origin
from samebits.outputs.patterns import Present, Span
from samebits.outputs.statements import Statements
from samebits.outputs.templates import Template

MASK = "\0"

_NUMBER = re.compile(rf"\s*{patterns.NUMBER}%?\s*")
_MASKS = re.compile(rf" ?{MASK}[{MASK} ]*")
_SET = re.compile(r"(?<=\{)[^{}:]+(?=\})")
_BORDER = re.compile(r"\s*[|│┃║]\s*|\s{2,}|\t")
_RULE = re.compile(r"([-=─━═])\1{3,}")
_HEADING = re.compile(r"[A-Za-z](?:(?!\s\d)[\w ()/%\[\]-])*")
_LOOKS_FRESH = re.compile(r".*\d.*[A-Za-z_-].*|.*[A-Za-z_-].*\d.*|[a-z]+-[a-z]+")


class Masks:
    """What is known of one run's bookkeeping."""

    def __init__(self, statements: Statements, present: Present, folders: Collection[str]) -> None:
        """`folders` are the names of those that hold the run's files, such as a run's own."""
        self._statements, self._present = statements, present
        names = {name for name in folders if _LOOKS_FRESH.fullmatch(name)}
        parts = (part for name in names for part in re.split(r"[-_]", name) if len(part) > 5)
        names |= {part for part in parts if _LOOKS_FRESH.fullmatch(part)}
        # One expression for all names would be slow where there is a folder for each sample.
        self._folders = names
        self._project = re.compile(re.escape(os.getcwd().rstrip(os.sep) or MASK) + r"\b")

    def of_line(self, line: str, templates: Sequence[Template] = ()) -> str:
        """Mask a line. `templates` are those of the statements that wrote it."""
        line = patterns.COLOUR.sub("", line).strip()
        own = best_match(templates, line)
        masked = [span for origin, span in own if origin.is_bookkeeping]
        data = [s for origin, s in own if origin.is_data and _NUMBER.fullmatch(line, *s)]
        guesses: list[Span] = []
        for template in self._statements.templates:
            guesses += [
                span for origin, span in template.match(line) or () if origin.is_bookkeeping
            ]
        if any(map(str.isdigit, line)) and self._statements.origins.may_measure:
            guesses += patterns.quantities(line)
            for label, span in patterns.labelled(line):
                is_key = line[: span[0]].rstrip(" [(").endswith((":", "="))
                if self._is_label(label):
                    guesses.append(span)
                elif is_key and self._origin_of(label.split()[-1]) == Origin.DATA:
                    data.append(span)
        masked += [s for s in guesses if not any(s[0] < d[1] and d[0] < s[1] for d in data)]
        return _SET.sub(_in_order, _apply(line, [*masked, *self._names_in(line)]))

    def of_value(self, text: str) -> str:
        """Mask only the names and dates of this run, in a text that is otherwise data."""
        return _apply(text, spans) if (spans := list(self._names_in(text))) else text

    def is_bookkeeping(self, key: str) -> bool:
        """Tell whether the values under a key, or in a column, are bookkeeping."""
        origin = self._origin_of(key)
        return origin.is_bookkeeping or (not origin.is_data and patterns.is_label(key))

    def is_measured(self, key: str) -> bool:
        """Tell whether the source shows that a key holds nothing but bookkeeping."""
        return self._origin_of(key).is_bookkeeping

    def _is_label(self, words: str) -> bool:
        last = words.split()[-1]
        if last in self._statements.meters or self.is_measured(words) or self.is_measured(last):
            return True
        return not self._origin_of(last).is_data and patterns.is_label(words)

    def _origin_of(self, key: str) -> Origin:
        origin = self._statements.origins.of_field(key)
        unknown = Origin.MIXED if self._statements.origins.may_measure else Origin.DATA
        return unknown if origin is None else origin

    def _names_in(self, text: str) -> Iterator[Span]:
        yield from patterns.names(text)
        yield from (match.span() for match in self._project.finditer(text))
        yield from self._present.stamps(text)
        for word in re.finditer(r"[\w.+-]*\w", text) if self._folders else ():
            if word[0] in self._folders:
                yield word.span()


class Columns:
    """Follows a table that is drawn line by line, and masks the columns of its bookkeeping."""

    def __init__(self, masks: Masks) -> None:
        self._masks = masks
        self._masked: list[bool] = []  # from the right, since an index has no heading

    def of_line(self, line: str) -> str:
        """Return the next line, with those cells masked if it is a row."""
        plain = _RULE.sub(r"\1", patterns.COLOUR.sub("", line))  # as wide as the widest cell
        cells = [cell for cell in _BORDER.split(plain.strip()) if cell]
        if len(cells) > 1 and all(_HEADING.fullmatch(cell) for cell in cells):
            self._masked = [self._masks.is_bookkeeping(cell) for cell in cells]
        elif any(self._masked) and 0 <= (extra := len(cells) - len(self._masked)) <= 1:
            flags = [False] * extra + self._masked
            return " ".join(MASK if flag else cell for flag, cell in zip(flags, cells, strict=True))
        elif cells and any(map(str.isalnum, plain)):
            self._masked = []
        return line if any(map(str.isalnum, plain)) else plain


def best_match(templates: Sequence[Template], line: str) -> list[tuple[Origin, Span]]:
    """Return the values of the template that explains most of a line by its literal text."""
    for template in sorted(templates, key=_literal_length, reverse=True):
        if (found := template.match(line)) is not None:
            return found
    return []


def _in_order(elements: re.Match[str]) -> str:
    """The order in which a set is shown is no part of its value."""
    return ", ".join(sorted(elements[0].split(", ")))


def _literal_length(template: Template) -> int:
    return sum(len(part) for part in template.parts if isinstance(part, str))


def _apply(text: str, spans: list[Span]) -> str:
    """Replace the spans, and even out the padding that their widths bring about."""
    kept, position = [], 0
    for start, end in sorted(spans):
        kept += [text[position:start], MASK]
        position = max(position, end)
    return _MASKS.sub(MASK, " ".join("".join([*kept, text[position:]]).split()))
