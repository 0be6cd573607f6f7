"""What experiments need from whatever runs the program, be it a command or a function."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from samebits.compare import Comparison
from samebits.compare.difference import Difference
from samebits.errors import SamebitsError
from samebits.probe.settings import Settings
from samebits.report.journal import Journal
from samebits.trace.reader import Trace


class RunError(SamebitsError):
    """A run crashed, hung or went unrecorded."""

    def __init__(self, message: str, trace: Trace | None = None) -> None:
        super().__init__(message)
        self.trace = trace  # of the run, as far as it got


class Lab(Protocol):
    settings: Settings  # what all runs share, and how far a whole one goes
    has_fresh_processes: bool
    journal: Journal

    def run(self, purpose: str, settings: Settings, until: Difference | None = None) -> Trace:
        """One run, ending soon after the given difference's point. Raises RunError."""


@dataclass(frozen=True)
class Case:
    """Two runs that differ, and the conditions under which they ran."""

    lab: Lab
    comparison: Comparison
    difference: Difference
    settings: Settings
