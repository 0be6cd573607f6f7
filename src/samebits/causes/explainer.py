"""The side of a cause that runs in our process."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from samebits.causes.lab import Case
from samebits.compare import Comparison
from samebits.compare.difference import Difference, Kind
from samebits.probe.settings import ANY_SOURCE, Pin, Place, Settings, Unit
from samebits.registry import CAUSES, cause_module
from samebits.report.model import Confidence, Finding, FirstDifference
from samebits.report.words import short_path
from samebits.trace.events import Sighting, Site
from samebits.trace.reader import Trace


@dataclass(frozen=True)
class Suspect:
    unit: Unit
    library: str | None = None
    detail: str = ""
    step: int = 0
    is_catch_all: bool = False  # stands for lines that were not sighted

    @property
    def place(self) -> Place | None:
        unit = self.unit
        return Place(unit.file, unit.line) if unit.file and unit.line else None


class Wording(NamedTuple):
    summary: str
    advice: str


class Refusal(NamedTuple):
    where: FirstDifference
    finding: Finding
    pins: list[Pin]


class Explainer:
    """The defaults suit a cause that is held everywhere and pinned as a whole."""

    cause: str
    is_safe_everywhere = False  # `samebits run` pins it without being asked
    pins_whole = True
    pins_a_place = True
    can_vary = False  # with `--vary`
    needs_fresh_process = False
    python: str | None = None  # its whole pin as code
    is_in_a_kernel = False  # so that the operation of its finding is not cleared
    is_rare = False  # when sighted, so try others first
    usual_signs: tuple[Kind, ...] = ()  # first differences that make it likelier
    repro_trial: str | None = None  # how a script shows it, if it lies in one operation
    distorts = False  # holding it can change the results even where it does no harm

    def environment(self, settings: Settings) -> dict[str, str]:
        """Variables for a run, where acting from inside would be too late."""
        return {}

    def hidden_files(self, settings: Settings) -> set[str]:
        """What earlier runs created and this one must not find."""
        return set()

    def prepare(self, case: Case) -> None:
        """Run any experiment of the cause's own, before it is asked for its sources."""

    def sources(self, case: Case) -> set[str]:
        """What to hold still in experiments."""
        return {ANY_SOURCE}

    def is_invasive(self, source: str) -> bool:
        """Holding it may stall or break the program, so it is tried last."""
        return False

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        return sighted(self.cause, baseline)

    def group(self, suspect: Suspect) -> object:
        """Suspects in one group are one fault, and only the first guilty one is reported."""
        return suspect.unit

    def is_shown_by(self, suspect: Suspect, difference: Difference) -> bool:
        """Whether the trace alone leads from the differing outcome to this suspect."""
        return False

    def is_unlikely(self, suspect: Suspect) -> bool:
        return self.is_rare or suspect.is_catch_all or suspect.library is not None

    def is_likely(self, suspect: Suspect, difference: Difference) -> bool:
        return is_at(suspect, difference) or difference.kind in self.usual_signs

    def closer_look(self, suspect: Suspect) -> set[str]:
        """More sources to hold, when a guilty suspect is too vague to report."""
        return set()

    def word(self, suspect: Suspect, case: Case) -> Wording:
        raise NotImplementedError

    def findings(
        self, guilty: list[Suspect], case: Case, confidence: Confidence, evidence: str
    ) -> list[Finding]:
        return [self.finding(suspect, case, confidence, evidence) for suspect in guilty]

    def finding(
        self, suspect: Suspect, case: Case, confidence: Confidence, evidence: str
    ) -> Finding:
        site = case.difference.spot.site
        file, line = suspect.place or (site.file, site.line)
        op = site.op if (file, line) == (site.file, site.line) else None
        summary, advice = self.word(suspect, case)
        return Finding(
            self.cause,
            short_path(file),
            line,
            op,
            confidence,
            summary,
            evidence,
            advice,
            suspect.library,
        )

    def pins(self, suspect: Suspect) -> list[Pin]:
        return [Pin(self.cause)]

    def caveat(self, suspect: Suspect) -> str | None:
        """What its pin costs, if that is worth a note."""
        return None

    def doubt(self, run: Trace) -> str | None:
        """A note for runs that agreed although this cause was in play."""
        return None

    def refusal(self, crashed: Trace) -> Refusal | None:
        """Why a run died, if it was the framework that refused to go on because of this cause."""
        return None

    def without_experiments(self, case: Case) -> Finding | None:
        """A finding that experiments could only muddy."""
        return None

    def from_traces(self, comparison: Comparison) -> Finding | None:
        """A finding for `diff`, which can run no experiment."""
        return None

    def last_resort(self, case: Case) -> Finding | None:
        """A finding for a difference that nothing held has removed."""
        return None


@cache
def explainers() -> tuple[Explainer, ...]:
    return tuple(cause_module(cause, "explain").EXPLAINER for cause in CAUSES)


def explainer_of(cause: str) -> Explainer:
    return explainers()[CAUSES.index(cause)]


def sightings(cause: str, *traces: Trace) -> Iterator[tuple[Sighting, Site]]:
    for process in (process for trace in traces for process in trace.processes):
        for sighting in process.all(Sighting):
            if sighting.cause == cause:
                yield sighting, process.sites[sighting.site]


def sighted(cause: str, *traces: Trace) -> list[Suspect]:
    """Each source at each line, in the order of first sight."""
    suspects: dict[Unit, Suspect] = {}
    for sighting, site in sightings(cause, *traces):
        unit = Unit(cause, sighting.source, site.file, site.line)
        suspects.setdefault(unit, Suspect(unit, site.library, sighting.detail, sighting.step))
    return list(suspects.values())


def sighted_in(cause: str, case: Case) -> list[Suspect]:
    return sighted(cause, case.comparison.a, case.comparison.b)


def is_at(suspect: Suspect, difference: Difference) -> bool:
    site = difference.spot.site
    return (suspect.unit.file, suspect.unit.line) == (site.file, site.line)


def at_difference(cause: str, source: str, difference: Difference) -> Suspect:
    site = difference.spot.site
    return Suspect(Unit(cause, source, site.file, site.line), site.library)
