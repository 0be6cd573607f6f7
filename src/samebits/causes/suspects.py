"""A difference to be explained, and the places in its traces that may be to blame."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from samebits.compare import Comparison
from samebits.compare.difference import Difference
from samebits.probe.places import Place, Unit
from samebits.probe.settings import Steering
from samebits.report.words import source_lines
from samebits.trace.events import Sighting, Site
from samebits.trace.reader import Trace


@dataclass(frozen=True)
class Case:
    """Two runs that differ, and how they were steered."""

    comparison: Comparison
    difference: Difference
    steering: Steering


@dataclass(frozen=True)
class Suspect:
    """One source at one line, and what its cause thinks of it before any trial."""

    unit: Unit
    library: str | None = None  # FILE:LINE, if the line reached the source through a library
    detail: str = ""
    step: int = 0  # at which it was first sighted
    is_shown: bool = False  # the trace alone leads from the differing outcome to it
    is_likely: bool = False
    is_unlikely: bool = False
    group: str | None = None  # suspects that share one are one fault, reported at its first line
    more_to_hold: tuple[str, ...] = ()  # sources that would tell more, should it prove guilty
    entered: str = ""  # the libraries' functions that led to the source, the outermost first
    also: tuple[Place, ...] = ()  # other lines that have a part in its fault

    @property
    def called(self) -> tuple[str, ...]:
        """The library that the user called, if any, whichever others that one called."""
        packages = (name.partition(".")[0] for name in self.entered.split())
        # joblib only runs the call, and its worker's own module is `__main__`.
        return tuple(p for p in packages if p not in ("joblib", "__main__"))[:1]

    @property
    def place(self) -> Place | None:
        """Its line, unless it stands for the whole program."""
        unit = self.unit
        return Place(unit.file, unit.line) if unit.file and unit.line else None

    @property
    def source_line(self) -> str:
        """The text of its line."""
        _, _, file, number = self.unit
        return "".join(source_lines(file, number, number).values()) if number else ""

    def is_at(self, difference: Difference) -> bool:
        """Tell whether the difference begins on its line."""
        site = difference.spot.site
        return (self.unit.file, self.unit.line) == (site.file, site.line)


def sightings(cause: str, *traces: Trace) -> Iterator[tuple[Sighting, Site]]:
    """Yield each recorded use of one of the cause's sources."""
    for process in (process for trace in traces for process in trace.processes):
        for sighting in process.all(Sighting):
            if sighting.cause == cause:
                yield sighting, process.sites[sighting.site]


def suspect_of(sighting: Sighting, site: Site) -> Suspect:
    """Make a sighting a suspect. One inside a library is seldom the fault."""
    unit = Unit(sighting.cause, sighting.source, site.file, site.line)
    seen = site.library, sighting.detail, sighting.step
    return Suspect(unit, *seen, is_unlikely=site.library is not None, entered=sighting.entered)


def sighted(cause: str, *traces: Trace) -> list[Suspect]:
    """List each source at each line, in the order of first sight."""
    suspects: dict[Unit, Suspect] = {}
    for suspect in (suspect_of(*seen) for seen in sightings(cause, *traces)):
        suspects.setdefault(suspect.unit, suspect)
    return list(suspects.values())


def sighted_in(cause: str, case: Case) -> list[Suspect]:
    """List the same for both runs of a case."""
    return sighted(cause, case.comparison.a, case.comparison.b)


def at_difference(cause: str, source: str, difference: Difference) -> Suspect:
    """Suspect the very line at which the difference begins."""
    site = difference.spot.site
    return Suspect(Unit(cause, source, site.file, site.line), site.library)
