"""Notices a source or input file that changes between the runs of a check."""

from __future__ import annotations

from samebits.trace.reader import Trace


class Inputs:
    """The files that the runs have read, as the first to read each found it."""

    def __init__(self) -> None:
        self.changed: dict[str, None] = {}
        self._first: dict[str, int] = {}

    def add(self, run: Trace) -> None:
        """Take in another run."""
        for path, fingerprint in run.manifest.inputs:
            if fingerprint and self._first.setdefault(path, fingerprint) != fingerprint:
                self.changed[path] = None
