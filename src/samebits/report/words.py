"""Small pieces of wording that every message shares."""

from __future__ import annotations

import linecache
import os
import tokenize
from itertools import islice

from samebits.registry import framework_of

_LISTED = 3


def short_path(path: str | None) -> str | None:
    """Relative to the current folder, for a file inside it."""
    prefix = os.path.realpath(os.getcwd()).rstrip(os.sep) + os.sep
    return path.removeprefix(prefix) if path else None


def at(file: str | None, line: int | None) -> str:
    return f"{short_path(file)}:{line}" if file else "a place outside your code"


def short_op(op: str) -> str:
    return op.partition("::")[2] if "::" in op and framework_of(op) else op


def count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def gap_in_words(differing: int, elements: int, largest: float, ulps: int | None) -> str:
    steps = f" ({ulps:,} ulp)" if ulps else ""
    return f"{differing:,} of {elements:,} values differ, by at most {largest:.2g}{steps}"


def some(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:_LISTED]) + f" and {len(names) - _LISTED} more" * (len(names) > _LISTED)


def printable(text: str) -> str:
    """Source lines and logs are the program's: they must not steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def source_lines(file: str | None, first: int, last: int) -> dict[int, str]:
    """By number, as far as the file has them."""
    if not file or (os.path.exists(file) and not os.path.isfile(file)):
        return {}
    try:
        if os.path.isfile(file):
            with tokenize.open(file) as source:
                lines = list(islice(source, max(last, 0)))
        else:  # a notebook's cell
            lines = linecache.getlines(file)
    except (OSError, SyntaxError, ValueError):
        return {}
    return {n: text.rstrip() for n, text in enumerate(lines, 1) if first <= n <= last}
