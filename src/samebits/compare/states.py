"""Which parts of two runs' states differ, step by step."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from typing import NamedTuple

from samebits.compare import Comparison
from samebits.trace.events import GENERATOR, SCHEDULER

_STEPS_BEYOND = 20_000  # a schedule may part long after the first difference


class Parting(NamedTuple):
    """The step at which a part of the state first differs, and its value in each run there."""

    step: int
    a: int | str
    b: int | str
    is_at_once: bool  # the runs never agreed on it


def has_lost_a_schedule(comparison: Comparison) -> bool:
    """Tell whether a resumed run's scheduler begins elsewhere than the whole run's was then."""
    for resumed, origin in comparison.alignment.origins.items():
        theirs = next(resumed.states(), {})
        for whole in comparison.a.ranks.get(resumed.rank, ()):
            ours = next(islice(whole.states(), origin, None), {})
            if any(ours[p] != theirs.get(p, ours[p]) for p in ours if p.startswith(SCHEDULER)):
                return True
    return False


class States:
    """The states of the two processes whose outcomes differ, over the steps that they share."""

    def __init__(self, comparison: Comparison) -> None:
        difference, alignment = comparison.difference, comparison.alignment
        assert difference is not None
        one, other = difference.mismatch.processes
        self.first_step = max(alignment.origin_of(one), alignment.origin_of(other))
        self.partings: dict[str, Parting] = {}  # where each part first differs
        self.parts: set[str] = set()
        self._changes: Counter[str] = Counter()  # up to the first differing outcome
        self._their_changes: set[str] = set()
        self._compared = 0
        seen = difference.mismatch.either
        self.last_step = seen.outcome.steps + alignment.origin_of(seen.process)
        self.last_step -= seen.outcome.optimizer is not None
        if not (one and other):
            return
        whole = other if alignment.origin_of(one) else one
        before = next(islice(whole.states(), max(self.first_step - 1, 0), None), {})
        runs = [
            islice(p.states(), self.first_step - alignment.origin_of(p), None) for p in (one, other)
        ]
        steps = range(self.first_step, self.last_step + (_STEPS_BEYOND if self.first_step else 2))
        their_first: dict[str, int | str] = {}
        for step, a, b in zip(steps, *runs, strict=False):
            # The uninterrupted run still holds what its other optimizers had in earlier steps.
            shared = a.keys() & b.keys()
            for part in (part for part in shared if a[part] != b[part]):
                is_at_once = part not in self.parts
                self.partings.setdefault(part, Parting(step, a[part], b[part], is_at_once))
            self.parts |= shared
            own, theirs = (a, b) if whole is one else (b, a)
            their_first = their_first or theirs
            if step <= self.last_step + 1:
                self._changes.update(p for p in own if own[p] != before.get(p, own[p]))
                self._their_changes |= {p for p in theirs if theirs[p] != their_first.get(p)}
                self._compared += 1
            before = own

    def differs(self, part: str) -> bool:
        """Tell whether a part differs by the time of the first differing outcome."""
        return part in self.partings and self.partings[part].step <= self.last_step

    def named(self, kind: str) -> list[str]:
        """List the parts of one kind, such as GENERATOR, that both runs have."""
        return sorted(part for part in self.parts if part.startswith(f"{kind}:"))

    def stray_generators(self) -> list[str]:
        """List the global generators that differ, and that the program draws from."""
        return [
            part for part in self.named(GENERATOR) if self.differs(part) and self._changes[part]
        ]

    def is_drawn_by_one_run(self, part: str) -> bool:
        """Tell whether only the uninterrupted run draws from a generator, and at every step."""
        return self.is_drawn_at_every_step(part) and part not in self._their_changes

    def is_drawn_at_every_step(self, part: str) -> bool:
        """Tell whether the uninterrupted run draws from a generator at every compared step."""
        return self._changes[part] >= self._compared > 1
