"""A runner that starts nothing: it writes the trace that a described program would leave."""

from dataclasses import dataclass, field
from typing import NamedTuple

from built_traces import FILE, Run

from samebits.causes.hash_order.inside import SALTED, SETS
from samebits.causes.scheduling_order.inside import AS_COMPLETED, THREADS
from samebits.causes.unseeded_rng.numpy_random import PRIVATE
from samebits.diagnose.journal import Journal, Messages
from samebits.diagnose.planner import Options
from samebits.probe.session import Session
from samebits.probe.settings import Settings, a_little_after
from samebits.probe.sites import Where
from samebits.run.experiment import RunError
from samebits.trace.events import End, Repeat
from samebits.workflows.check import check

STEPS = 8


class Kind(NamedTuple):
    cause: str
    source: str  # with a place for the line, where each line has a source of its own
    detail: str = ""
    needs_pin_at_line: bool = False


KINDS = {
    "generator": Kind("unseeded-rng", PRIVATE),
    "set": Kind("hash-order", SETS, SALTED),
    "listing": Kind("fs-order", FILE + ":{}"),
    "empty": Kind("uninitialized-memory", "numpy"),
    "clock": Kind("clock", "time.time", needs_pin_at_line=True),
    "futures": Kind("scheduling-order", AS_COMPLETED),
    "threads": Kind("scheduling-order", THREADS, needs_pin_at_line=True),
    "cache": Kind("persistent-state", "/project/cache{}", "reads /project/cache"),
    "race": Kind("racy-kernel", "aten::scatter{}"),
    "outside": Kind("unknown", ""),  # which nothing sights or holds
}


class Use(NamedTuple):
    """A line that uses a source of chance from some step on. Only a fault's value is trained on."""

    kind: str
    line: int
    step: int = 0
    is_fault: bool = True
    enters_at: int | None = None  # the line that makes a tensor of its value, if not the next

    @property
    def cause(self):
        return KINDS[self.kind].cause


@dataclass
class Scripted:
    folder: object
    uses: list
    luck: dict = field(default_factory=dict)  # (run, line): the run whose value comes up again
    breaks_with: str | None = None  # a cause that crashes the program when it is held
    steps: int = STEPS
    seconds_a_step: float = 0.0
    seconds: float = 0.0  # that all runs have taken
    interrupted_in: int | None = None  # that run
    experiments: list = field(default_factory=list)
    _values: dict = field(default_factory=dict)

    def check(self, **options):
        self.log, self.news = [], []
        options = Options(("python", "train.py"), **options)
        messages = Messages(self.news.append, begun=self.log.append, verbose=self.log.append)
        return check(self, options, Journal(messages, lambda: self.seconds)).report

    def run(self, experiment):
        self.experiments.append(experiment)
        if len(self.experiments) == self.interrupted_in:
            raise KeyboardInterrupt
        settings = Settings(modes=experiment.modes, steering=experiment.steering)
        session = Session(settings, "main-0", began_with_process=False)
        if session.experiments_on(self.breaks_with):
            raise RunError("the program exited with status 1\nthe end of its output")
        run = Run(self.folder)
        process = run.process(level=experiment.level)
        steps = min([self.steps, *(mark.steps for _, mark in experiment.limits)])
        expected = {nth: digest for (_, _, nth), digest in experiment.expected}
        weights, step, self._parted_at = process.data(1, "weights"), 0, None
        while step < steps:
            for use in (use for use in self.uses if use.step <= step):
                value = self._use(use, process, session, step)
                weights = process.op("add", 90, weights, value) if use.is_fault else weights
            weights = process.op("mul", 91, weights)
            process.step(92, weights)
            is_expected, step = expected.get(step, weights.digest) == weights.digest, step + 1
            if not is_expected:
                self._parted_at = self._parted_at or step
                steps = min(steps, a_little_after(self._parted_at))
        self.seconds += steps * self.seconds_a_step
        process.end = End(None, steps < self.steps)
        return run.finish(None if steps < self.steps else 0)

    def _use(self, use, process, session, step):
        cause, source, detail, needs_pin_at_line = KINDS[use.kind]
        source, number = source.format(use.line), len(self.experiments)
        holds = session.holds_here if needs_pin_at_line else session.holds
        earlier = self._values.get((self.luck.get((number, use.line)), use.line), number)
        is_held = use.kind != "outside" and holds(cause, source, Where(FILE, use.line))
        value = "held" if is_held else earlier
        if use.kind == "set" and session.has_pin(cause):  # which, unlike a hold, does not sort it
            value = "pinned"
        self._values[number, use.line] = value
        is_sighted = use.kind not in ("race", "set") or session.experiments_on(cause)
        if step == use.step and use.kind != "outside" and is_sighted:
            process.sight(cause, source, use.line, value, detail)
        if use.kind != "race":
            return process.data(use.enters_at or use.line + 1, (use.line, step, value))
        is_after_parting = session.steering.repeats_once_parted and step == max(
            self._parted_at or 999, use.step
        )
        if is_after_parting or (step == use.step and session.steering.repeat):
            process.event(Repeat(process.site(source, "op", use.line), 20, 6, 1, 4, 1e-7, 1))
        given = process.data(2, (use.line, step))
        return process.op(source.removeprefix("aten::"), use.line, given, race=value)
