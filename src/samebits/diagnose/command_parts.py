"""Splits the difference between two commands into parts that can be taken one without another."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from samebits.run.experiment import CommandLine

Words = tuple[str, ...]


class Part(NamedTuple):
    """Some words, or a variable, as each command has them."""

    place: int  # tells equal parts apart
    a: Words
    b: Words
    variable: str | None = None

    @property
    def is_a_script(self) -> bool:
        """Whether it is the program itself, which to blame would say nothing."""
        return all(len(words) == 1 and words[0].endswith(".py") for words in (self.a, self.b))

    def __str__(self) -> str:
        first, second = (
            f"`{self.variable}={words[0]}`" if self.variable and words else f"`{shlex.join(words)}`"
            for words in (self.a, self.b)
        )
        if self.a and self.b:
            return f"{second} in place of {first}"
        return second if self.b else f"leaving out {first}"


class Parts:
    """Two commands as one row of parts, of which some differ."""

    def __init__(self, a: CommandLine, b: CommandLine) -> None:
        ours, theirs = dict(a.variables), dict(b.variables)
        variables = [
            (_value(ours, name), _value(theirs, name), name) for name in {**ours, **theirs}
        ]
        words = [(x, y, None) for x, y in _aligned(_options(a.words), _options(b.words))]
        self._all = [Part(n, *part) for n, part in enumerate([*variables, *words])]
        self.differing = [part for part in self._all if part.a != part.b]

    def mixed(self, of_second: Collection[Part]) -> CommandLine:
        """Return the first command, with these parts as the second has them."""
        chosen = [(part.variable, part.b if part in of_second else part.a) for part in self._all]
        return CommandLine(
            tuple(word for name, words in chosen if name is None for word in words),
            tuple((name, words[0]) for name, words in chosen if name and words),
        )


def _value(variables: dict[str, str], name: str) -> Words:
    return (variables[name],) if name in variables else ()


def _options(words: Words) -> list[Words]:
    """Group each option with the word after it, which may be its value."""
    groups: list[Words] = []
    for word in words:
        last = groups[-1] if groups else ("", "")
        is_open = len(last) == 1 and _is_option(last[0]) and "=" not in last[0]
        if is_open and not _is_option(word) and not word.endswith(".py"):
            groups[-1] += (word,)
        else:
            groups.append((word,))
    return groups


def _is_option(word: str) -> bool:
    return word.startswith("-") and word.lstrip("-")[:1].isalpha()


def _aligned(ours: list[Words], theirs: list[Words]) -> Iterator[tuple[Words, Words]]:
    a, b = ([group[0].partition("=")[0] for group in side] for side in (ours, theirs))
    for kind, i, i_end, j, j_end in SequenceMatcher(None, a, b, autojunk=False).get_opcodes():
        xs, ys = ours[i:i_end], theirs[j:j_end]
        are_named = all(_is_option(group[0]) or "=" in group[0] for group in xs + ys)
        if kind == "equal" or (len(xs) == len(ys) and not are_named):
            yield from zip(xs, ys, strict=True)
        elif not i or not j:  # a launcher, with its options
            yield sum(xs, ()), sum(ys, ())
        else:
            yield from [*((x, ()) for x in xs), *(((), y) for y in ys)]
