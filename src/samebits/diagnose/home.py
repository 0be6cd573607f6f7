"""Where checks keep their logs, traces and vaults."""

from __future__ import annotations

import os
import platform
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from samebits.errors import SamebitsError

_CHECKS_KEPT = 5
_HOST = platform.node().replace(" ", "") or "local"  # a cluster shares its home folders


def home() -> Path:
    """Not a cache folder: it may hold the only copy of a user's file."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(os.environ.get("SAMEBITS_HOME") or Path(state, "samebits")).resolve()


def new_check_folder() -> Path:
    """Named after its owner, so that others can tell whether it is still in use."""
    checks = home() / "checks"
    try:
        checks.mkdir(parents=True, exist_ok=True, mode=0o700)
        prefix = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}-"
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=checks))
    except OSError as error:
        raise SamebitsError(
            f"cannot write to {checks} ({error.strerror}): set SAMEBITS_HOME to a folder that can "
            "be"
        ) from error
    (folder / "owner").write_text(_identity(os.getpid()))
    for old in abandoned_checks()[:-_CHECKS_KEPT]:
        if not any(old.glob("vaults/*/*")):
            shutil.rmtree(old, ignore_errors=True)
    return folder


def abandoned_checks() -> list[Path]:
    """The folders of checks that have ended, in whatever way, oldest first."""
    folders = []
    for owner in sorted(home().glob("checks/*/owner")):
        with suppress(OSError, ValueError, IndexError):
            identity = owner.read_text()
            host, pid, _ = identity.split()
            if host == _HOST and _identity(int(pid)) != identity:
                folders.append(owner.parent)
    return folders


def _identity(pid: int) -> str:
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return ""
        return f"{_HOST} {pid} {process.create_time() - psutil.boot_time():.1f}"
    except psutil.Error:
        return ""
