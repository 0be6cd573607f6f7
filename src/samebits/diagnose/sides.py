"""The two sides of a comparison, and the one place where their runs are asked for."""

from __future__ import annotations

from typing import NamedTuple

from samebits.diagnose.journal import Journal
from samebits.diagnose.planner import Plan
from samebits.probe.settings import Modes, Sizing, Steering
from samebits.remedies.modes import of_options
from samebits.run.experiment import CommandLine, Experiment, RunError
from samebits.trace.reader import Trace

Side = CommandLine | Trace
NAMES = "first", "second"

_DENSE = Sizing(first=256, per_doubling=32)


class Options(NamedTuple):
    """What the user asked of a comparison."""

    steps: int | None = None
    ignored_outputs: tuple[str, ...] = ()


class Sides:
    """Runs a side as far as the other went, and under the same modes."""

    def __init__(self, a: Side, b: Side, options: Options, journal: Journal) -> None:
        self.given, self.options, self.journal = (a, b), options, journal
        self.stored = next((side for side in self.given if isinstance(side, Trace)), None)
        recorded = self.stored.manifest.options if self.stored else ()
        self.modes: Modes = of_options(recorded)
        self._is_portable = "--portable" in recorded
        self._steps = options.steps
        if self.stored:
            self._go_as_far_as(self.stored)

    def is_live(self, side: int) -> bool:
        """Tell whether a side is a command, which can be run."""
        return isinstance(self.given[side], CommandLine)

    def first_run(self, side: int) -> Plan[Trace]:
        """Return a side's stored trace, or ask for a run of it."""
        if isinstance(given := self.given[side], Trace):
            return given
        trace = yield from self.run(given, f"the {NAMES[side]} side", "to record it as it is")
        if side == 0:
            self._go_as_far_as(trace)
        return trace

    def run(
        self,
        command: Side,
        purpose: str,
        why: str,
        steering: Steering = Steering(),  # noqa: B008
        operations_at: int | None = 0,
        steps: int | None = None,
    ) -> Plan[Trace]:
        """Ask for any run, and enter it in the journal."""
        assert isinstance(command, CommandLine)
        experiment = Experiment(
            purpose,
            self.modes,
            steering,
            command=command,
            is_fresh=True,
            describes=True,
            sizing=_DENSE._replace(operations_at=operations_at),
            steps=min(filter(None, [steps, self._steps]), default=None),
            is_portable=self._is_portable,
            may_be_slower=True,
        )
        self.journal.begin(experiment, why)
        try:
            trace = yield experiment
        except RunError as error:
            self.journal.conclude(str(error).splitlines()[0])
            raise
        self.journal.ended(trace)
        return trace

    def _go_as_far_as(self, trace: Trace) -> None:
        """Set the limit, which is one step past a side's own end, to show if the other goes on."""
        if steps := trace.steps:
            steps += not trace.was_cut_short
            self._steps = min(steps, self._steps or steps)
