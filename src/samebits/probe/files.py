"""Sets a file of the user's aside before a checked program changes it."""

from __future__ import annotations

import os
import sys
from _thread import RLock, get_ident
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from samebits.probe import file_events, vault
from samebits.probe.brake import Brake
from samebits.probe.caches import is_cache
from samebits.probe.file_events import CLOSED, WRITING
from samebits.probe.patches import Function
from samebits.probe.paths import descriptor_path, entry_path, is_within
from samebits.probe.session import Session
from samebits.probe.settings import FAILED

_MAX_READS = 100_000
_SQLITE_JOURNALS = ("-journal", "-wal", "-shm")


def guard(session: Session) -> None:
    sys.addaudithook(_Guard(session).hook())
    file_events.install(session.patches)


class _Guard:
    def __init__(self, session: Session) -> None:
        settings = session.settings
        assert settings.vault is not None
        self._session, self._vault = session, settings.vault
        self._brake = Brake(settings, session.name)
        self._ours = os.path.dirname(settings.control)
        self._leftovers = set(settings.leftovers)
        self._read: set[str] = set()
        self._open_for_writing: set[str] = set()
        self._lent: set[str] = set()  # can still be written after the program closes them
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
            "mmap.__new__": self._map,
            "subprocess.Popen": lambda *_: self._lent.update(self._open_for_writing),
            CLOSED: self._closed,
        }

        def hook(event: str, args: tuple[Any, ...]) -> None:
            if event in handlers and self._busy != get_ident():
                self._handle(handlers[event], args)

        return hook

    def _handle(self, handler: Function, args: tuple[Any, ...]) -> None:
        if isinstance(args[0], str) and args[0].startswith(self._ours):
            return  # the trace itself, while the recorder's lock is held
        with self._lock:
            self._busy = get_ident()
            try:
                handler(*args)
            except (TypeError, ValueError):
                pass  # not a path; the call is about to say so itself
            except OSError as error:
                message = (
                    f"the run was ended before it changed {args[0]!r}, which could not be set "
                    f"aside: {error}"
                )
                self._brake.wait_to_be_killed(f"{os.getpid()}{FAILED}", message)
            finally:
                self._busy = None

    def _open(self, path: Any, mode: str | None, flags: int) -> None:
        if isinstance(path, int):
            return
        real = os.path.realpath(os.fsdecode(path))
        is_read = not flags & (os.O_WRONLY | os.O_TRUNC)
        if is_read and len(self._read) < _MAX_READS and not real.endswith(".pyc"):
            self._read.add(real)
        if flags & WRITING and not os.path.isdir(real) and self._protect(real):
            self._open_for_writing.add(real)

    def _map(self, descriptor: int, *_: object) -> None:
        with suppress(OSError):  # anonymous memory
            self._lent.add(descriptor_path(descriptor))

    def _connect(self, database: Any) -> None:
        name = os.fsdecode(database).removeprefix("file:").partition("?")[0]
        if name in ("", ":memory:"):
            return
        real = os.path.realpath(name)
        self._read.add(real)
        entry = self._protect(real)
        if entry and vault.read_entry(entry).kind == "file":
            for suffix in _SQLITE_JOURNALS:  # a run's journal would be replayed into the original
                self._protect(real + suffix, if_absent="transient")

    def _touch(self, path: Any, *rest: Any) -> None:
        self._protect(os.path.realpath(entry_path(path, rest[-1])))

    def _create(self, path: Any, folder: int | None) -> None:
        if not os.path.lexists(real := entry_path(path, folder)):
            self._protect(real)

    def _link(self, source: Any, path: Any, source_folder: int, folder: int) -> None:
        self._protect(entry_path(source, source_folder))  # it can now be written by another name
        self._create(path, folder)

    def _remove(self, path: Any, folder: int | None) -> None:
        if os.path.lexists(real := entry_path(path, folder)):
            self._leave(self._protect(real), None)

    def _rename(self, source: Any, target: Any, source_folder: int, target_folder: int) -> None:
        source, target = entry_path(source, source_folder), entry_path(target, target_folder)
        if not os.path.lexists(source):
            return
        moved = [source]
        for parent, folders, names in [] if os.path.islink(source) else os.walk(source):
            moved += [os.path.join(parent, name) for name in folders + names]
        for path in moved:
            entry = self._protect(path)
            is_users = entry and vault.read_entry(entry).kind in ("file", "folder", "link")
            new_name = self._protect(
                target + path[len(source) :], "transient" if is_users else "created"
            )
            self._leave(new_name, vault.state_of(path))
            self._leave(entry, None)

    def _closed(self, path: Any) -> None:
        real = os.path.realpath(os.fsdecode(path))
        self._open_for_writing.discard(real)
        if real not in self._lent:
            self._leave(vault.entry_folder(self._vault, real), vault.state_of(real))

    def _leave(self, entry: str | None, state: vault.State) -> None:
        if entry is not None and os.path.lexists(os.path.join(entry, vault.ORIGINAL)):
            # Or as it is now, since the event comes before a call that may fail.
            vault.write_json(
                entry, vault.LEFT, [state, vault.state_of(vault.read_entry(entry).path)]
            )

    def _protect(self, path: str, if_absent: vault.Kind = "created") -> str | None:
        """Returns the path's entry, if it needs one."""
        if self._is_exempt(path):
            return None
        self._brake.exit_if_orphaned()
        entry = vault.entry_folder(self._vault, path)
        if not os.path.exists(entry):
            if self._is_the_programs_own(path):
                return None
            self._set_aside(vault.describe(path, if_absent), entry)
        elif vault.was_changed_by_another(entry, path) and os.path.isfile(path):
            _copy(path, os.path.join(entry, vault.FOREIGN))
        with suppress(FileNotFoundError):
            os.remove(os.path.join(entry, vault.LEFT))
        if path in self._read:
            vault.write_json(entry, vault.WAS_READ, True)
        return entry

    def _is_exempt(self, path: str) -> bool:
        if any(is_within(path, folder) for folder in (self._ours, "/proc", "/sys")):
            return True
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            return True  # a device, a pipe or a socket
        return is_cache(path, self._session.settings.project)

    def _is_the_programs_own(self, path: str) -> bool:
        """Whether this or an earlier run of the check created the path, or a folder above it."""
        while path not in self._leftovers:
            path, last = os.path.split(path)
            if not last:
                return False
            entry = vault.entry_folder(self._vault, path)
            if os.path.exists(entry) and vault.read_entry(entry).kind in (
                "created",
                "transient",
                "hidden",
            ):
                return True
        return True

    def _set_aside(self, about: vault.Entry, entry: str) -> None:
        import shutil

        unfinished = f"{entry}.{os.getpid()}{vault.UNFINISHED}"
        os.makedirs(unfinished, exist_ok=True)
        if about.kind == "file":
            _copy(about.path, os.path.join(unfinished, vault.ORIGINAL))
        vault.write_json(unfinished, vault.ABOUT, about)
        try:
            os.rename(unfinished, entry)
        except OSError:
            shutil.rmtree(unfinished)
            if not os.path.exists(entry):  # else another process of the run was first
                raise


def _copy(source: str, target: str) -> None:
    # Never a hard link: if the rename or removal then failed, a write would reach the original.
    import shutil

    shutil.copy2(source, target)
