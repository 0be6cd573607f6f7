"""Where checks keep their logs, traces and backups."""

from __future__ import annotations

import os
import platform
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from samebits.errors import SamebitsError

DISPLACED = "displaced"  # in a check's folder: files that may be the user's
BACKUPS = "originals"  # and a backup for each run whose files are not back yet
OLD_BACKUPS = "vaults"  # the same, from the first release
HOST = platform.node().replace(" ", "") or "local"  # a cluster shares its home folders
_BULK = 10**9  # bytes
_CHECKS_KEPT = 5


def home() -> Path:
    """Return samebits's own folder. It is no cache: it may hold the only copy of a user's file."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(os.environ.get("SAMEBITS_HOME") or Path(state, "samebits")).resolve()


def new_check_folder() -> Path:
    """Make a folder for a check, with a note of the process that owns it, and remove old ones."""
    with explaining_write_errors():
        prefix = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}-"
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=subfolder("checks")))
        (folder / "owner").write_text(_identity(os.getpid()))
    ended = abandoned_checks()
    for old in ended:
        remove_traces(old)
    for old in ended[:-_CHECKS_KEPT]:
        if not any(any(old.glob(f"{name}/*/*")) for name in (BACKUPS, OLD_BACKUPS)):
            _remove_all_but_displaced(old)
    return folder


def remove_traces(check: Path) -> None:
    """Delete a check's traces and control folders. Its logs and backups stay."""
    for folder in (check / "traces", *check.glob("control-*")):
        shutil.rmtree(folder, ignore_errors=True)


def warning_of_bulk() -> str | None:
    """Return a warning if the displaced files of all checks take more than a gigabyte."""
    with suppress(OSError):
        size = sum(file.lstat().st_size for file in home().glob(f"checks/*/{DISPLACED}/**/*"))
        if size > _BULK:
            return (
                f"warning: {home() / 'checks' / '*' / DISPLACED} holds {size / 1e9:.1f} GB that "
                "runs left behind. samebits never removes it: do so if you miss nothing"
            )
    return None


def _remove_all_but_displaced(check: Path) -> None:
    with suppress(OSError):
        for entry in check.iterdir():
            if entry.name != DISPLACED:
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        check.rmdir()


def subfolder(name: str) -> Path:
    """Return a folder in samebits's own, which is made private to the user if it is new."""
    (folder := home() / name).mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


@contextmanager
def explaining_write_errors() -> Iterator[None]:
    """Turn a failure to write to samebits's folder into an error with advice."""
    try:
        yield
    except OSError as error:
        raise SamebitsError(
            f"cannot write to {home()} ({error.strerror}): set SAMEBITS_HOME to another folder"
        ) from error


def abandoned_checks() -> list[Path]:
    """Return the folders of checks that have ended, in whatever way, oldest first."""
    folders = []
    for owner in sorted(home().glob("checks/*/owner")):
        with suppress(OSError, ValueError, IndexError):
            identity = owner.read_text()
            host, pid, _ = identity.split()
            if host == HOST and _identity(int(pid)) != identity:
                folders.append(owner.parent)
    return folders


def _identity(pid: int) -> str:
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return ""
        return f"{HOST} {pid} {process.create_time() - psutil.boot_time():.1f}"
    except psutil.Error:
        return ""
