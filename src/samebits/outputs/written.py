"""Works out which files a run wrote, where they are now, and which of them are its results."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection
from dataclasses import dataclass

from samebits.outputs.notes import Notes, Writer
from samebits.probe.outputs import Ended, Opened, Printed, Redirected, Renamed
from samebits.probe.sites import installed_package

# What these write is a record of the run, or a cache of their own.
_RECORD_KEEPERS = {
    *("wandb", "mlflow", "comet_ml", "neptune", "clearml", "aim", "codecarbon", "optuna"),
    *("coverage", "_pytest", "IPython", "cProfile", "importlib", "filelock", "huggingface_hub"),
}
_ROUNDING = 2.0  # seconds, of a file's times on some disks


@dataclass
class File:
    """A file that the run wrote, and how it was last opened."""

    process: str = ""
    writer: Writer = Writer()  # noqa: RUF009
    steps: int = 0
    reads: int = 0
    skipped: int = 0  # bytes that were there before the run
    is_growing: bool = False
    is_on_main_thread: bool = True


def results_of(
    notes: Notes, others: Collection[str], began: float, is_cut: bool
) -> dict[str, File]:
    """Return the files to compare, by path. `others` may include some that no Python opened."""
    files: dict[str, File] = {}
    left_out, logs, not_only_logs = set[str](), set[str](), set[str]()
    for process, entries in notes.of.items():
        end = next((entry for entry in entries if isinstance(entry, Ended)), None)
        for entry in entries:
            if isinstance(entry, Opened):
                earlier = files.get(entry.path)
                skipped = min(entry.kept, earlier.skipped) if earlier else entry.kept
                is_open = entry.path in end.open_files if end else True
                is_growing = is_cut and (is_open or entry.kept > 0)
                when = entry.steps, entry.reads
                writer = notes.writer(entry.stack)
                files[entry.path] = File(process, writer, *when, skipped, is_growing)
                files[entry.path].is_on_main_thread = entry.is_on_main_thread
                if "logging" not in writer.packages:
                    not_only_logs.add(entry.path)
                if end and end.left_at and (is_open or _is_new(entry.path, end.left_at)):
                    left_out.add(entry.path)
            elif isinstance(entry, Renamed):
                _rename(files, *entry)
            elif isinstance(entry, Redirected):
                left_out.add(entry.path)
            elif isinstance(entry, Printed):
                logs.add(entry.to)
    left_out |= logs - not_only_logs  # their messages are compared
    files |= {path: File(is_growing=is_cut) for path in sorted(others) if path not in files}
    return {
        path: file
        for path, file in files.items()
        if path not in left_out
        and _is_result(path, file.writer)
        and _is_new(path, began - _ROUNDING)
    }


def _rename(files: dict[str, File], source: str, target: str) -> None:
    moved = [source] if source in files else [p for p in files if p.startswith(source + os.sep)]
    for path in moved:
        files[target + path.removeprefix(source)] = files.pop(path)


def _is_result(path: str, writer: Writer) -> bool:
    if writer.packages & _RECORD_KEEPERS or installed_package(path) or "__pycache__" in path:
        return False
    if writer.is_users or path.startswith(os.path.realpath(".") + os.sep):
        return True
    scratch = os.path.realpath(tempfile.gettempdir()), "/dev", "/proc", "/run"
    is_hidden = f"{os.sep}." in path  # a library's settings or cache, in the home folder
    return not (is_hidden or path.startswith(tuple(folder + os.sep for folder in scratch)))


def _is_new(path: str, since: float) -> bool:
    return os.path.isfile(path) and os.stat(path).st_ctime >= since
