"""What the planner asks for, and what it can get back."""

from __future__ import annotations

import shlex
from typing import NamedTuple, Protocol

from samebits.errors import SamebitsError
from samebits.probe.settings import Capture, Limits, Modes, Sizing, Steering, Steps
from samebits.trace.events import Level
from samebits.trace.reader import Trace


class CommandLine(NamedTuple):
    """The words of a command, and the variables that are set in front of it."""

    words: tuple[str, ...]
    variables: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        assignments = (f"{name}={shlex.quote(value)}" for name, value in self.variables)
        return " ".join([*assignments, shlex.join(self.words)])


class Kill(NamedTuple):
    """The end of a run whose files stay as it left them, for a run that resumes."""

    waits_for_writers: bool = False  # threads or processes that save in the background


class Experiment(NamedTuple):
    """One run of the program."""

    purpose: str
    modes: Modes = Modes()
    steering: Steering = Steering()
    level: Level = "ops"
    capture: Capture | None = None
    limits: Limits = ()  # without any, it goes as far as the first run did
    kill: Kill | None = None  # at its limits
    resumes: bool = False  # on the files of the run before, which was killed
    statement: str | None = None  # to run as the first line of a checked function
    command: CommandLine | None = None  # in place of the program's own
    is_fresh: bool = False  # it finds nothing that earlier runs created
    describes: bool = False  # its trace holds all that one of `record` does
    sizing: Sizing | None = None
    steps: int | None = None  # after which every process halts, in place of the limits
    waits_a_second: bool = False  # so that the time of day is another than in the last run
    is_portable: bool = False  # as `Recording` has it
    may_be_slower: bool = False  # than the first run, by far
    expected: Steps = ()  # as `Supervision` has them


class RunError(SamebitsError):
    """A run that crashed, hung or went unrecorded. The message ends with its last output."""

    def __init__(self, message: str, trace: Trace | None = None) -> None:
        super().__init__(message)
        self.trace = trace  # of the run, as far as it got


class Runner(Protocol):
    """Whatever can run the program, be that a command or a function."""

    def run(self, experiment: Experiment) -> Trace:
        """Carry out the experiment, or raise RunError."""
