"""What a whole run and a resumed one do between the checkpoint and the step that they share."""

from __future__ import annotations

from collections import Counter
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from samebits.compare.alignment import SiteKey, site_key
from samebits.compare.checkpoints import reads_between_steps, saves_among
from samebits.compare.lookup import Lookup
from samebits.compare.outcomes import Seen
from samebits.compare.spot import Spot
from samebits.trace.events import RESTORE, Outcome, Site
from samebits.trace.process import Process

_OF_DATA = "setup", "data"  # the phases of values that derive from no parameter


class Shift(NamedTuple):
    """The draws that only one run makes, after a state of a generator that both had."""

    extra: list[Site]  # of the resumed run
    skipped: list[Site]


class Seam:
    """Questions about the place at which a resumed process joins its uninterrupted twin.

    Those about draws and tensors need operations in both traces, and find nothing without.
    """

    def __init__(self, whole: Process, resumed: Process, step: int, differing: Seen | None) -> None:
        """`differing` is the whole run's first outcome that the other does not match."""
        self._whole, self._resumed, self._step, self._differing = whole, resumed, step, differing
        self._has_rows = bool(whole.row_count and resumed.row_count)
        reads = next(islice(reads_between_steps(whole), step, None))
        saves = [o for o in saves_among(reads, whole, step) if not o.thread]
        self._before_saving = reads[: reads.index(saves[0])] if saves else []
        self._saved_at = saves[-1].at if saves else whole.steps[step - 1].end  # a row

    def restoring(self, generator: str) -> Site | None:
        """Return the line at which only the resumed run gives a global generator a state."""
        usual = {(site_key(s), s.library) for s in self._whole.sites if s.op == RESTORE}
        own = (s for s in self._resumed.sites if s.op == RESTORE and s.module == generator)
        return next((site for site in own if (site_key(site), site.library) not in usual), None)

    @cached_property
    def repeated_evaluation(self) -> Site | None:
        """The read of an evaluation that drew before the checkpoint, and again after resuming."""
        whole, resumed = self._whole, self._resumed
        again = _by_site(next(reads_between_steps(resumed)), resumed)
        for key, reads in _by_site(self._before_saving, whole).items():
            if key in again and self._is_of_an_evaluation(key, reads):
                is_chancy = [o.digest for o in reads] != [o.digest for o in again[key]]
                if is_chancy or self._has_drawn_again_before(reads[-1]):
                    return whole.sites[reads[0].site]
        return None

    @cached_property
    def shift(self) -> Shift | None:
        """How the draws part, or None if no generator is ever in the same state in both runs."""
        if not self._has_rows:
            return None
        ours = _draws(self._whole, self._saved_at, self._whole.steps[self._step].end)
        theirs = _draws(self._resumed, 0, self._resumed.steps[0].end)
        states = {spot.digest: n for n, spot in reversed(list(enumerate(ours)))}
        for n, spot in enumerate(theirs):
            if spot.digest in states:
                ours, theirs = ours[states[spot.digest] :], theirs[n:]
                return Shift(_beyond(theirs, ours), _beyond(ours, theirs))
        return None

    @cached_property
    def prefetched(self) -> Site | None:
        """The line that makes each step's data a step ahead, so that the resumed run lacks it."""
        return next((spot.site for spot in self._carried_data if not self.gathered), None)

    @cached_property
    def gathered(self) -> Site | None:
        """The line whose data of earlier steps only the whole run has, as in a replay buffer."""
        recent = self._whole.steps[self._step - 2].end if self._step > 1 else 0
        return next((spot.site for spot in self._carried_data if spot.row < recent), None)

    def draws_only_seeds(self) -> bool:
        """Tell whether torch's generator gave the whole run nothing but a loader's seeds."""
        if not (self._has_rows and self._differing):
            return False
        draws = _draws(self._whole, self._saved_at, self._differing.outcome.at)
        return all((s.site.op, s.site.phase) == ("aten::random_", "data") for s in draws)

    @cached_property
    def _carried_data(self) -> list[Spot]:
        """Those of the carried values that are data, from a line that goes on making more."""
        steps, sites = self._whole.steps, self._whole.rows.site
        later = sites[self._saved_at : steps[min(self._step + 1, len(steps) - 1)].end]
        return [s for s in self._carried if s.site.phase in _OF_DATA and sites[s.row] in later]

    @cached_property
    def carried(self) -> Spot | None:
        """A tensor that derives from the training before the checkpoint, and was not loaded."""
        return next((spot for spot in self._carried if spot.site.phase not in _OF_DATA), None)

    @cached_property
    def _carried(self) -> list[Spot]:
        """Values from before the checkpoint that only the whole run goes on with, in that order.

        The resumed run may have loaded one without putting it to use.
        """
        whole = self._whole
        if not (self._has_rows and self._differing):
            return []
        is_new, used_at = ~Lookup(self._resumed).has(whole.rows.digest), cache(self._used_at)
        is_value = ~whole.rows_of_kind("generator")
        pending, found = [self._differing.outcome.at - 1], list[tuple[int, int]]()
        seen = set(pending)
        while pending:
            user = pending.pop()
            for row in (row for row in whole.rows.inputs(user) if is_value[row]):
                if row < self._saved_at:
                    used = used_at(site_key(whole.site_of(user)))
                    found += [(user, row)] * bool(used and int(whole.rows.digest[row]) not in used)
                elif is_new[row] and row not in seen:
                    seen.add(row)
                    pending.append(row)
        return [Spot.at(whole, row) for _, row in sorted(found)]

    def _used_at(self, key: SiteKey) -> set[int]:
        """Return the digests of all that the resumed run gave to an operation at one line."""
        rows = self._resumed.rows
        is_there = np.array([site_key(site) == key for site in self._resumed.sites])[rows.site]
        given = [row for user in np.flatnonzero(is_there).tolist() for row in rows.inputs(user)]
        return set(rows.digest[given].tolist())

    def _is_of_an_evaluation(self, key: SiteKey, reads: list[Outcome]) -> bool:
        if self._whole.row_count:
            return any(outcome.learned for outcome in reads)
        # Without operations, all that tells it from fetching data is that some steps lack it.
        later = islice(reads_between_steps(self._whole), 1, len(self._whole.steps))
        return any(key not in _by_site(each, self._whole) for each in later)

    def _has_drawn_again_before(self, read: Outcome) -> bool:
        """Tell whether the work behind a read draws in vain, as a loader does for its workers."""
        if not (self.shift and self.shift.extra):
            return False
        steps = self._whole.steps
        during = _draws(self._whole, steps[self._step - 1].end, read.at)
        usual = _draws(self._whole, self._saved_at, steps[min(self._step + 1, len(steps) - 1)].end)
        own = {site_key(s.site) for s in during} - {site_key(s.site) for s in usual}
        return any(site_key(site) in own for site in self.shift.extra)


def _by_site(reads: list[Outcome], process: Process) -> dict[SiteKey, list[Outcome]]:
    groups: dict[SiteKey, list[Outcome]] = {}
    for outcome in reads:
        groups.setdefault(site_key(process.sites[outcome.site]), []).append(outcome)
    return groups


def _draws(process: Process, start: int, end: int) -> list[Spot]:
    rows = start + np.flatnonzero(process.rows_of_kind("generator")[start:end])
    return [Spot.at(process, row) for row in rows.tolist()]


def _beyond(draws: list[Spot], others: list[Spot]) -> list[Site]:
    """Return the sites that draw more often than in the other run."""
    spare = Counter(site_key(spot.site) for spot in draws)
    spare.subtract(site_key(spot.site) for spot in others)
    return list(dict.fromkeys(spot.site for spot in draws if spare[site_key(spot.site)] > 0))
