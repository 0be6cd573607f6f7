"""Writes a patch into the user's files: all of them or none, and never without a copy."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from samebits.errors import SamebitsError
from samebits.workspace.home import explaining_write_errors, subfolder
from samebits.workspace.signals import uninterrupted


def changed_among(files: Mapping[str, bytes]) -> list[str]:
    """List the files that no longer hold these bytes."""
    return [path for path, data in files.items() if _read(path) != data]


def write_all(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> Path:
    """Replace each file that still has its old bytes, and return the folder that keeps those."""
    _refuse_unfit(old)
    kept = _keep(old)
    written: list[str] = []
    with uninterrupted():
        try:
            for path in old:
                _replace(path, old[path], new[path])
                written.append(path)
        except (OSError, SamebitsError) as error:
            for done in written:
                with suppress(OSError, SamebitsError):
                    _replace(done, new[done], old[done])
            why = f"cannot write {path}: {error.strerror}" if isinstance(error, OSError) else error
            left = [done for done in written if _read(done) != old[done]]
            state = f"{', '.join(left)} is patched" if left else "no file was changed"
            raise SamebitsError(f"{why}; {state}, and the originals are in {kept}") from error
    return kept


def _refuse_unfit(files: Mapping[str, bytes]) -> None:
    for path, data in files.items():
        if _read(path) != data:
            raise SamebitsError(f"{path} changed since the patch was proved")
        if not (os.access(path, os.W_OK) and os.stat(path).st_mode & 0o222):
            raise SamebitsError(f"{path} is read-only, so the patch was not written")


def _keep(files: Mapping[str, bytes]) -> Path:
    """Copy the files into a folder that samebits never empties."""
    with explaining_write_errors():
        folder = Path(
            tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=subfolder("unpatched"))
        )
        root = os.path.commonpath([os.path.realpath("."), *files])
        for path, data in files.items():
            (copy := folder / os.path.relpath(path, root)).parent.mkdir(parents=True, exist_ok=True)
            _write(str(copy), data)
    return folder


def _replace(path: str, old: bytes, new: bytes) -> None:
    descriptor, temporary = tempfile.mkstemp(prefix=".samebits-", dir=os.path.dirname(path))
    os.close(descriptor)
    try:
        _write(temporary, new)
        status = os.stat(path)
        with suppress(OSError, AttributeError):
            os.chown(temporary, status.st_uid, status.st_gid)
        shutil.copystat(path, temporary)
        # Python trusts its cached bytecode while the size and the second are the same.
        os.utime(temporary, (time.time(), max(time.time(), int(status.st_mtime) + 1)))
        _refuse_unfit({path: old})
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _read(path: str) -> bytes | None:
    with suppress(OSError):
        return Path(path).read_bytes()
    return None
