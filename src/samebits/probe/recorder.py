"""Turns what an adapter sees into the trace of one process."""

from __future__ import annotations

import os
import sys
from _thread import RLock, get_ident
from collections.abc import Callable, Iterable, Sequence
from threading import local
from time import monotonic, time_ns
from typing import SupportsIndex

from samebits.errors import SamebitsError
from samebits.probe.environment import Environment, users_files
from samebits.probe.settings import Mark, Recording
from samebits.probe.signals import (
    COMPUTING,
    FAILED,
    FINISHED,
    OPTIMIZER,
    RANK,
    STEPPED,
    WORKING,
    send,
)
from samebits.probe.sites import Where, runs_users_script
from samebits.probe.sizes import Sizes
from samebits.probe.stopping import Stopper
from samebits.probe.tasks import rank_from_environment
from samebits.trace import digest, events, frames, sources
from samebits.trace.redaction import of_error
from samebits.trace.writer import Key, Writer

_FLUSH_SECONDS = 0.5  # the launcher tells work from waiting by the growth of the file
_FIRST_OUTCOMES, _CLOSELY = 64, 0.1  # that never wait, and the seconds for which others can
_MAX_FORMS = 4096  # shapes can be endless; a forgotten one is simply written again

Author = tuple[int, str | None]  # a thread's number, and its task in a pool


class Recorder:
    """The writer of this process's trace. It is thread-safe; a forked child gets a new one."""

    def __init__(
        self,
        control: str,
        name: str,
        recording: Recording,
        stopper: Stopper,
        environment: Environment | None,
        backlogs: Sequence[Callable[[], object]],
    ) -> None:
        """Start the trace file.

        Only a trace that is kept has an `environment`, and says what its source files were.
        """
        assert recording.folder is not None
        self.active = True
        self.is_cut = False  # the recording ends before the process does
        self.mark = Mark(0, 0)
        self.role = events.Role("main", 0)
        self.closing_events: list[
            Callable[[], Iterable[events.Event]]
        ] = []  # asked as the recording ends
        self.on_flush: list[Callable[[], object]] = []
        self._control, self._level = control, recording.level
        self._name = name
        self._announced: set[str] = set()
        self._stopper = stopper
        self._environment = environment
        self._backlogs = backlogs
        self._outcomes = 0
        self._has_joined = False
        self._files: set[str | None] = {None}
        self._lock = RLock()
        self._main_thread = get_ident()
        self._thread = local()
        self._side_threads = 0
        self._sites: dict[tuple[object, ...], int] = {}
        self._forms: dict[tuple[object, ...], int] = {}
        self._form_count = 0
        self._written_once: set[events.Event] = set()
        self._flush_at = 0.0
        self.sizes = recording.sizing and Sizes(recording.sizing, self.with_next)
        self._writer = Writer(os.path.join(recording.folder, name + frames.PROCESS_SUFFIX))
        is_script = runs_users_script() and ".fork" not in name[name.rfind(".") :]
        python = sys.version.split()[0]
        digests = digest.NAME + "+portable" * recording.is_portable
        self.event(
            events.Start(name, os.getpid(), _birth(), recording.level, digests, python, is_script)
        )
        if is_script and "RANK" in os.environ and name.count(".") == 0:  # started by a shell
            self._announce_rank(rank_from_environment())

    @property
    def rows(self) -> int:
        """The number of rows so far, which is also the index of the next."""
        return self._writer.rows

    @property
    def has_parted(self) -> bool:
        """Whether the parameters have differed from those that were expected."""
        return self._stopper.parted is not None

    def on_main_thread(self) -> bool:
        """Tell whether the caller is on the thread that began the recording."""
        return get_ident() == self._main_thread

    def name_task(self, name: str | None) -> None:
        """Note which of a thread pool's tasks the current thread is running."""
        self._thread.task = name

    def author(self) -> Author:
        """Return the current thread's number, and its task in a pool."""
        with self._lock:
            return self._thread_number(), getattr(self._thread, "task", None)

    def is_thread_computing(self) -> bool:
        """Tell whether the current thread is a side thread that has done tensor work."""
        return hasattr(self._thread, "is_computing")

    def site(
        self,
        op: str,
        kind: events.RowKind,
        where: Where,
        module: str | None = None,
        phase: events.Phase = "setup",
    ) -> int:
        """Return the index of an operation at a place, and write its `Site` if it is new."""
        main_thread = get_ident() == self._main_thread
        if not main_thread and kind != "arrival":
            self._thread.is_computing = True
        key = op, kind, where, module, phase, main_thread
        if (index := self._sites.get(key)) is None:
            with self._lock:
                if (index := self._sites.get(key)) is None:
                    self._writer.event(events.Site(op, kind, *where, module, phase, main_thread))
                    index = self._sites[key] = len(self._sites)
                    self._describe_source(where.file)
        return index

    def form(self, dtype: object, shape: tuple[int, ...] = (), device: object = "") -> int:
        """Return the index of a dtype, shape and device, and write its `Form` if it is new."""
        key = dtype, shape, device
        if (index := self._forms.get(key)) is None:
            with self._lock:
                if len(self._forms) >= _MAX_FORMS:
                    self._forms.clear()
                self._writer.event(events.Form(str(dtype), list(shape), str(device)))
                index = self._forms[key] = self._form_count
                self._form_count += 1
        return index

    def row(
        self,
        site: int,
        form: int,
        key: Key,
        value: SupportsIndex,
        inputs: Sequence[int],
        later: bool = False,
    ) -> int:
        """Record a value's digest and the rows that it came from. Return its own row.

        `later` marks a further output of the call in the row before. Once the recording has ended,
        nothing is written and the result is 0.
        """
        with self._lock:
            if not self.active:
                return 0
            try:
                index = self._writer.row(site, form, key, value, inputs, later)
            except Exception as error:  # from a flush, whose rows are lost
                self.fail(error)
                return 0
        if monotonic() > self._flush_at:
            self.flush()
        return index

    def flush_if_due(self) -> None:
        """Write what is buffered, unless that was done a moment ago."""
        if monotonic() > self._flush_at:
            self.flush()

    def outcome(
        self,
        site: int,
        value: int,
        inputs: Sequence[tuple[int, int]],
        *,
        learned: bool = True,
        optimizer: str | None = None,
        nth_step: int = 0,
        seen_at_both_levels: bool = True,
        author: Author | None = None,
        end: int | None = None,
        may_wait: bool = False,
    ) -> None:
        """Record an outcome with the (row, digest) pairs behind it.

        One that was put off names its author, since any thread may come to write it. A step that
        was noticed late gives the number of rows at its `end`. One that `may_wait` is written with
        those that follow it closely.
        """
        self._catch_up()
        with self._lock:
            if self._level == "ops":
                behind = digest.of_values([known for _, known in inputs])
                self.row(site, self.form(""), 0, behind, [row for row, _ in inputs])
            steps, reads = self.mark
            if seen_at_both_levels:
                self.mark = Mark(steps, reads + 1) if optimizer is None else Mark(steps + 1, 0)
            self._announce(WORKING)
            if optimizer is not None:
                self._announce(STEPPED)
                self._stopper.note_step(self.mark, optimizer, nth_step, value)
            self._find_rank()
            self._outcomes += 1
            # Programs change their settings early, and looking takes a millisecond.
            if not self._outcomes & (self._outcomes - 1) or self.mark == (1, 0):
                self._describe_environment()
            owner = *(author or self.author()), optimizer
            lag = 0 if end is None else self.rows - end
            self.with_next(
                events.Outcome(site, value, self.rows, *owner, nth_step, learned, *self.mark, lag)
            )
            # A program ends its own children without warning, and their outcomes must be there.
            may_wait &= self._outcomes > _FIRST_OUTCOMES and "." not in self._name
            if not may_wait or monotonic() > self._flush_at - _FLUSH_SECONDS + _CLOSELY:
                self.flush()

    def expect_steps(self) -> None:
        """Tell the launcher that the program has made an optimizer."""
        self._announce(OPTIMIZER)

    def stop_if_due(self) -> None:
        """End the recording, and in a check halt the process, if it has gone far enough.

        Call this after an outcome, where halting leaves no file of the program's half written.
        """
        if self.active and self._stopper.is_due(self.mark):
            self._stopper.stop(lambda: self.finish(cut=True))

    def stop_after_read(self) -> None:
        """Do as `stop_if_due` does, unless it matters that the read may be part of a checkpoint."""
        if self._stopper.halts_at_reads:
            self.stop_if_due()

    def event(self, event: events.Event) -> None:
        """Write an event at once, since the process may be killed without warning."""
        with self._lock:
            if self.active:
                self._writer.event(event)
                self.flush()

    def with_next(self, event: events.Event) -> None:
        """Write an event along with whatever comes next, which saves opening the file."""
        with self._lock:
            if self.active:
                self._writer.event(event)

    def once(self, event: events.Note | events.Failure | events.Simulated) -> None:
        """Write an event unless an equal one has been written."""
        if event not in self._written_once:
            self._written_once.add(event)
            self.event(event)

    def become(self, role: events.Role) -> None:
        """Record the process's role and rank, if they have changed."""
        if role != self.role:
            self.role = role
            self.event(role)

    def join(self, rank: int, ranks: int) -> None:
        """Record the rank and the number of ranks, as the framework gives them.

        From then on the environment's variables no longer decide the rank.
        """
        self._has_joined = True
        self.become(events.Role(self.role.role, rank))
        self.event(events.World(ranks))
        self._announce_rank(rank)

    def _announce_rank(self, rank: int) -> None:
        """Tell the launcher to watch this rank: if it died, the others would wait in vain."""
        send(self._control, f"{os.getpid()}{RANK}", str(rank))

    def flush(self) -> None:
        """Write what is buffered, and exit if the check that started this run is gone."""
        with self._lock:
            if not self.active:
                return
            try:
                self._writer.flush()
                for callback in self.on_flush[:]:
                    callback()
            except Exception as error:  # of the disk, or of a device that still had digests
                self.fail(error)
            self._flush_at = monotonic() + _FLUSH_SECONDS
            if self.rows or WORKING in self._announced:
                self._announce(COMPUTING)
        self._stopper.exit_if_orphaned()

    def fail(self, error: BaseException) -> None:
        """Give up recording and let the program go on."""
        if self.active:
            self.active = False
            send(self._control, f"{os.getpid()}{FAILED}", failure_of("recording", error))

    def finish(self, error: str | None = None, cut: bool = False) -> None:
        """Write the closing events and the `End`, and stop recording.

        `error` is what the process failed with. `cut` means that the recording ends before the
        process does.
        """
        self.is_cut = cut
        if not cut:
            self._catch_up()
        with self._lock:
            try:
                for ask in self.closing_events if self.active else ():
                    for event in ask():
                        self._writer.event(event)
                if self.sizes:
                    self.sizes.flush()
                if self._outcomes:
                    self._describe_environment()
            except Exception as failure:
                self.fail(failure)
            self.flush()
            self.event(events.End(error and of_error(error), cut))
            self.active = False
            if error is None:
                send(self._control, f"{os.getpid()}{FINISHED}")

    def _catch_up(self) -> None:
        """Write what the adapters have put off, so that outcomes stay in the program's order."""
        for write_out in self._backlogs:
            write_out()

    def _describe_environment(self) -> None:
        if self._environment:
            for fact in self._environment.new_facts():
                self.with_next(fact)
            for file in users_files():
                self._describe_source(file)

    def _describe_source(self, file: str | None) -> None:
        if self._environment and file not in self._files:
            self._files.add(file)
            if file and (text := sources.read(file)) is not None:
                self.with_next(events.Source(file, sources.marks_of(text)))

    def _announce(self, suffix: str) -> None:
        if suffix not in self._announced:
            self._announced.add(suffix)
            send(self._control, self._name + suffix)

    def _thread_number(self) -> int:
        if self.on_main_thread():
            return 0
        if not hasattr(self._thread, "number"):
            self._side_threads += 1
            self._thread.number = self._side_threads
        number: int = self._thread.number
        return number

    def _find_rank(self) -> None:
        # Trainers set these variables late, but before the first step.
        if self.mark.steps <= 1 and not self._has_joined:
            self.become(events.Role(self.role.role, rank_from_environment() or self.role.rank))


def failure_of(what: str, error: BaseException) -> str:
    """Put an error of ours into words for the user. `what` names the part that failed."""
    return str(error) if isinstance(error, SamebitsError) else f"{what} failed: {error!r}"


def _birth() -> int:
    # The kernel's time of the fork follows the order of launching; the time now would not.
    try:
        with open("/proc/self/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[19])
    except OSError:
        return time_ns()
