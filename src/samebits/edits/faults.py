"""What a check has learned that an editor needs. It is plain data, and outlives the traces."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from samebits.edits.change import Change
from samebits.edits.syntax.program import Program
from samebits.probe.places import Place
from samebits.report.fields import Clues
from samebits.report.words import at


class Use(NamedTuple):
    """How one process used a source of chance at one line."""

    place: Place
    process: str  # its name, such as `main-0.fork1`
    role: str  # main, loader or pool
    rank: int
    times: int  # exact for a clock, and otherwise 1, or 2 for any more
    is_on_main_thread: bool


class Fault(NamedTuple):
    """A finding, with the evidence for it."""

    cause: str
    place: Place | None  # with its real path
    clues: Clues = Clues()
    uses: tuple[Use, ...] = ()  # of its source at every line, in the order of first sight
    number: int = 0  # of the earlier faults that could take the same seed or name
    seed_offset: int = 0  # added to its new seeds, to keep them from the program's own

    @property
    def where(self) -> str:
        """Its line, as a message names it."""
        return at(*self.place or (None, None))

    @property
    def is_in_one_thread(self) -> bool:
        """Whether its line ran only in the main thread of one main process."""
        uses = self.uses_here
        is_main = all(use.role == "main" and use.is_on_main_thread for use in uses)
        return is_main and len({use.process for use in uses}) < 2

    @property
    def uses_here(self) -> list[Use]:
        """The uses at its own line."""
        return [use for use in self.uses if use.place == self.place]


Editor = Callable[[Fault, Program], Iterable[Change]]  # gives candidates, the best first
