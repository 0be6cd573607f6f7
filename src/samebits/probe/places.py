"""A line of the user's program, and what can be pinned or held still there."""

import os
from typing import NamedTuple

ANY_SOURCE = "*"  # in a `Hold`, every source of its cause


class Place(NamedTuple):
    """A line of the user's program."""

    file: str
    line: int

    def matches(self, file: str | None, line: int | None) -> bool:
        """Tell whether that is this line.

        A relative place matches by its last components, since the program may change folder.
        """
        if line != self.line or file is None:
            return False
        return file == self.file or file.endswith(os.sep + self.file)


class Pin(NamedTuple):
    """A request to remove a cause from a run, everywhere or at one line."""

    cause: str
    place: Place | None = None


class Hold(NamedTuple):
    """A source that an experiment holds still at every line: a generator, a clock, a file."""

    cause: str
    source: str


class Unit(NamedTuple):
    """The smallest thing that an experiment frees: one source at one line."""

    cause: str
    source: str
    file: str | None
    line: int | None
