"""Watches one run of a check, and ends it at the right point."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from samebits.outputs.collect import collect
from samebits.probe import signals
from samebits.probe.settings import Settings
from samebits.run import launch, logs
from samebits.run.experiment import Kill
from samebits.run.processes import ProcessTree, is_running
from samebits.run.watchdog import killed_if_we_die
from samebits.trace import frames
from samebits.workspace.runs import ProtectedRun
from samebits.workspace.settling import wait_for_writers

_POLL = 0.03
_LOOK_AROUND = 0.2  # between scans of the process table
_IDLE = 5.0  # a trace that has not grown for so long means waiting, not tensor work
_STALL = 300.0  # without tensor work, once it has begun, after which a timed run is given up
_START_UP = 6  # times as long that it gets before it begins
_UNTIL_TRAINING = 5  # times its allowance that a run gets to reach its first step
_SIGN_OF_LIFE = 0.01  # of `ProcessTree.effort` a second; a process that only polls does less
_AFTER_A_DEATH = 15.0  # for a launcher to notice that a rank has died, and to say why
_OF_TRACING = 240.0  # a few times what digesting values may take
_STRAGGLERS = 2.0  # how long others get once the root has ended, or one has halted and all is quiet


@dataclass(frozen=True)
class Allowance:
    """How much time a run gets."""

    work: float | None = None  # seconds of tensor work, after which the run is asked to stop
    wall: float | None = None  # seconds after which it is given up

    def slowed(self) -> Allowance:
        """Return the allowance for a run in which the user's lines are traced."""
        return Allowance(self.work, self.wall and self.wall + _OF_TRACING)


@dataclass(frozen=True)
class Ending:
    """How long a run took, and why it was given up, if it was."""

    seconds: float
    given_up: str | None  # why


def supervise(
    command: list[str],
    settings: Settings,
    environment: dict[str, str],
    protection: ProtectedRun,
    log: Path,
    allowance: Allowance,
    on_tick: Callable[[float], None],
    kill: Kill | None = None,
) -> Ending:
    """Run the command until it ends, halts or is given up. Then kill it and seal its trace.

    `on_tick` is called every few hundredths of a second with the time that the run has taken.
    """
    began = time.time()
    with killed_if_we_die(settings.control, protection.end_marker), logs.pipe_to(log) as output:
        program = launch.start(
            command,
            settings,
            environment | protection.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # or Ctrl-C would set off the program's own handlers
        )
        tree = ProcessTree(settings.control, program.pid)
        watch = _Watch(settings, tree, allowance, protection)
        try:
            while (status := program.poll()) is None and not watch.is_over():
                on_tick(watch.seconds)
                time.sleep(_POLL)
            if status is None and kill and kill.waits_for_writers:
                wait_for_writers(protection.guard.written)
            deadline = time.monotonic() + _STRAGGLERS
            while status == 0 and tree.refresh() and time.monotonic() < deadline:
                time.sleep(_POLL)
        finally:
            tree.kill()
            program.wait()
    problems = [
        f"a process that used a framework (pid {pid}) ran without the probe "
        f"({launch.why_not_loaded(settings)})"
        for pid in tree.framework_users() - watch.traced()
    ]
    written = () if kill else protection.files().written  # which would end the protection
    check_folder = os.path.dirname(settings.control)
    problems += collect(settings, began, status is None, written, check_folder)
    launch.seal(command, settings, status, problems, inputs=protection.guard.inputs)
    too_early = watch.why_too_early() if status is None else None
    return Ending(watch.seconds, protection.failure or watch.given_up or too_early)


class _Watch:
    """Decides when a run is over, from its signals, its processes and the growth of its trace."""

    def __init__(
        self, settings: Settings, tree: ProcessTree, allowance: Allowance, protection: ProtectedRun
    ) -> None:
        self.given_up: str | None = None
        self._protection = protection
        self._settings, self._tree, self._allowance = settings, tree, allowance
        self._began = self._now = time.monotonic() - protection.seconds_copying
        self._looked = self._grew = -_IDLE
        self._size = 0
        self._work = 0.0
        self._work_before_steps = 0.0
        self._effort, self._last_active = 0.0, self._began
        self._asked: float | None = None
        self._halted: float | None = None
        self._death: tuple[str, float] | None = None  # of which rank, and when

    @property
    def seconds(self) -> float:
        return self._now - self._began

    def traced(self) -> set[int]:
        return {int(pid) for pid in self._signals(signals.TRACED)}

    def why_too_early(self) -> str | None:
        """Say that the time ran out before a training that was to come, or return None."""
        if (
            not self._asked
            or self._signals(signals.STEPPED)
            or not self._signals(signals.OPTIMIZER)
        ):
            return None
        return (
            f"the program made an optimizer, but took no step in {self._work:.0f} s of tensor "
            "work: allow it more --seconds, or check it with --steps or --full"
        )

    def is_over(self) -> bool:
        self._count_work()
        if self._now > self._looked + _LOOK_AROUND:
            self._looked = self._now
            self._tree.refresh()
            self._look_for_dead_ranks()
            self._look_for_life()
            self._tree.watch_for_frameworks(self.traced())
        if self._signals(signals.FAILED) or self._protection.failure:
            return True
        return self._has_halted() or self._has_worked_enough() or self._is_hopeless()

    def _has_halted(self) -> bool:
        if not (halted := self._signals(signals.HALTED)):
            return False
        self._halted = self._halted or self._now
        limited = {name for name, _ in self._settings.supervision.limits}
        if (limited or self._signals(signals.WORKING)) <= halted:
            return True
        # The others may be waiting for the one that halted. Without a limit they may never stop.
        is_quiet = self._now > max(self._grew, self._halted) + _STRAGGLERS
        return is_quiet or (not limited and self._now > self._halted + 5 * _STRAGGLERS)

    def _has_worked_enough(self) -> bool:
        if (work := self._allowance.work) is None:
            return False
        if self._asked is None:
            if self._work < self._work_due(work):
                return False
            self._asked = self._now
            signals.send(self._settings.control, signals.STOP)
        # A program may go a long way between outcomes, and further before its first.
        patience = max(10.0 if self._signals(signals.WORKING) else 30.0, work / 2)
        return self._now > self._asked + patience

    def _work_due(self, allowed: float) -> float:
        """Return how long the run is to work: longer than allowed, if its steps come late."""
        if self._signals(signals.STEPPED):
            return max(allowed, self._work_before_steps + allowed / 2)
        self._work_before_steps = self._work
        return _UNTIL_TRAINING * allowed

    def _is_hopeless(self) -> bool:
        work, wall = self._allowance.work, self._allowance.wall
        stall = _STALL if self._grew > 0 else _START_UP * _STALL
        if wall is not None and self.seconds > wall:
            self.given_up = f"the program did not get as far as its first run in {wall:.0f} s"
        elif self._now > max(self._last_active, self._grew) + _STALL:
            self.given_up = f"the program seems to hang: it did next to nothing for {_STALL:.0f} s"
        elif work is not None and self._now > max(self._grew, self._began) + stall:
            self.given_up = (
                f"the program did no tensor work for {stall:.0f} s: if it has not hung, check it "
                "with --steps or --full"
            )
        elif self._death and self._now > self._death[1] + _AFTER_A_DEATH:
            self.given_up = f"rank {self._death[0]} died, and the others went on waiting for it"
        return self.given_up is not None

    def _look_for_life(self) -> None:
        if (effort := self._tree.effort()) > self._effort + _SIGN_OF_LIFE * _STALL:
            self._effort, self._last_active = effort, self._now

    def _look_for_dead_ranks(self) -> None:
        gone = {pid for pid in self._signals(signals.RANK) if not is_running(int(pid))}
        if self._death is None and (dead := gone - self._signals(signals.FINISHED)):
            self._death = launch.signals_from(self._settings, signals.RANK)[min(dead)], self._now

    def _count_work(self) -> None:
        before, self._now = self._now, time.monotonic() - self._protection.seconds_copying
        assert self._settings.recording.folder is not None
        with os.scandir(self._settings.recording.folder) as entries:
            size = sum(e.stat().st_size for e in entries if e.name.endswith(frames.PROCESS_SUFFIX))
        if size > self._size and self._signals(signals.COMPUTING):
            self._grew = self._now
        self._size = size
        if self._now < self._grew + _IDLE:
            self._work += self._now - before

    def _signals(self, suffix: str) -> set[str]:
        names = os.listdir(self._settings.control)
        return {name.removesuffix(suffix) for name in names if name.endswith(suffix)}
