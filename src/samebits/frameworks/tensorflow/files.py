"""TensorFlow reads and writes files from C++, out of sight of Python's audit events."""

from __future__ import annotations

import glob
import os
import sys
from functools import partial
from typing import Any

from tensorflow.python.checkpoint.checkpoint import TrackableSaver
from tensorflow.python.data.ops.dataset_ops import DatasetV2
from tensorflow.python.framework import ops
from tensorflow.python.lib.io import file_io
from tensorflow.python.ops import gen_io_ops
from tensorflow.python.training.saver import Saver

from samebits.probe.file_events import CLOSED
from samebits.probe.patches import Function, Patches

_HERE = -1  # in an audit event: not relative to a folder's descriptor


def announce_writes(patches: Patches) -> None:
    native = file_io._pywrap_file_io
    patches.wrap(file_io.FileIO, "_prewrite_check", _open)
    patches.wrap(file_io.FileIO, "_preread_check", _read)
    patches.wrap(native, "CopyFile", partial(_writes, 1))
    patches.wrap(native, "RenameFile", _rename)
    for name in "DeleteFile", "DeleteRecursively":
        patches.wrap(native, name, _remove)
    for name in "CreateDir", "RecursivelyCreateDir":
        patches.wrap(native, name, _make_folders)
    patches.wrap(gen_io_ops, "write_file", partial(_writes, 0))
    patches.set(sys.modules["tensorflow"].io, "write_file", gen_io_ops.write_file)
    patches.wrap(sys.modules["tensorflow"].io.TFRecordWriter, "__init__", partial(_writes, 1))
    patches.wrap(DatasetV2, "save", _save_data_set)
    patches.wrap(TrackableSaver, "save", partial(_save, "file_prefix", 1))
    patches.wrap(Saver, "save", partial(_save, "save_path", 2))
    patches.wrap(TrackableSaver, "restore", partial(_restore, 1))
    patches.wrap(Saver, "restore", partial(_restore, 2))


def _local(path: Any) -> str | None:
    path = path._numpy_internal() if isinstance(path, ops.EagerTensor) else path
    if not isinstance(path, (str, bytes, os.PathLike)):
        return None
    name = os.fsdecode(path).removeprefix("file://")
    return None if "://" in name else os.path.abspath(name)


def _announce(path: Any, flags: int = os.O_WRONLY) -> None:
    if name := _local(path):
        sys.audit("open", name, None, flags)


def _open(check: Function, file: Any, /) -> None:
    if not file._writable_file and file._write_check_passed:
        _announce(file.name)
    check(file)


def _read(check: Function, file: Any, /) -> None:
    if not file._read_buf:
        _announce(file.name, os.O_RDONLY)
    check(file)


def _writes(position: int, write: Function, /, *args: Any, **kwargs: Any) -> Any:
    _announce(
        args[position] if len(args) > position else kwargs.get("filename", kwargs.get("path"))
    )
    return write(*args, **kwargs)


def _rename(rename: Function, source: bytes, target: bytes, /, *args: Any) -> Any:
    if _local(source) and _local(target):
        sys.audit("os.rename", _local(source), _local(target), _HERE, _HERE)
    return rename(source, target, *args)


def _remove(remove: Function, path: bytes, /) -> Any:
    if name := _local(path):
        for parent, folders, files in os.walk(name, topdown=False):
            for entry in files + folders:
                sys.audit("os.remove", os.path.join(parent, entry), _HERE)
        sys.audit("os.remove", name, _HERE)
    return remove(path)


def _make_folders(make: Function, path: Any, /) -> Any:
    _announce_folders(_local(path))
    return make(path)


def _announce_folders(folder: str | None) -> None:
    if folder and not os.path.lexists(folder):
        _announce_folders(os.path.dirname(folder))
        sys.audit("os.mkdir", folder, 0o777, _HERE)


def _save_data_set(save: Function, data: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
    if folder := _local(path):
        _announce_folders(folder)
        _announce(os.path.join(folder, "snapshot.metadata"))
    return save(data, path, *args, **kwargs)


def _parts_of(prefix: str, pattern: str) -> list[str]:
    return [
        p for end in (".index", ".data-*") for p in glob.glob(glob.escape(prefix) + pattern + end)
    ]


def _save(keyword: str, position: int, save: Function, /, *args: Any, **kwargs: Any) -> Any:
    if (prefix := _local(args[position] if len(args) > position else kwargs.get(keyword))) is None:
        return save(*args, **kwargs)
    number = (*args[position + 1 :], kwargs.get("checkpoint_number", kwargs.get("global_step")))[0]
    # A number that is still a tensor could be any.
    pattern = "" if number is None else f"-{number}" if isinstance(number, int) else "-*"
    paths = _parts_of(prefix, pattern)
    if "*" not in pattern:
        paths += [f"{prefix}{pattern}.index", f"{prefix}{pattern}.data-00000-of-00001"]
    _announce_folders(os.path.dirname(prefix))
    for path in paths:
        _announce(path)
    result = save(*args, **kwargs)
    for path in paths:
        sys.audit(CLOSED, path)
    return result


def _restore(position: int, restore: Function, /, *args: Any, **kwargs: Any) -> Any:
    prefix = _local(args[position] if len(args) > position else kwargs.get("save_path"))
    for path in _parts_of(prefix, "") if prefix else ():
        _announce(path, os.O_RDONLY)
    return restore(*args, **kwargs)
