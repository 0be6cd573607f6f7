"""The first difference that matters, as the comparison hands it on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from samebits.compare.outcomes import Mismatch, Seen
from samebits.compare.outputs import OutputMismatch
from samebits.compare.spot import Spot
from samebits.registry import framework_of, is_compiled
from samebits.trace.events import Outcome, Raised, Site

_AFTER_ALL_ROWS = 1 << 60

Kind = Literal[
    "kernel",  # equal inputs, different outputs
    "draw",  # equal inputs, but the generator's state differs
    "allocation",  # fresh memory
    "arguments",  # a Python number, size or index differs
    "arrival",  # values that no recorded operation made
    "choice",  # given other tensors, though both runs have the same ones
    "order",  # given the same tensors in another order
    "paths",  # the runs go on with different operations
    "raised",  # an operation raised in one run only
    "outcome",  # an outcome differs, and the traces show no more
    "output",  # printed text or a written file differs, and no tensor does
]


@dataclass(frozen=True)
class Difference:
    """The place in each run at which a difference began, its kind, and what it changed."""

    kind: Kind
    a: Spot | None  # None where that run has nothing more
    b: Spot | None
    step: int
    position: int  # the row at which it reached the rank in which it began
    mismatch: Mismatch  # the first outcome that it changed
    raised: Raised | None = None
    output: OutputMismatch | None = None

    @classmethod
    def in_output(cls, output: OutputMismatch) -> Difference:
        """Return the difference that lies in an output. It comes after the rest of its step."""
        sides = [
            w and Seen(w.process, Outcome(0, 0, 0, 0, None, None, 0, True, output.step, 0))
            for w in (output.a, output.b)
        ]
        a, b = (w and Spot(w.process, 0, w.site) for w in (output.a, output.b))
        mismatch = Mismatch(sides[0], sides[1], (a and a.process, b and b.process))
        position = _AFTER_ALL_ROWS * (1 + output.earliness[1]) + output.earliness[2]
        return cls("output", a, b, output.step, position, mismatch, output=output)

    @property
    def spot(self) -> Spot:
        """The place in the first run, or in the second if the first has none."""
        spot = self.a or self.b
        assert spot is not None
        return spot

    @property
    def outcome_site(self) -> Site:
        """The place of the first outcome that it changed."""
        return self.spot.site if self.output else self.mismatch.either.site

    @property
    def rank(self) -> int:
        """The rank in which it began, which need not be where it showed.

        A worker has its consumer's rank.
        """
        return self.spot.process.rank

    @property
    def can_be_zoomed(self) -> bool:
        """Whether the operation's framework can look inside a call in a further run."""
        framework = framework_of(self.spot.site.op)
        return framework is not None and framework.zooms

    @property
    def inputs_equal(self) -> bool | None:
        """Whether the operation had equal inputs in both runs, or None if that cannot be told."""
        if self.kind in ("kernel", "arguments") and is_compiled(self.spot.site.op):
            return None  # it may also draw numbers and fetch batches, out of sight
        if self.kind in ("kernel", "draw", "allocation"):
            return True
        return False if self.kind in ("arguments", "arrival", "choice", "order") else None
