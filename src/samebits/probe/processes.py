"""Names each process alike in every run, carries the probe into children, and records endings.

A name is the path of launches: `main-0.fork1` is the second child that the first Python forked.
"""

from __future__ import annotations

import atexit
import marshal
import os
import sys
from collections import Counter
from itertools import count
from types import CodeType
from typing import Any

from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.probe.settings import BOOT_FOLDER, NAME_VARIABLE, SETTINGS_VARIABLE
from samebits.probe.tasks import SCHEDULED, one_of_several, rank_from_environment
from samebits.trace import digest
from samebits.trace.events import Role, Stopped, Worker, World

_MAX_NAME = 160  # it has to fit in a file name
_WORKER_VARIABLES = "LOCAL_RANK", "TORCHELASTIC_RESTART_COUNT"
LOKY = "joblib.externals.loky", "loky"  # the names of joblib's pool of processes
_POOL_WORKERS = {
    ("multiprocessing.pool", "worker"),
    ("concurrent.futures.process", "_process_worker"),
    *((f"{loky}.process_executor", "_process_worker") for loky in LOKY),
}


def claim_name(control: str) -> str:
    """Return a name for this process that no other in the run has.

    The Pythons that one launch leads to, such as those of a shell script, are numbered in turn.
    """
    # Ranks that are started all at once would get their numbers, and so their seeds, by chance.
    given = os.environ.get(NAME_VARIABLE) or f"main{rank_from_environment() or ''}"
    for number in count():
        name = _shortened(f"{given}-{number}")
        try:
            os.close(os.open(os.path.join(control, name), os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            continue
        except OSError:  # better an odd name than a process that is left out
            return _shortened(f"{given}-{os.getpid()}")
        return name
    raise AssertionError


def _shortened(name: str) -> str:
    return name if len(name) <= _MAX_NAME else f"deep{digest.of_values(name):x}"


def follow_forks(session: Session) -> None:
    """Give each forked child a name, and have the session begin anew in it."""
    forks, child = count(), ""

    def before() -> None:
        nonlocal child
        child = _shortened(f"{session.name}.fork{next(forks)}")

    def in_child() -> None:
        nonlocal forks
        forks = count()
        session.forked(child)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before)
    session.patches.after_fork(in_child)


def follow(session: Session) -> None:
    """Carry the probe into every child process, and record how this one ends."""
    follow_forks(session)
    _Launches(session)
    if session.recorder is not None:
        Endings(session)


def note_restarts(session: Session) -> None:
    """Record this worker's slot and restart count, if an agent such as torchrun started it.

    A check does not, since to it a rank that fails is a crash.
    """
    slot, restart = (os.environ.get(name, "") for name in _WORKER_VARIABLES)
    if session.recorder and not session.checking and slot.isdecimal() and restart.isdecimal():
        session.recorder.event(Worker(int(slot), int(restart)))


def note_task(session: Session) -> None:
    """Record the rank and the number of tasks that a scheduler gave this process.

    Under `record -- srun`, nothing else may tell how many tasks there should be.
    """
    task = one_of_several(SCHEDULED)
    if session.recorder and session.recording.holds_all_tasks and task and "." not in session.name:
        session.recorder.become(Role("main", task[0]))
        session.recorder.event(World(task[1]))


def _keep_file_names(reduction: Any) -> None:
    """Have loky send code as it is. cloudpickle drops its file's name, and so the user's lines."""
    reduction.register(CodeType, lambda code: (marshal.loads, (marshal.dumps(code),)))


class _Launches:
    """Hooks that name each child which is started as a new program, and put the probe in it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._variables = {
            name: value
            for name, value in os.environ.items()
            if name.startswith("SAMEBITS_") or name == "PYTHONHASHSEED"
        }
        self._begin()
        patches = session.patches
        patches.after_fork(self._begin)
        patches.on_import("subprocess", lambda module: self._hook_subprocess(module.Popen))
        patches.on_import(
            "multiprocessing.util", lambda util: patches.wrap(util, "spawnv_passfds", self._spawn)
        )
        for loky in LOKY:
            patches.on_import(
                f"{loky}.backend.fork_exec",
                lambda module: patches.wrap(module, "fork_exec", self._spawn),
            )
            patches.on_import(f"{loky}.backend.reduction", _keep_file_names)

    def _next_name(self, kind: str) -> str:
        # Counting each kind apart keeps an occasional `git` call from renaming the workers.
        self._counts[kind] += 1
        return _shortened(f"{self._session.name}.{kind}{self._counts[kind] - 1}")

    def _begin(self) -> None:
        self._counts: Counter[str] = Counter()
        os.environ[NAME_VARIABLE] = f"{self._session.name}.child"

    def _spawn(self, spawn: Function, /, *args: Any, **kwargs: Any) -> Any:
        before = os.environ.get(NAME_VARIABLE, "main")
        os.environ[NAME_VARIABLE] = self._next_name("spawn")
        try:
            return spawn(*args, **kwargs)
        finally:
            os.environ[NAME_VARIABLE] = before

    def _hook_subprocess(self, popen: type) -> None:
        code = popen._execute_child.__code__  # type: ignore[attr-defined]
        position = code.co_varnames.index("env") - 2

        def execute(original: Function, process: Any, command: Any, *args: Any) -> Any:
            arguments = list(args)
            arguments[position] = self._environment(command, arguments[position])
            return original(process, command, *arguments)

        self._session.patches.wrap(popen, "_execute_child", execute)

    def _environment(self, command: Any, given: Any) -> dict[str, str]:
        """Return the child's environment, with the probe put back if the program left it out."""
        chosen = os.environ if given is None else given
        environment = {os.fsdecode(name): os.fsdecode(value) for name, value in chosen.items()}
        if SETTINGS_VARIABLE not in environment:
            environment = self._variables | environment
        paths = [path for path in environment.get("PYTHONPATH", "").split(os.pathsep) if path]
        others = [path for path in paths if path != BOOT_FOLDER]
        environment["PYTHONPATH"] = os.pathsep.join([BOOT_FOLDER, *others])
        first = command[0] if isinstance(command, (list, tuple)) and command else "sh"
        program = "".join(filter(str.isalpha, os.path.basename(os.fsdecode(first))))
        environment[NAME_VARIABLE] = self._next_name(program[:16])
        if os.path.dirname(environment[SETTINGS_VARIABLE]) != self._session.control:
            del environment[NAME_VARIABLE]  # the run of a check inside ours, which begins anew
        return environment


class Endings:
    """Hooks that finish the trace however the process ends, short of a signal."""

    def __init__(self, session: Session) -> None:
        self._session = session
        patches = session.patches
        atexit.register(self._at_exit)  # registered first, so it runs after the program's own
        patches.on_close(lambda: atexit.unregister(self._at_exit))
        patches.wrap(os, "_exit", self._exit)
        patches.wrap(os, "kill", self._kill)
        for name in "execv", "execve":
            patches.wrap(os, name, self._exec)
        patches.on_import(
            "multiprocessing.process",
            lambda module: patches.wrap(module.BaseProcess, "_bootstrap", self._run_child),
        )
        patches.on_import(
            "multiprocessing.connection",
            lambda module: patches.wrap(module.Connection, "_send_bytes", self._send),
        )

    def _finish(self, error: str | None) -> None:
        if self._session.recorder is not None:
            if error is None and self._session.supervision.limits:
                self._session.recorder.stop_if_due()  # the limit may have fallen inside a save
            self._session.recorder.finish(error)

    def _flush(self) -> None:
        if self._session.recorder is not None:
            self._session.recorder.flush()

    def _at_exit(self) -> None:
        # Python sets this for an uncaught exception; so does pytest, for one that it caught.
        error = getattr(sys, "last_value", None)
        traceback = getattr(sys, "last_traceback", None)
        uncaught = traceback is not None and traceback.tb_frame.f_back is None
        self._finish(repr(error) if uncaught and "pytest" not in sys.modules else None)

    def _exit(self, exit_now: Function, /, status: int) -> None:
        self._finish(f"exit status {status}" if status else None)
        exit_now(status)

    def _kill(self, kill: Function, pid: int, signal: int, /) -> None:
        if signal and pid != os.getpid() and self._session.recorder is not None:
            self._session.recorder.event(Stopped(pid))
        kill(pid, signal)

    def _exec(self, execute: Function, /, *args: Any, **kwargs: Any) -> None:
        # Not an end record: the call fails, and the process goes on, for each miss along PATH.
        if self._session.recorder is not None:
            self._session.recorder.event(Stopped(os.getpid()))
        execute(*args, **kwargs)

    def _run_child(self, bootstrap: Function, process: Any, /, *args: Any, **kwargs: Any) -> Any:
        target = getattr(process, "_target", None)
        entry = getattr(target, "__module__", None), getattr(target, "__name__", None)
        if entry in _POOL_WORKERS and self._session.recorder is not None:
            self._session.recorder.become(Role("pool", 0))
        status = bootstrap(process, *args, **kwargs)
        if status:
            self._finish(f"exit status {status}")
        return status

    def _send(self, send: Function, /, *args: Any) -> Any:
        self._flush()  # the receiver's trace is about to depend on ours
        return send(*args)
