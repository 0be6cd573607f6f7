"""Decides which calls to repeat, and which to run with a deterministic kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from samebits.probe.session import Session
from samebits.probe.sites import Where

CAUSE = "racy-kernel"


class Plan(NamedTuple):
    least: int
    most: int  # while nothing has varied
    seconds: float


_SUSPECT = Plan(20, 2000, 15.0)
_BYSTANDER = Plan(5, 5, 0.5)


class Inside:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._suspect = session.settings.repeat
        self._repeated: set[int] = set()

    def repeats_for(self, op: str, key: Callable[[], int], site: int, is_pure: bool) -> Plan | None:
        """The suspect call, and the first at every other site: one race hides those after it."""
        # Working out the key waits for the device.
        if self._suspect and op == self._suspect[0] and key() == self._suspect[1]:
            self._suspect = None
            return _SUSPECT
        if not is_pure or site in self._repeated:
            return None
        self._repeated.add(site)
        return _BYSTANDER

    def holds(self, op: str, where: Where) -> bool:
        if (CAUSE, op) in self._session.settings.held:
            self._session.sight(CAUSE, op, where)
        return self._session.held(CAUSE, op, where)
