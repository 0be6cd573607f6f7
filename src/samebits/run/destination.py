"""Makes the folder that `record` writes into, and never removes anything but a trace."""

from __future__ import annotations

import os
import shutil
import stat
from pathlib import Path

from samebits.errors import SamebitsError
from samebits.run.launchers import Share
from samebits.trace import frames
from samebits.trace.jobs import read_recording
from samebits.trace.writer import Writer

SCRATCH = "samebits-control-"  # begins a folder that is there while the recording lasts
_NODE_FOLDER = "node-"


def make_trace_folder(path: Path, overwrite: bool, share: Share | None) -> str:
    """Make an empty folder for this machine's recording, and return its absolute path.

    The other machines of a job may be doing the same in the same folder at the same time.
    """
    try:
        present = list(path.iterdir()) if path.exists() else []
        if not all(map(_is_ours, present)):
            raise SamebitsError(f"{path} holds files that are not a trace's: choose another name")
        stale = [entry for entry in present if not (share and _is_of_same_job(entry, share))]
        if stale and not overwrite:
            raise SamebitsError(f"{path} already holds a trace: add --force to overwrite it")
        for entry in stale:
            if entry.name.startswith((_NODE_FOLDER, SCRATCH)):
                shutil.rmtree(entry, ignore_errors=True)
            else:
                entry.unlink(missing_ok=True)
        # Never a name that has been used, which another machine may be about to remove.
        folder = path / f"{_NODE_FOLDER}{share.name}.{os.urandom(4).hex()}" if share else path
        folder.mkdir(parents=True, exist_ok=True)
        if share:
            writer = Writer(str(folder / frames.NODE))
            writer.event(share.node)
            writer.flush()
    except OSError as error:
        raise SamebitsError(f"cannot record into {path}: {error.strerror}") from error
    return str(folder.resolve())


def _is_of_same_job(entry: Path, share: Share) -> bool:
    """Tell whether it is another machine's part of this very job, or an earlier attempt at it."""
    if not entry.name.startswith(_NODE_FOLDER):
        return False
    try:
        _, manifest, node, *_ = read_recording(entry)
    except FileNotFoundError:
        return True  # another machine is removing it
    if node is None:
        return manifest is None  # it is being made
    if node.job != share.node.job or node.restart != share.node.restart:
        return node.job == share.node.job and node.restart < share.node.restart
    has_same_name = entry.name.rpartition(".")[0] == _NODE_FOLDER + share.name
    if manifest is None:
        return not (has_same_name and share.is_numbered)
    return share.may_come_late and not has_same_name


def _is_ours(path: Path, is_nested: bool = False) -> bool:
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return False
        if stat.S_ISDIR(mode):
            is_node = not is_nested and path.name.startswith(_NODE_FOLDER)
            return path.name.startswith(SCRATCH) or bool(
                is_node and all(_is_ours(entry, True) for entry in path.iterdir())
            )
        names = frames.MANIFEST, frames.NODE, frames.OUTPUTS
        if path.name not in names and path.suffix != frames.PROCESS_SUFFIX:
            return False
        with path.open("rb") as file:
            return frames.MAGIC.startswith(file.read(len(frames.MAGIC)))
    except FileNotFoundError:
        return True
