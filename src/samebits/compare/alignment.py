"""How two runs are to be lined up, when they are not one command run twice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from samebits.compare.spot import Spot
from samebits.trace.events import Outcome, Site
from samebits.trace.process import Process

SiteKey = tuple[str, str | None, int | None]  # an operation, and its file and line


class Aliased(Site):
    """A site that the other run knows by another file or line."""

    alias: SiteKey


def with_alias(site: Site, alias: SiteKey) -> Site:
    """Return a copy of a site for which `site_key` gives the alias."""
    aliased = Aliased(*site)
    aliased.alias = alias
    return aliased


def site_key(site: Site) -> SiteKey:
    """Return a key that is equal for corresponding sites of two runs."""
    return site.alias if isinstance(site, Aliased) else (site.op, site.file, site.line)


@dataclass(frozen=True)
class Alignment:
    """What is known of how two runs correspond, across edits of the source or a resume."""

    is_one_program: bool = True  # else the same values may come from other operations
    one_sided: frozenset[SiteKey] = frozenset()  # reads on lines that only one run's source has
    outdated: frozenset[tuple[Process, str | None]] = frozenset()  # not on this disk as it ran
    edited: frozenset[tuple[str | None, int | None]] = frozenset()  # as `site_key` gives them
    # For a resumed run and its uninterrupted twin.
    origins: Mapping[Process, int] = field(default_factory=dict)  # steps taken before it began
    shared: Mapping[Process, list[Outcome]] = field(default_factory=dict)  # from that step on
    is_reloaded: bool = True  # all its parameters are known to be the twin's at that step
    has_outputs: bool = False  # what the two print and write after that step is compared too

    @property
    def resumed_at(self) -> int | None:
        """The step at which one of the runs was resumed, or None."""
        return min(self.origins.values(), default=None)

    def outcomes_of(self, process: Process) -> Sequence[Outcome]:
        """Return a process's outcomes, from the point at which both runs do the same."""
        return self.shared.get(process, process.outcomes)

    def origin_of(self, process: Process | None) -> int:
        """Return the number of steps before a resumed process began, or 0 for any other."""
        return self.origins.get(process, 0) if process else 0

    def shown(self, a: Spot | None, b: Spot | None) -> Spot:
        """Choose the spot to show the user: in a file as it is now, and on an edited line."""
        return max(
            (spot for spot in (a, b) if spot),
            key=lambda spot: (self.is_current(spot), site_key(spot.site)[1:] in self.edited),
        )

    def is_current(self, spot: Spot) -> bool:
        """Tell whether the spot's file is on this disk as it was when it ran."""
        return (spot.process, spot.site.file) not in self.outdated


SAME = Alignment()
