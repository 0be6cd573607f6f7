"""Notes what the program prints and which files it writes, for the launcher to digest afterwards.

The notes hold the user's text, so they go to the control folder, which ends with the run.
"""

import builtins
import io
import json
import linecache
import os
import stat
import sys
import weakref
from _thread import get_ident
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic, time
from types import FrameType
from typing import Any, NamedTuple

from samebits.probe import sites
from samebits.probe.environment import users_files
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.trace import events, sources

SUFFIX = ".outputs"  # of a process's notes, after its name

_FLUSH_SECONDS = 0.5
_MOST_FRAMES = 12
_LONGEST_LINE = 1 << 20
_MOST_BYTES = 64 << 20
_MOST_SOURCE = 1 << 20  # beside the files that print or write, since reading it takes seconds
_TOO_MUCH = "warning: a process printed more than 64 MB, and the rest of its text was not compared"
# Functions that write a file from compiled code, with the position and keyword of its path.
_WRITERS = {
    "torch.serialization": [("_open_zipfile_writer_file.__init__", 1, "name")],
    "safetensors": [("serialize_file", 1, "filename")],
    "pyarrow.parquet.core": [("ParquetWriter.__init__", 1, "where")],
    "pyarrow.feather": [("write_feather", 1, "dest")],
    "polars": [(f"DataFrame.write_{kind}", 1, "file") for kind in ("csv", "parquet", "ipc")],
    "xgboost.core": [("Booster.save_model", 1, "fname")],
    "cv2": [("imwrite", 0, "filename")],
}

# Innermost first: a file and line of the user's, or 0 after the name of another package and those
# of its outermost functions.
Stack = list[tuple[str, int]]


class Printed(NamedTuple):
    """What one statement put on one line, or the message of a log record."""

    to: str  # `events.PRINTED`, or the path of a logging handler's file
    text: str
    stack: Stack
    steps: int
    is_on_main_thread: bool
    formatted: str = ""  # the whole line that a logging handler made of it


class Opened(NamedTuple):
    """A file that the program is about to write."""

    path: str
    stack: Stack
    steps: int
    reads: int
    kept: int  # bytes that were there before, and to which it appends
    is_on_main_thread: bool = True


class Renamed(NamedTuple):
    """A file or a folder that the program moved."""

    source: str
    target: str


class Ended(NamedTuple):
    """The end of the notes of a process that was not killed first."""

    open_files: list[str]
    left_at: float | None  # the time from which it went on unrecorded


class Redirected(NamedTuple):
    """A file to which the process's standard streams lead."""

    path: str


class Code(NamedTuple):
    """A source file of the user's, as it was while the program ran."""

    file: str
    text: str


class Variable(NamedTuple):
    """The arrays, columns and numbers in a variable, at the end of the script or of a function."""

    file: str | None  # None for a notebook's
    function: int  # its first line, or 0 for a global
    name: str
    steps: int
    parts: Sequence[tuple[Sequence[str], int, int, bool]]  # see `values.Held`


Entry = Printed | Opened | Renamed | Ended | Redirected | Code | Variable


class Outputs:
    """The hooks on the standard streams, on `logging` and on the ways to write a file."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.on_output: list[Callable[[], object]] = []
        self.before_open: list[Callable[[object, str], object]] = []  # told the path, and who asks
        self._begin()
        patches = session.patches
        patches.after_fork(self._begin)
        for stream in (s for s in (sys.stdout, sys.stderr) if isinstance(s, io.TextIOWrapper)):
            self._listen_to(stream)
            with suppress(io.UnsupportedOperation):  # a test runner's has no descriptor
                if os.path.isfile(path := os.path.realpath(f"/dev/fd/{stream.fileno()}")):
                    self._note(Redirected(path))
        patches.wrap(builtins, "open", self._open)
        patches.set(io, "open", builtins.open)
        for name in "rename", "replace":
            patches.wrap(os, name, self._rename)
        patches.wrap(os, "open", self._open_descriptor)
        os.supports_dir_fd.update([os.rename, os.open] if os.supports_dir_fd else [])
        patches.on_import("logging", lambda m: patches.wrap(m.StreamHandler, "emit", self._log))
        patches.on_import("logging", lambda m: patches.wrap(m.Handler, "format", self._format))
        patches.on_import(
            "ipykernel.iostream", lambda m: patches.wrap(m.OutStream, "write", self._write_in_cell)
        )
        patches.on_import("h5py", lambda m: patches.wrap(m.File, "__init__", self._open_hdf5))
        patches.on_import("sqlite3.dbapi2", lambda m: patches.wrap(m, "connect", self._connect))
        for module, functions in _WRITERS.items():
            patches.on_import(module, partial(self._hook_writers, functions))

    def note_variable(self, variable: Variable) -> None:
        """Note a variable, with the source that tells whether it is a result."""
        self._note(variable)
        if variable.file:
            self._describe(variable.file)
        self._describe_all()

    def _begin(self) -> None:
        self._notes: list[Entry] = []
        self._bytes, self._flush_at = 0, 0.0
        self._described: dict[str, None] = {}
        self._has_described_all = False
        self._lines: dict[object, tuple[str, object, Stack]] = {}  # unfinished, by their stream
        self._logging: dict[int, str] = {}  # by thread, what the handler at work has formatted
        self._files: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        if recorder := self._session.recorder:
            recorder.on_flush.append(self._flush)
            recorder.closing_events.append(self._close)

    def _listen_to(self, stream: Any) -> None:
        """Hook the buffer of a standard stream, which programs often wrap anew."""
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(write_through=True)
        write = partial(self._write_bytes, getattr(stream, "encoding", "utf-8"))
        self._session.patches.wrap(getattr(stream, "buffer", stream), "write", write)

    def _write_bytes(self, encoding: str, write: Function, data: Any, /) -> Any:
        written = write(data)
        self._add_text(write, bytes(data)[:written].decode(encoding, "replace"))
        return written

    def _write_in_cell(self, write: Function, stream: Any, text: str, /) -> Any:
        written = write(stream, text)
        self._add_text(stream.name, text)
        return written

    def _add_text(self, stream: object, text: str) -> None:
        if (thread := get_ident()) in self._logging or not text:
            return
        caller = sites.caller()
        place = caller.f_code, caller.f_lineno
        before, began_at, stack = self._lines.pop((thread, stream), ("", None, []))
        if began_at != place:
            if not text.startswith("\r"):
                self._print(events.PRINTED, before, stack)
            before, stack = "", self._stack()
        *lines, rest = (before + text).replace("\r\n", "\n").split("\n")
        if len(rest) > _LONGEST_LINE:
            lines, rest = [*lines, rest], ""
        for line in lines:
            self._print(events.PRINTED, line, stack)
        if rest:  # of a line that is drawn over and over, only the last form is kept
            self._lines[thread, stream] = rest[max(rest[:-1].rfind("\r"), 0) :], place, stack

    def _log(self, emit: Function, handler: Any, record: Any, /) -> None:
        self._logging[thread := get_ident()] = ""
        try:
            emit(handler, record)
        finally:
            formatted = self._logging.pop(thread, "")
        stream = handler.stream
        if formatted and not isinstance(stream, io.StringIO):
            to = self._files.get(stream) if isinstance(stream, io.TextIOWrapper) else None
            message = str(getattr(record, "message", formatted))
            self._print(to or events.PRINTED, message, self._stack(), formatted)

    def _format(self, format_record: Function, handler: Any, record: Any, /) -> Any:
        formatted = format_record(handler, record)
        if get_ident() in self._logging:
            self._logging[get_ident()] = str(formatted)
        return formatted

    def _print(self, to: str, text: str, stack: Stack, formatted: str = "") -> None:
        if (recorder := self._session.recorder) is None or not text.strip():
            return
        self._bytes += len(text)
        if self._bytes > _MOST_BYTES:
            recorder.once(events.Note(_TOO_MUCH))
            return
        when = recorder.mark.steps, recorder.on_main_thread()
        self._note(Printed(to, text, stack, *when, formatted))

    def _open(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        owner = sites.owner_of(sites.direct_caller())
        for callback in self.before_open if owner is not sites.OURS else ():
            callback(args[0] if args else kwargs.get("file"), owner)
        file = original(*args, **kwargs)
        mode = args[1] if len(args) > 1 else kwargs.get("mode", "r")
        is_written = mode.strip("rbt") and owner is not sites.OURS
        if is_written and file.name in (1, 2):
            self._listen_to(file)
        elif is_written and (path := self._opened(file.name, appends="a" in mode)):
            self._files[file] = path
        return file

    def _open_descriptor(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        descriptor = original(*args, **kwargs)
        path, flags = _bound(args, kwargs, "path", "flags")
        is_written = flags & (os.O_WRONLY | os.O_RDWR) and kwargs.get("dir_fd") is None
        if is_written and sites.owner_of(sites.direct_caller()) is not sites.OURS:
            self._opened(path, appends=bool(flags & os.O_APPEND))
        return descriptor

    def _open_hdf5(self, create: Function, file: Any, /, *args: Any, **kwargs: Any) -> None:
        create(file, *args, **kwargs)
        if file.mode != "r":
            self._opened(file.filename)

    def _connect(self, connect: Function, /, *args: Any, **kwargs: Any) -> Any:
        connection = connect(*args, **kwargs)
        self._opened(args[0] if args else kwargs.get("database"), appends=True)
        return connection

    def _hook_writers(self, functions: list[tuple[str, int, str]], module: Any) -> None:
        def write(at: int, keyword: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            self._opened(args[at] if len(args) > at else kwargs.get(keyword))
            return result

        for name, position, keyword in functions:
            owner, _, function = name.rpartition(".")
            if holder := getattr(module, owner, None) if owner else module:
                hook = partial(write, position, keyword)
                self._session.patches.wrap_if_present(holder, function, hook)

    def _opened(self, name: object, appends: bool = False) -> str | None:
        recorder = self._session.recorder
        if recorder is None or not isinstance(name, (str, bytes, os.PathLike)):
            return None
        with suppress(OSError, ValueError):  # another thread may have removed it already
            if stat.S_ISREG((status := os.stat(name)).st_mode):
                path, kept = os.path.realpath(os.fsdecode(name)), status.st_size if appends else 0
                is_on_main_thread = recorder.on_main_thread()
                self._note(Opened(path, self._stack(), *recorder.mark, kept, is_on_main_thread))
                return path
        return None

    def _rename(self, rename: Function, /, *args: Any, **kwargs: Any) -> None:
        rename(*args, **kwargs)
        with suppress(OSError):
            paths = _bound(args, kwargs, "src", "dst")
            self._note(Renamed(*(os.path.realpath(os.fsdecode(path)) for path in paths)))

    def _stack(self) -> Stack:
        for callback in self.on_output:
            callback()
        stack: Stack = []
        frame: FrameType | None = sys._getframe(2)
        while frame is not None and len(stack) < _MOST_FRAMES:
            owner, path = sites.owners[frame.f_code.co_filename]
            if owner is sites.USER:
                stack.append((path, frame.f_lineno or 1))
                self._describe(path)
            elif owner is not sites.OURS:
                package = str(frame.f_globals.get("__name__")).partition(".")[0]
                is_same = stack and stack[-1][0].startswith(f"{package} ") and not stack[-1][1]
                inner = stack.pop()[0].split()[1:3] if is_same else []
                stack.append((" ".join([package, frame.f_code.co_name, *inner]), 0))
            frame = frame.f_back
        return stack

    def _describe(self, file: str) -> None:
        if file not in self._described:
            self._described[file] = None
            if text := sources.read(file) or "".join(linecache.getlines(file)).encode():
                self._note(Code(file, text.decode("latin-1")))

    def _describe_all(self) -> None:
        # Around a checked function there may be a whole suite of tests.
        if self._session.began_with_process and not self._has_described_all:
            self._has_described_all = True
            left, project = _MOST_SOURCE, os.path.dirname(next(iter(self._described), ""))
            for path in sorted(users_files(), key=lambda path: not path.startswith(project)):
                with suppress(OSError):
                    left -= os.path.getsize(path)
                if left > 0:
                    self._describe(path)

    def _note(self, entry: Entry) -> None:
        if (recorder := self._session.recorder) is not None and recorder.active:
            self._notes.append(entry)
            if monotonic() > self._flush_at:
                recorder.flush()

    def _flush(self) -> None:
        self._flush_at = monotonic() + _FLUSH_SECONDS
        if notes := self._notes[:]:
            del self._notes[: len(notes)]
            text = "".join(json.dumps([type(entry).__name__, entry]) + "\n" for entry in notes)
            path = os.path.join(self._session.control, self._session.name + SUFFIX)
            with open(path, "a", encoding="ascii") as file:
                file.write(text)

    def _close(self) -> Iterator[events.Event]:
        for stream in sys.stdout, sys.stderr:
            if type(stream) is io.TextIOWrapper and not stream.write_through:
                with suppress(OSError, ValueError):  # the program's own wrapper holds text back
                    stream.flush()
        for text, _, stack in list(self._lines.values()):
            self._print(events.PRINTED, text, stack)
        open_files = []
        for file, path in list(self._files.items()):
            with suppress(OSError, ValueError, RuntimeError):  # it was detached, or is in use
                if not file.closed:
                    open_files.append(path)
                    if self._session.checking:  # it may be about to be killed
                        file.flush()
        recorder, steps = self._session.recorder, self._session.recording.steps
        is_early = bool(recorder and steps and recorder.mark.steps >= steps)
        self._note(Ended(open_files, time() if is_early and not self._session.checking else None))
        if self._described:
            self._describe_all()
        return iter(())


def _bound(args: tuple[Any, ...], kwargs: dict[str, Any], *names: str) -> list[Any]:
    """Return a call's first arguments, whether they were given by position or by name."""
    return [*args[: len(names)], *(kwargs[name] for name in names[len(args) :])]
