"""What the parts of one check's plan share, and the one place where they ask for a run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterable
from typing import NamedTuple, TypeVar

from samebits.causes.clock.explain import reads_the_time_of_day
from samebits.causes.interfaces import Testable, new_explainers
from samebits.compare import Comparison, compare
from samebits.compare.alignment import SAME, SiteKey
from samebits.compare.difference import Difference
from samebits.compare.inputs import Inputs
from samebits.compare.problems import has_tensors
from samebits.diagnose.journal import Journal
from samebits.probe.places import Place, Unit
from samebits.probe.settings import (
    RESTART,
    Capture,
    Ignored,
    Limits,
    Mark,
    Modes,
    Steering,
    Steps,
    a_little_after,
)
from samebits.remedies import Remedy
from samebits.remedies.modes import applied
from samebits.report.model import Report
from samebits.run.experiment import CommandLine, Experiment, RunError
from samebits.trace.reader import Trace

T = TypeVar("T")
Plan = Generator[Experiment, Trace, T]

MANY_RUNS = 5  # that must agree where two could do so by luck
_SLOW_START = 2.0  # seconds of a run with a framework, whose import keeps two readings apart


class Options(NamedTuple):
    """What the user asked of a check."""

    command: tuple[str, ...] | None = None  # as they wrote it; None when a function is checked
    runs: int = 2
    ignore: tuple[Place, ...] = ()
    vary: tuple[str, ...] = ()
    modes: Modes = Modes()
    quick: bool = False
    capture: Capture | None = None  # lets batch tests save a script
    ignored_outputs: tuple[str, ...] = ()  # globs
    resume_with: CommandLine | None = None  # under `--vary restart`, in place of the command


class Proposal(NamedTuple):
    """A fix that has yet to be tried."""

    modes: Modes = Modes()
    steering: Steering = Steering()  # for the runs that verify it
    failed_models: frozenset[str] = frozenset()  # each must pass its batch test under it
    runs: int = 2  # that must agree under it


class InputChangedError(Exception):
    """A run found another source or input file than those before it, so it proves nothing."""


class Planner:
    """The state of one check."""

    def __init__(self, options: Options, journal: Journal) -> None:
        self.options, self.journal = options, journal
        self.modes = options.modes  # of every run; a framework's refusal adds pins to them
        self.steering = Steering(vary=options.vary)  # with nothing held
        self.ignored = Ignored(options.ignore)  # held in every run
        self.proposal = Proposal(steering=self.steering)  # grows as the check finds more
        self.first: Comparison | None = None  # of the first run with the last of the plain ones
        self.whole_runs: tuple[Trace, ...] = ()  # two plain ones, for the amount of work
        self.deciding: Comparison | None = None  # the one that the report describes
        self.fixed_run: Trace | None = None  # the first of those that last verified a fix
        self.so_far: Report | None = None  # what can be reported if the check is interrupted
        self.suspected: list[Unit] = []  # of being guilty, while that is being confirmed
        self.inputs = Inputs()
        self._explainers = new_explainers()
        self.testable = {e.cause: e for e in self._explainers if isinstance(e, Testable)}

    def causes_that_are(self, interface: Callable[..., T]) -> list[T]:
        """List the explainers that have one of the interfaces in `causes.interfaces`."""
        return [e for e in self._explainers if isinstance(e, interface)]  # type: ignore[arg-type, misc]

    def run(
        self, purpose: str, why: str, steering: Steering, until: Difference | None = None
    ) -> Plan[Trace]:
        """Ask for a run at the ops level, which ends soon after a difference if one is given."""
        limits = soon_after(until)
        return self.carry_out(Experiment(purpose, self.modes, steering, limits=limits), why)

    def run_again(
        self,
        purpose: str,
        why: str,
        steering: Steering,
        first: Trace,
        until: Difference | None = None,
    ) -> Plan[Comparison]:
        """Compare a run with a second one, which must not share its second of the day by luck."""
        again = Experiment(purpose, self.modes, steering, limits=soon_after(until))
        is_slow_to_start = has_tensors(first) and self.journal.seconds_of(first) > _SLOW_START
        waits = reads_the_time_of_day(first) and not is_slow_to_start
        return self.run_beside(first, again._replace(waits_a_second=waits), why)

    def run_beside(
        self, earlier: Trace, experiment: Experiment, why: str, excused: Collection[SiteKey] = ()
    ) -> Plan[Comparison]:
        """Compare a run with a new one, which ends soon after its parameters differ."""
        expected = () if self.options.ignore else _some_steps_of(earlier)
        run = yield from self.carry_out(experiment._replace(expected=expected), why)
        if (comparison := self.compare(earlier, run, excused)).difference is not None:
            return comparison
        digests = dict(expected)
        has_parted = any(digests.get(step, value) != value for step, value in _some_steps_of(run))
        if has_parted:  # its processes only had other names
            run = yield from self.carry_out(experiment, why)
            return self.compare(earlier, run, excused)
        return comparison

    def run_replay(
        self, purpose: str, why: str, steering: Steering, until: Difference
    ) -> Plan[Trace | None]:
        """Ask for a run that replays a call, and return its trace even if the program then fails.

        A replay may use up a batch that the program then misses.
        """
        try:
            return (yield from self.run(purpose, why, steering, until))
        except RunError as error:
            return error.trace

    def carry_out(self, experiment: Experiment, why: str) -> Plan[Trace]:
        """Ask for any run, and enter it in the journal."""
        steering = experiment.steering._replace(ignored=self.ignored)
        experiment = experiment._replace(steering=steering)
        if RESTART in self.options.vary:  # or it would resume from an earlier run's checkpoint
            experiment = experiment._replace(is_fresh=True, describes=True)
        self.journal.begin(experiment, why)
        try:
            trace = yield experiment._replace(capture=experiment.capture or self.options.capture)
        except RunError as error:
            self.journal.conclude(str(error).splitlines()[0])
            self._check_inputs(error.trace, experiment)
            raise
        self.journal.ended(trace)
        self._check_inputs(trace, experiment)
        return trace

    def _check_inputs(self, trace: Trace | None, experiment: Experiment) -> None:
        before = len(self.inputs.changed)
        if trace is not None:
            self.inputs.add(trace, is_launched_alike=not experiment.resumes)
        if self.first and len(self.inputs.changed) > before:
            raise InputChangedError

    def propose(self, remedies: Iterable[Remedy], steering: Steering | None = None) -> None:
        """Add remedies to the proposed fix, and perhaps change how it is to be verified."""
        modes, steering = applied(remedies, self.proposal.modes), steering or self.proposal.steering
        self.proposal = self.proposal._replace(modes=modes, steering=steering)

    def expect_luck(self, is_likely: bool) -> None:
        """Ask more runs of the proposed fix, if luck is likely."""
        if is_likely:
            self.proposal = self.proposal._replace(runs=MANY_RUNS)

    def compare(self, a: Trace, b: Trace, excused: Collection[SiteKey] = ()) -> Comparison:
        """Compare two runs, and enter the result in the journal."""
        comparison = compare(a, b, self.options.ignore, excused, SAME, self.options.ignored_outputs)
        self.journal.compared(comparison)
        return comparison


def soon_after(difference: Difference | None) -> Limits:
    """Return the limit a little after a difference's outcome, unless the run ends by then."""
    if difference is None or difference.output:  # a file may still be open
        return ()
    if difference.mismatch.either.process.role != "main":
        return ()
    process, outcome = difference.mismatch.either
    if process.steps:
        mark = Mark(a_little_after(outcome.steps), 0)
    else:
        mark = Mark(0, a_little_after(outcome.reads))
    last = process.outcomes[-1]
    return () if mark >= (last.steps, last.reads) else ((process.start.name, mark),)


def _some_steps_of(run: Trace) -> Steps:
    """List eight of a run's steps for each doubling of their number."""
    return tuple(
        ((process.start.name, step.optimizer, step.nth_step), step.digest)
        for process in run.processes
        if process.role == "main"
        for step in process.steps
        if step.optimizer is not None and not step.thread
        if step.nth_step % max(1, 1 << step.nth_step.bit_length() >> 4) == 0
    )
