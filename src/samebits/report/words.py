"""Small pieces of wording that every message shares."""

from __future__ import annotations

import linecache
import os
import sys
import tokenize
from importlib.util import decode_source
from itertools import islice

from samebits.registry import framework_of
from samebits.trace import sources

_LISTED = 3


def short_path(path: str | None) -> str | None:
    """Make a path relative to the current folder, if the file lies inside it."""
    prefix = os.path.realpath(os.getcwd()).rstrip(os.sep) + os.sep
    return path.removeprefix(prefix) if path else None


def at(file: str | None, line: int | None) -> str:
    """Name a place as FILE:LINE, or say that it lies outside the user's code."""
    if not file:
        return "a place outside your code"
    return f"{live_cell(file) or short_path(file)}:{line}"


def live_cell(file: str) -> str | None:
    """Return what the IPython in which this runs calls a cell, such as `In[3]`, or None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not (shell and hasattr(shell.compile, "format_code_name")):
        return None
    label = shell.compile.format_code_name(file)
    return str(label[1]) if label else None


def short_op(op: str) -> str:
    """Return an operation's name without its framework's prefix, such as `aten::`."""
    return op.partition("::")[2] if "::" in op and framework_of(op) else op


def count(number: int, noun: str) -> str:
    """Put a number before a noun, as in "1 step" and "2 processes"."""
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def gap_in_words(differing: int, elements: int, largest: float, ulps: int | None) -> str:
    """Say how many values differ, and by how much."""
    steps = f" ({ulps:,} ulp)" if ulps else ""
    return f"{differing:,} of {elements:,} values differ, by at most {largest:.2g}{steps}"


def some(names: list[str]) -> str:
    """List the first few distinct names, and say how many more there are."""
    names = list(dict.fromkeys(names))
    return ", ".join(names[:_LISTED]) + f" and {len(names) - _LISTED} more" * (len(names) > _LISTED)


def printable(text: str) -> str:
    """Escape control characters: the program's source and logs must not steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def source_lines(file: str | None, first: int, last: int) -> dict[int, str]:
    """Return the lines from `first` to `last` by number, as far as the file has them."""
    if not file or (os.path.exists(file) and not os.path.isfile(file)):
        return {}
    try:
        if (patched := sources.substitute_of(file)) is not None:
            lines = decode_source(patched).split("\n")
        elif os.path.isfile(file):
            with tokenize.open(file) as source:
                lines = list(islice(source, max(last, 0)))
        elif sources.is_cell(file):
            lines = (sources.read(file) or b"").decode().split("\n")
        else:  # a cell of the notebook in which this runs
            lines = linecache.getlines(file)
    except (OSError, SyntaxError, ValueError):
        return {}
    return {n: text.rstrip() for n, text in enumerate(lines, 1) if first <= n <= last}
