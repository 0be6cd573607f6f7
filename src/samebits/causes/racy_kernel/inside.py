"""Decides which calls to repeat, and which to run with a deterministic kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from time import monotonic
from typing import NamedTuple, TypeVar

from samebits.probe.session import Session
from samebits.probe.sites import Where
from samebits.registry import framework_of
from samebits.trace.events import Repeat
from samebits.trace.gap import Gap

CAUSE = "racy-kernel"


T = TypeVar("T")


class Repeats(NamedTuple):
    """How often to run a call again."""

    least: int
    most: int  # while nothing has varied
    seconds: float

    def run(
        self,
        site: int,
        first: Sequence[T],
        call: Callable[[], Sequence[T]],
        digest: Callable[[T], object],
        gap: Callable[[T, T], Gap],
    ) -> Repeat:
        """Repeat a call, count its distinct results, and measure the one that differs most."""
        deadline = monotonic() + self.seconds
        seen, worst, repeats = {tuple(map(digest, first))}, Gap(), 1
        while repeats < (self.least if len(seen) > 1 else self.most) and (
            repeats < 2 or monotonic() < deadline
        ):
            outputs, repeats = call(), repeats + 1
            if (digests := tuple(map(digest, outputs))) not in seen:
                seen.add(digests)
                worst = max(worst, *map(gap, first, outputs), key=lambda found: found.differing)
        return Repeat(site, repeats, len(seen), *worst)


_SUSPECT = Repeats(20, 2000, 15.0)
SUSPECT_SITE = Repeats(20, 200, 2.0)
BYSTANDER = Repeats(5, 5, 0.5)
_ONCE_PARTED = Repeats(20, 5, 0.5)


class Inside:
    """What the adapters ask to learn which calls to repeat, and which kernels to hold."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._suspect = session.steering.repeat
        self._calls: Counter[int] = Counter()  # by site

    def repeats_for(
        self, op: str, key: Callable[[], int], site: int, is_pure: bool
    ) -> Repeats | None:
        """Return how often to repeat a call, or None.

        The suspect call is repeated, and so is the first at every other site, since one race hides
        those after it.
        """
        # Working out the key waits for the device.
        if self._suspect and op == self._suspect[0] and key() == self._suspect[1]:
            self._suspect = None
            return _SUSPECT
        plan = BYSTANDER if self._session.steering.repeat else _ONCE_PARTED
        return plan if is_pure and self.is_first_at(site) else None

    def repeats_at(self, op: str, site: int) -> Repeats | None:
        """Do as `repeats_for` does, but know the suspect by its operation alone.

        This is for a framework that reads its inputs too late to know the call by them.
        """
        if self.suspects(op):
            self._calls[site] += 1
            nth = self._calls[site]  # the 1st, 2nd, 4th..., since a race may need later data
            return None if nth & (nth - 1) else SUSPECT_SITE
        return BYSTANDER if self.is_first_at(site) else None

    def suspects(self, op: str) -> bool:
        """Tell whether this is the operation that the experiment is to repeat."""
        return self._suspect is not None and op == self._suspect[0]

    def is_first_at(self, site: int) -> bool:
        """Count a call at a site, and tell whether it is the first there."""
        self._calls[site] += 1
        return self._calls[site] == 1

    def holds_all_of(self, namespace: str) -> bool:
        """Tell whether to hold a framework whose kernels can be switched only all at once."""
        steering = self._session.steering
        held = (framework_of(op) for cause, op in steering.held if cause == CAUSE)
        is_held = any(framework and framework.namespace == namespace for framework in held)
        is_freed = any(unit.cause == CAUSE for unit in steering.free)
        return self._session.has_pin(CAUSE) or (is_held and not is_freed)

    def holds(self, op: str, where: Where) -> bool:
        """Tell whether the experiment holds this operation at this line.

        Each use of an operation that it holds is recorded, even at a line that it frees.
        """
        if (CAUSE, op) in self._session.steering.held:
            self._session.sight(CAUSE, op, where)
        return self._session.held(CAUSE, op, where)
