"""Reads the notes that the probe left of a run's outputs, and tells who is behind each."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, get_args

from samebits.outputs.statements import Statement, Statements, is_output_function
from samebits.outputs.templates import Template
from samebits.probe.outputs import SUFFIX, Code, Entry, Stack

_KINDS = {kind.__name__: kind for kind in get_args(Entry)}


class Writer(NamedTuple):
    """The code behind a line or a file."""

    file: str | None = None  # the user's statement that chose what to write
    line: int | None = None
    statement: Statement = Statement()
    templates: tuple[Template, ...] = ()
    packages: frozenset[str] = frozenset()  # between that statement and the writing
    is_users: bool = False  # rather than something that a library has to say
    is_on_a_timer: bool = False
    is_on_a_file: bool = False


class Notes:
    """The notes of all of a run's processes."""

    def __init__(self, control: str) -> None:
        files = sorted(Path(control).glob(f"*{SUFFIX}"))
        self.of = {file.name.removesuffix(SUFFIX): list(_entries(file)) for file in files}
        entries = (entry for process in self.of.values() for entry in process)
        self.sources = {e.file: e.text.encode("latin-1") for e in entries if isinstance(e, Code)}
        self.statements = _statements_of(tuple(sorted(self.sources.items())))
        self._writer = cache(self._find_writer)

    def writer(self, stack: Stack) -> Writer:
        """Tell who wrote from this stack."""
        return self._writer(tuple((name, line) for name, line in stack))

    def _find_writer(self, stack: tuple[tuple[str, int], ...]) -> Writer:
        statements: dict[int, Statement] = {}
        for n, (file, line) in enumerate(stack):
            if line:
                is_inside_a_helper = bool(statements) and statements[max(statements)].passes_on
                statements[n] = self.statements.at(file, line, is_inside_a_helper)
        chosen = next((n for n, s in statements.items() if not s.passes_on), None)
        chosen = max(statements, default=len(stack)) if chosen is None else chosen
        others = [names.split() for names, line in stack[:chosen] if not line]
        packages = frozenset(package for package, *_ in others)
        if chosen not in statements:
            return Writer(packages=packages)
        statement = statements[chosen]
        # In `print(trainer.test())`, the trainer has its say before `print` does.
        called = (function for names in others[-2:] for function in names[1:])
        is_asked_for = statement.is_output and any(map(is_output_function, called))
        return Writer(
            *stack[chosen],
            statement,
            tuple(t for n, each in statements.items() if n <= chosen for t in each.templates),
            packages,
            is_asked_for or all(name in sys.stdlib_module_names for name in packages),
            any(each.is_on_a_timer for each in statements.values()),
            any(each.is_on_a_file for each in statements.values()),
        )


@lru_cache(maxsize=1)  # each run of a check has the same source
def _statements_of(sources: tuple[tuple[str, bytes], ...]) -> Statements:
    return Statements(dict(sources))


def _entries(file: os.PathLike[str]) -> Iterator[Entry]:
    with open(file, "rb") as lines:
        for line in lines:
            with suppress(ValueError):  # the last, of a process that was killed
                kind, fields = json.loads(line)
                yield _KINDS[kind](*fields)
