"""One candidate edit of the user's source, as pieces of text to put in."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

MARK = "\0"  # no source contains it
NAME, SEED, END = "name ", "seed ", "end"


class Splice(NamedTuple):
    """Text that takes the place of `start:end` in a file's original text."""

    path: str
    start: int
    end: int
    order: tuple[int, int, str]  # among splices at one place
    text: str


@dataclass(frozen=True)
class Change:
    """Splices that stand or fall together. `+` joins changes, and keeps equal splices once."""

    splices: frozenset[Splice] = frozenset()
    notes: tuple[str, ...] = ()  # for whoever reviews the patch

    def __add__(self, other: Change) -> Change:
        return Change(self.splices | other.splices, tuple(dict.fromkeys(self.notes + other.notes)))

    def noting(self, note: str) -> Change:
        """Return it with a note. One that begins with "warning: " is shown as a warning."""
        return self + Change(notes=(note,))


def together(changes: Iterable[Change]) -> Change:
    """Join changes into one."""
    return sum(changes, Change())


def imported(name: str) -> str:
    """Stand for a name such as `numpy.zeros`, as the file writes it. A missing import is added."""
    return f"{MARK}{NAME}{name}{MARK}"


def variables_in(text: str) -> set[str]:
    """Return the names that a piece of new code reads, without attributes and imports."""
    return set(re.findall(r"(?<![.\w])[^\W\d]\w*", re.sub(f"{MARK}.*?{MARK}", "", text)))


def as_seed(text: str, stream: str) -> str:
    """Mark an expression as a seed, so that a run shows whether it ever has the same value twice.

    Seeds with the same `stream` must differ from each other too.
    """
    return f"{MARK}{SEED}{stream}{MARK}{text}{MARK}{END}{MARK}"
