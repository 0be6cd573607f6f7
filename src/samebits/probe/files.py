"""Sets a file of the user's aside before a checked program changes it.

Python's audit events cover every file function of its own. Libraries that write from C are
wrapped with `announce`, which raises such events for them.
"""

from __future__ import annotations

import builtins
import io
import os
import sys
import weakref
from _thread import RLock, get_ident
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from samebits.probe import vault
from samebits.probe.brake import Brake
from samebits.probe.patches import Function, Patches
from samebits.probe.session import Session
from samebits.probe.settings import FAILED

_CLOSED = "samebits.closed"
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_MAX_READS = 100_000
_CACHE_NAMES = {"__pycache__", ".cache", ".triton", ".nv", "site-packages", "dist-packages"}
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "TRITON_CACHE_DIR")


def announce(
    patches: Patches, owner: Any, name: str, position: int, keyword: str, mode: str | None
) -> None:
    """Report that this function opens the path it is given. No mode: the next argument is one."""

    def report(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        path = args[position] if position < len(args) else kwargs.get(keyword)
        if not isinstance(path, (str, bytes, os.PathLike)):
            return original(*args, **kwargs)
        chosen = mode or (*args[position + 1 :], kwargs.get("mode", "r"))[0]
        flags = {"r": os.O_RDONLY, "w": os.O_WRONLY}.get(chosen, os.O_RDWR)
        sys.audit("open", os.fspath(path), chosen, flags)
        result = original(*args, **kwargs)
        if flags and name != "__init__":  # a constructor leaves the file open
            sys.audit(_CLOSED, os.fspath(path))
        return result

    patches.wrap(owner, name, report)


def guard(session: Session) -> None:
    patches = session.patches
    sys.addaudithook(_Guard(session).hook())
    patches.wrap(builtins, "open", _open)
    patches.set(io, "open", builtins.open)
    patches.wrap(os, "open", _open_descriptor)
    os.supports_dir_fd.add(os.open)
    patches.on_import(
        "h5py", lambda h5py: announce(patches, h5py.File, "__init__", 1, "name", None)
    )

    def hook_safetensors(module: Any) -> None:
        announce(patches, module, "serialize_file", 1, "filename", "w")

    patches.on_import("safetensors", hook_safetensors)


def _open(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Also tell when a written file is closed: any later change to it is someone else's."""
    file = original(*args, **kwargs)
    raw: Any = getattr(file, "buffer", file)
    raw = getattr(raw, "raw", raw)
    if raw.writable() and not isinstance(raw.name, int):
        reference, path = weakref.ref(raw), os.path.abspath(raw.name)

        def close() -> None:
            if (closing := reference()) is not None and not closing.closed:
                io.FileIO.close(closing)
                sys.audit(_CLOSED, path)

        raw.close = close
    return file


def _open_descriptor(
    original: Function, /, path: Any, flags: int, *args: Any, **kwargs: Any
) -> Any:
    if kwargs.get("dir_fd") is not None and flags & _WRITING:  # the audit event leaves it out
        sys.audit("open", _absolute(path, kwargs["dir_fd"]), None, flags)
    return original(path, flags, *args, **kwargs)


def _absolute(path: Any, folder: int | None = None) -> str:
    """The real path of a directory entry, which may itself be a link."""
    if isinstance(path, int):
        return _path_of(path)
    name = os.fsdecode(path)
    if folder is not None and folder >= 0 and not os.path.isabs(name):
        name = os.path.join(_path_of(folder), name)
    parent, last = os.path.split(name.rstrip(os.sep) or name)
    return os.path.normpath(os.path.join(os.path.realpath(parent), last))


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


class _Guard:
    def __init__(self, session: Session) -> None:
        settings = session.settings
        assert settings.vault is not None
        self._session, self._vault = session, settings.vault
        self._brake = Brake(settings, session.name)
        self._ours = [os.path.dirname(settings.vault), os.path.dirname(settings.control)]
        self._caches = [
            os.path.realpath(os.environ[n]) for n in _CACHE_VARIABLES if os.environ.get(n)
        ]
        self._leftovers = set(settings.leftovers)
        self._read: set[str] = set()
        self._begin()
        session.patches.after_fork(self._begin)

    def _begin(self) -> None:
        self._lock = RLock()
        self._busy: int | None = None  # the thread that is setting a file aside

    def hook(self) -> Callable[[str, tuple[Any, ...]], None]:
        handlers: dict[str, Function] = {
            "open": self._open,
            "os.truncate": lambda path, size: self._open(path, None, os.O_WRONLY),
            "os.chmod": self._touch,
            "os.utime": self._touch,
            "sqlite3.connect": self._connect,
            "os.remove": self._remove,
            "os.rmdir": self._remove,
            "os.rename": self._rename,
            "os.mkdir": lambda path, mode, folder: self._create(path, folder),
            "os.symlink": lambda target, path, folder: self._create(path, folder),
            "os.link": self._link,
            _CLOSED: self._closed,
        }

        def hook(event: str, args: tuple[Any, ...]) -> None:
            if event in handlers and self._busy != get_ident():
                self._handle(handlers[event], args)

        return hook

    def _handle(self, handler: Function, args: tuple[Any, ...]) -> None:
        if isinstance(args[0], str) and args[0].startswith(self._ours[1]):
            return  # the trace itself, while the recorder's lock is held
        with self._lock:
            self._busy = get_ident()
            try:
                handler(*args)
            except (TypeError, ValueError):
                pass  # not a path; the call is about to say so itself
            except OSError as error:
                message = f"the run was ended before it changed {args[0]!r}, which could not be set aside: {error}"
                self._session.settings.signal(f"{os.getpid()}{FAILED}", message)
                self._brake.wait_to_be_killed()
            finally:
                self._busy = None

    def _open(self, path: Any, mode: str | None, flags: int) -> None:
        if isinstance(path, int):
            return
        real = os.path.realpath(os.fsdecode(path))
        is_read = not flags & (os.O_WRONLY | os.O_TRUNC)
        if is_read and len(self._read) < _MAX_READS and not real.endswith(".pyc"):
            self._read.add(real)
        if flags & _WRITING and not os.path.isdir(real):
            self._protect(real)

    def _connect(self, database: Any) -> None:
        name = os.fsdecode(database).removeprefix("file:").partition("?")[0]
        if name not in ("", ":memory:"):
            self._open(name, None, os.O_RDWR)

    def _touch(self, path: Any, *rest: Any) -> None:
        self._protect(os.path.realpath(_absolute(path, rest[-1])))

    def _create(self, path: Any, folder: int | None) -> None:
        if not os.path.lexists(real := _absolute(path, folder)):
            self._protect(real)

    def _link(self, source: Any, path: Any, source_folder: int, folder: int) -> None:
        self._protect(_absolute(source, source_folder))  # it can now be written by another name
        self._create(path, folder)

    def _remove(self, path: Any, folder: int | None) -> None:
        if os.path.lexists(real := _absolute(path, folder)):
            self._leave(self._protect(real, is_unlinked=True), None)

    def _rename(self, source: Any, target: Any, source_folder: int, target_folder: int) -> None:
        source, target = _absolute(source, source_folder), _absolute(target, target_folder)
        if not os.path.lexists(source):
            return
        self._leave(self._protect(target, is_unlinked=True), vault.state_of(source))
        inside = [] if os.path.islink(source) else list(os.walk(source))
        self._leave(self._protect(source), None)
        for parent, folders, names in inside:
            for name in folders + names:
                self._leave(self._protect(os.path.join(parent, name)), None)

    def _closed(self, path: Any) -> None:
        real = os.path.realpath(os.fsdecode(path))
        self._leave(vault.entry_folder(self._vault, real), vault.state_of(real))

    def _leave(self, entry: str | None, state: vault.State) -> None:
        if entry is not None and os.path.lexists(os.path.join(entry, vault.ORIGINAL)):
            vault.write_json(entry, vault.LEFT, state)

    def _protect(self, path: str, is_unlinked: bool = False) -> str | None:
        """Returns the path's entry, if it needs one."""
        if self._is_exempt(path):
            return None
        self._brake.exit_if_orphaned()
        entry = vault.entry_folder(self._vault, path)
        if not os.path.exists(entry):
            if self._is_the_programs_own(path):
                return None
            self._set_aside(path, entry, is_unlinked)
        elif vault.was_changed_by_another(entry, path) and os.path.isfile(path):
            if vault.state_of(path) != vault.read_entry(entry).state:
                _copy(path, os.path.join(entry, vault.FOREIGN))
        with suppress(FileNotFoundError):
            os.remove(os.path.join(entry, vault.LEFT))
        if path in self._read:
            vault.write_json(entry, vault.WAS_READ, True)
        return entry

    def _is_exempt(self, path: str) -> bool:
        if any(is_within(path, folder) for folder in (*self._ours, "/proc", "/sys")):
            return True
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            return True  # a device, a pipe or a socket
        project = self._session.settings.project
        if any(is_within(path, cache) and not is_within(project, cache) for cache in self._caches):
            return True
        # A project may itself lie under a folder with a cache's name.
        parts = (
            os.path.relpath(path, project).split(os.sep)
            if is_within(path, project)
            else path.split(os.sep)
        )
        names = {"__pycache__", "site-packages"} if is_within(path, project) else _CACHE_NAMES
        return any(part in names or part.startswith("torchinductor_") for part in parts)

    def _is_the_programs_own(self, path: str) -> bool:
        """Whether this or an earlier run of the check created the path, or a folder above it."""
        while path not in self._leftovers:
            path, last = os.path.split(path)
            if not last:
                return False
            entry = vault.entry_folder(self._vault, path)
            if os.path.exists(entry) and vault.read_entry(entry).kind in ("created", "hidden"):
                return True
        return True

    def _set_aside(self, path: str, entry: str, is_unlinked: bool) -> None:
        import shutil

        about = vault.describe(path)
        unfinished = f"{entry}.{os.getpid()}{vault.UNFINISHED}"
        os.makedirs(unfinished, exist_ok=True)
        if about.kind == "file":
            _copy(path, os.path.join(unfinished, vault.ORIGINAL), may_link=is_unlinked)
        vault.write_json(unfinished, vault.ABOUT, about)
        try:
            os.rename(unfinished, entry)
        except OSError:
            shutil.rmtree(unfinished)
            if not os.path.exists(entry):  # else another process of the run was first
                raise


def _copy(source: str, target: str, may_link: bool = False) -> None:
    import shutil

    if may_link:
        with suppress(OSError):
            os.link(source, target)
            return
    shutil.copy2(source, target)
