"""Notices a file, an argument or a variable that changes between the runs of a check."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from samebits.trace.events import Launched, Output
from samebits.trace.reader import Trace


class Inputs:
    """What the runs have read and were given, as the first of them found it."""

    def __init__(self) -> None:
        self.changed: dict[str, None] = {}  # files
        self.varying: dict[str, int] = {}  # arguments and variables, with the first run to differ
        self.files: dict[str, int] = {}  # with their fingerprints
        self._given: dict[tuple[str, str], str] = {}
        self._runs = 0

    def add(self, run: Trace, is_launched_alike: bool = True) -> None:
        """Take in another run. Its arguments and variables count if they ought to be the same."""
        self._runs += 1
        for path, fingerprint in run.manifest.inputs:
            if fingerprint and self.files.setdefault(path, fingerprint) != fingerprint:
                self.changed[path] = None
        written = [output.name for file in run.outputs for output in file.all(Output)]
        for key, name, value in _given_to(run) if is_launched_alike else ():
            is_changed = self._given.setdefault((key, name), value) != value
            if is_changed and (value.isdecimal() or not any(value in path for path in written)):
                self.varying.setdefault(name, self._runs)


def _given_to(run: Trace) -> Iterator[tuple[str, str, str]]:
    """Yield a key, a name and the value of each argument and variable."""
    for process in run.processes:
        for _, arguments, variables in process.all(Launched):
            yield from ((process.name, name, value) for name, value in variables.items())
            for n, (before, word) in enumerate(pairwise(arguments), 1):
                option, equals, value = word.partition("=")
                name = option if equals else before if before[:1] == "-" else f"argument {n}"
                yield f"{process.name} {n}", name, value if equals else word
