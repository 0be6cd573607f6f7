"""The user's files over the runs of one check."""

from __future__ import annotations

import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from samebits.errors import SamebitsError
from samebits.native import UnavailableError
from samebits.workspace import preload, protocol, risks, scratch
from samebits.workspace.authors import Authors
from samebits.workspace.backup import ENDED, RECORDS, Backup
from samebits.workspace.caches import is_temporary
from samebits.workspace.guard import Guard, Permit
from samebits.workspace.home import BACKUPS, explaining_write_errors, home, subfolder
from samebits.workspace.inputs import Fingerprints
from samebits.workspace.notes import Notes, name_of
from samebits.workspace.other_writers import is_open_for_writing
from samebits.workspace.paths import is_folder, is_within, outermost, status_of
from samebits.workspace.protocol import Request
from samebits.workspace.restore import Restoration
from samebits.workspace.server import Server
from samebits.workspace.signals import uninterrupted

_READ_AND_REWRITTEN = (
    "the program reads {} and also rewrites it: each run of the check began from the original, but "
    "a real second run would start elsewhere"
)
_OTHER_NAMES = (
    "warning: a run rewrote {} and then removed it. It is put back, but its other hard links may "
    "keep what the run wrote"
)
_CLEARED = "the runs created {}, which samebits moved to {} so that nothing resumes from it"
_CLEARED_FOLDER = "created"  # in a check's


class FileUse(NamedTuple):
    """The real paths that one run used, without installed packages and other usual caches.

    Written and created paths are those that existed at the run's end, under their names then.
    """

    read: frozenset[str]  # files
    written: frozenset[str]  # files, new or not
    created: frozenset[str]  # files, folders and links


class Workspace:
    """Protects the user's files in each run of a check, and remembers what the runs created."""

    def __init__(
        self, check: Path, project: str, warn: Callable[[str], object], clears_away: bool = False
    ) -> None:
        """With `clears_away`, what the runs created does not stay for another to resume from."""
        self.check, self.project, self.clears_away = check, project, clears_away
        self.notes = Notes(check)
        self.own: dict[str, os.stat_result] = {}  # what runs created, as they left it
        self.fingerprints = Fingerprints()
        self.library: Path | None = None
        self.why_limited: str | None = None
        self._warn, self._warned = warn, set[str]()
        self._created: dict[str, None] = {}
        self._put_back: dict[str, None] = {}
        self._run: ProtectedRun | None = None  # whose files have yet to be restored
        self._handed_on = ExitStack()
        try:
            with explaining_write_errors():
                self.library = preload.find(subfolder("lib"))
        except UnavailableError as error:
            self.why_limited = str(error)

    def warn_of(self, command: Sequence[str]) -> None:
        """Tell the user what this command can change without protection."""
        for warning in risks.of_command(command, self.why_limited):
            self.warn_once(warning)

    def warn_once(self, warning: str) -> None:
        """Tell the user at once, unless they have been told."""
        if warning not in self._warned:
            self._warned.add(warning)
            self._warn(warning)

    def created(self) -> Collection[str]:
        """Return all that earlier runs created and is still there."""
        if self._run is None:  # or else some may be hidden
            self._created = dict.fromkeys(filter(os.path.lexists, self._created))
        return self._created.keys()

    def leftovers(self) -> tuple[str, ...]:
        """Return the same, with a folder standing for all in it."""
        return tuple(outermost(self.created()))

    @contextmanager
    def protecting(
        self, name: str, hidden: Collection[str] = (), hands_on: bool = False
    ) -> Iterator[ProtectedRun]:
        """Protect the files while one run's processes live, and restore them after the block.

        With `hands_on` they stay as they are, and protected, unless the block fails. The next block
        then goes on as part of the same run, or else `take_back` restores them.
        """
        with ExitStack() as resources:
            resources.push(self._handed_on.pop_all())
            if self._run is None:
                self._run = ProtectedRun(self, self.check / BACKUPS / name, resources)
                resources.callback(self._end_run, self._run)
                self._run.start(hidden)
            yield self._run
            if hands_on:
                with uninterrupted():
                    self._handed_on = resources.pop_all()

    def take_back(self) -> None:
        """Restore the files that were handed on, if any were."""
        self._handed_on.close()

    def finish(self) -> None:
        """Leave the files as they are to be after the check."""
        self.take_back()
        if not self.clears_away:
            return
        folder = self.check / _CLEARED_FOLDER
        with uninterrupted():
            created = self.leftovers()
            for path, left in self.own.items():
                if not is_folder(path) and _if_still_own(path, left):
                    with suppress(OSError):  # it is then listed as left in place
                        _move_below(folder, path, self.project)
            for path in filter(is_folder, created):
                for inner, _, _ in os.walk(path, topdown=False):
                    with suppress(OSError):  # something in it is not the runs'
                        os.rmdir(inner)
            gone = dict.fromkeys(filterfalse(os.path.lexists, [*created, *self.own]))
            if gone:
                listed = self.notes.listing(outermost(gone), "cleared.txt")
                self.notes.add(_CLEARED, listed, str(folder))

    def summary(self) -> list[str]:
        """Return notes on all that was moved, kept aside or left behind, for the caller to show."""
        notes = self.notes.as_text()
        if self._put_back:
            listed = self.notes.listing(outermost(self._put_back), "put-back.txt")
            notes.append(f"the runs changed, and samebits put back: {listed}")
        if created := [path for path in self.leftovers() if not is_temporary(path, self.project)]:
            listed = self.notes.listing(created, "created.txt")
            notes.append(f"the runs created, and samebits left in place: {listed}")
        if self.why_limited:
            notes.append(
                "what other programs and most compiled libraries write was not protected, since "
                + self.why_limited
            )
        return notes

    def _end_run(self, run: ProtectedRun) -> None:
        with uninterrupted():
            self._run = None
            self._restore(run)

    def _restore(self, run: ProtectedRun) -> None:
        run.stop()
        to_stay = run.guard.to_stay()
        restoration = Restoration(run.backup, run.authors, self.notes)
        for path in run.guard.left_under_other_names:
            self.notes.add(_OTHER_NAMES, path)
        restoration.run()
        own: dict[str, os.stat_result | None] = {
            path: left for path, left in to_stay.items() if _is_still_at(path, left)
        }
        for original in restoration.put_back:
            if original.is_hidden:
                own[original.path] = self.own.get(original.path)
                continue
            self._put_back[original.path] = None
            if original in run.guard.read_first and not stat.S_ISDIR(original.mode):
                self.notes.add(_READ_AND_REWRITTEN, original.path)
        self.own = {}
        for path, before in sorted(own.items()):
            if before and (now := status_of(path)):
                self._created[path] = None
                self.own |= {path: now} if _is_unchanged(before, now) else {}


class ProtectedRun:
    """One run's protection. Its processes must be started with `environment`."""

    def __init__(self, workspace: Workspace, folder: Path, resources: ExitStack) -> None:
        self.environment: dict[str, str] = {}
        self.addresses: tuple[str, ...] = ()  # for Python's own hooks
        self.failure: str | None = None  # why the run cannot go on
        self.seconds_copying = 0.0  # for which the program had to wait
        self.end_marker = folder / ENDED  # to be touched if the check dies and the run is ended
        self._workspace = workspace
        self._server: Server | None = None
        self._earlier: set[str] = set()  # what earlier runs created
        self._is_stopping = False
        self._busy_since, self._next_heartbeat = time.monotonic(), 0.0
        with explaining_write_errors():
            folder.mkdir(parents=True)
            self.backup = resources.enter_context(closing(Backup(folder)))
        self.authors = resources.enter_context(closing(Authors(self.backup)))
        self._scratch = scratch.make()
        resources.callback(scratch.remove, self._scratch)
        ours = [self._scratch, *(str(home() / name) for name in ("checks", "lib", "locks"))]
        project, has_library = workspace.project, bool(workspace.library)
        self.guard = Guard(
            self.backup,
            self.authors,
            project,
            ours,
            self._on_progress,
            has_library,
            workspace.fingerprints,
        )

    def start(self, hidden: Collection[str]) -> None:
        """Take away the hidden paths, and begin to listen."""
        self.backup.record("scratch", 0, self._scratch)
        for path, left in self._workspace.own.items():
            if now := _if_still_own(path, left):
                self.guard.adopt(path, now)
        for path in hidden:
            self.guard.hide(path)
        self._earlier = set(self.guard.created)
        socket = os.path.join(self._scratch, "socket")
        self._server = Server(socket, self._on_request, self._on_tick, self._on_failure)
        outer = os.environ.get(protocol.ADDRESSES_VARIABLE, "").split(os.pathsep)
        self.addresses = self._server.address, *filter(None, outer)
        self.environment[protocol.ADDRESSES_VARIABLE] = os.pathsep.join(self.addresses)
        theirs = os.environ.get("LD_PRELOAD", "")
        if self._workspace.library and protocol.LIBRARY_PREFIX not in theirs:
            library = scratch.plain_name(self._workspace.library, self._scratch)
            self.environment["LD_PRELOAD"] = f"{theirs}:{library}".lstrip(":")

    def stop(self) -> None:
        """Stop listening. The run's processes must have ended."""
        if self._is_stopping:
            return
        self._is_stopping = True
        if self._server:
            self._server.stop()
        self.backup.must_record = False
        self.authors.finish()
        with suppress(OSError):
            self.end_marker.touch()

    def files(self) -> FileUse:
        """Stop listening, and list what the run used. The files stay until the block ends."""
        self.stop()
        created = (path for path in self.guard.still_created() if path not in self._earlier)
        written = filter(os.path.isfile, self.guard.written)
        return FileUse(frozenset(self.guard.read), frozenset(written), frozenset(created))

    def _on_request(self, request: Request) -> Permit:
        self._heartbeat()
        self._busy_since = time.monotonic()
        action, path = request.action, request.path
        if action == protocol.CHANGE_USER:
            self._workspace.warn_once(risks.warning(path, risks.ANOTHER_USER))
        elif action != protocol.EXECUTE:
            return self.guard.before(request)
        elif not self.guard.is_exempt(path) and (warning := risks.of_program(path)):
            self._workspace.warn_once(warning)
        return Permit()

    def _on_tick(self) -> None:
        self._heartbeat()
        self.authors.catch_up()

    def _heartbeat(self) -> None:
        """Touch the file of records, so that a recovery can tell when the run was last alive."""
        if time.monotonic() > self._next_heartbeat:
            self._next_heartbeat = time.monotonic() + 1
            os.utime(self.backup.folder / RECORDS)

    def _on_progress(self) -> None:
        if self._is_stopping:
            raise InterruptedError  # nobody waits for this copy any more
        self._heartbeat()
        before, self._busy_since = self._busy_since, time.monotonic()
        self.seconds_copying += self._busy_since - before

    def _on_failure(self, request: Request | None, error: Exception) -> None:
        if self._is_stopping:
            return
        if isinstance(error, SamebitsError):
            self.failure = f"{error}, {home()}: SAMEBITS_HOME chooses another folder"
            return
        why = error.strerror if isinstance(error, OSError) and error.strerror else repr(error)
        path = request and (request.other if request.action == protocol.RENAME else request.path)
        what = f"{name_of(path)!r}, which" if path else "a file that"
        self.failure = (
            f"the run was ended before it changed {what} could not be set aside in {home()} "
            f"({why}): SAMEBITS_HOME chooses another folder"
        )


def _if_still_own(path: str, left: os.stat_result) -> os.stat_result | None:
    """Return the status of what a run created, unless someone else has had a hand in it since."""
    now = status_of(path)
    is_own = now and _is_unchanged(left, now, with_ctime=True) and not _is_shared(path, now)
    return now if is_own else None


def _move_below(folder: Path, path: str, project: str) -> None:
    """Move a file to its own path under a folder."""
    inside = os.path.relpath(path, project if is_within(path, project) else Path(path).anchor)
    (folder / inside).parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, folder / inside)


def _is_still_at(path: str, status: os.stat_result) -> bool:
    now = status_of(path)
    return bool(now and os.path.samestat(now, status))


def _is_shared(path: str, status: os.stat_result) -> bool:
    """Tell whether a file may be the user's under another name, or hold another job's lines."""
    is_file = stat.S_ISREG(status.st_mode)
    return is_file and (status.st_nlink > 1 or bool(is_open_for_writing(path)))


def _is_unchanged(before: os.stat_result, now: os.stat_result, with_ctime: bool = False) -> bool:
    if stat.S_ISDIR(before.st_mode):
        return stat.S_ISDIR(now.st_mode)
    facts = "st_size", "st_mtime_ns", *["st_ctime_ns"] * with_ctime
    return all(getattr(before, fact) == getattr(now, fact) for fact in facts)
