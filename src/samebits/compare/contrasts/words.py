"""What a contrast is, and how it quotes the user's data."""

from __future__ import annotations

from typing import Literal, NamedTuple

from samebits.trace import redaction

_LONGEST_QUOTE = 40


class Contrast(NamedTuple):
    """How two values differ. `words` completes "`x` differs: ..."."""

    kind: Literal["order", "last bits", "values", "rows", "keys", "shape", "type"]
    words: str

    def after(self, words: str) -> Contrast:
        """Return the same contrast with some words before it."""
        return Contrast(self.kind, words + self.words)


def name(text: str) -> str:
    """Return a name or a key's text, short, printable and without secrets."""
    safe = redaction.without_secrets(text)
    # Not cut, since the beginning of a secret would no longer be recognised.
    return "..." if len(safe) > _LONGEST_QUOTE else "".join(map(_printable, safe))


def quoted(cell: object) -> str:
    """Return a snapshot's cell as it would be written in Python, or "..." if that cannot be."""
    if isinstance(cell, tuple):
        return f"({name(cell[1])})" if cell[1] and "#" not in cell[1] else "..."
    if isinstance(cell, int) and cell.bit_length() > 128:
        return "..."
    text = name(cell if isinstance(cell, str) else repr(cell))
    return f"'{text}'" if isinstance(cell, str) and text != "..." else text


def in_one_run(what: str, count: int, total: int, example: str = "...") -> str:
    """Say how many of all the rows, keys or the like of both runs only one of them has."""
    words = f"other {what}: {count:,} of {total:,} {'is' if count == 1 else 'are'} in one run only"
    words = f"other {what}: the runs have none in common" if count == total else words
    return words if example == "..." else f"{words}, such as {example}"


def _printable(character: str) -> str:
    return character if character.isprintable() else repr(character)[1:-1]
