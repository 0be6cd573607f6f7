"""One row of one run."""

from __future__ import annotations

from bisect import bisect_right
from typing import NamedTuple

from samebits.trace.events import Form, Site
from samebits.trace.process import Process


class Spot(NamedTuple):
    """A row of one run. At the steps level there are none, and only the site means anything."""

    process: Process
    row: int
    site: Site

    @classmethod
    def at(cls, process: Process, row: int) -> Spot:
        """Return the spot of a row, with its site looked up."""
        return cls(process, row, process.site_of(row))

    @property
    def digest(self) -> int:
        """The digest of the row's value."""
        return int(self.process.rows.digest[self.row])

    @property
    def form(self) -> Form:
        """The dtype, shape and device of the row's value."""
        return self.process.form_of(self.row)

    @property
    def step(self) -> int:
        """The number of optimizer steps that the process had finished before this row."""
        return bisect_right(self.process.steps, self.row, key=lambda step: step.end)
