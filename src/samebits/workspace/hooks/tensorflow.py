"""Sees the files that TensorFlow writes from C++, for a process without the preloaded library."""

from __future__ import annotations

import glob
import os
from functools import partial
from typing import Any

from samebits.probe.patches import Function, Patches
from samebits.workspace import protocol
from samebits.workspace.hooks.client import Client, local_path


def hook(client: Client, patches: Patches) -> None:
    """Hook each of TensorFlow's modules as it is imported."""
    hooks = _Hooks(client)
    files = "lib.io.file_io"
    table: list[tuple[str, str, Function]] = [
        (files, "FileIO._prewrite_check", hooks.open),
        (files, "_pywrap_file_io.CopyFile", partial(hooks.write, 1)),
        (files, "_pywrap_file_io.RenameFile", hooks.rename),
        (files, "_pywrap_file_io.DeleteFile", hooks.remove),
        (files, "_pywrap_file_io.DeleteRecursively", hooks.remove),
        (files, "_pywrap_file_io.CreateDir", hooks.make_folders),
        (files, "_pywrap_file_io.RecursivelyCreateDir", hooks.make_folders),
        ("ops.gen_io_ops", "write_file", partial(hooks.write, 0)),
        ("lib.io.tf_record", "TFRecordWriter.__init__", partial(hooks.write, 1)),
        ("data.ops.dataset_ops", "DatasetV2.save", hooks.save_data_set),
        ("checkpoint.checkpoint", "TrackableSaver.save", partial(hooks.save, "file_prefix", 1)),
        ("training.saver", "Saver.save", partial(hooks.save, "save_path", 2)),
    ]
    for module, name, replacement in table:
        patches.on_import(f"tensorflow.python.{module}", partial(_wrap, patches, name, replacement))


def _wrap(patches: Patches, dotted: str, replacement: Function, module: Any) -> None:
    owner, _, name = dotted.rpartition(".")
    patches.wrap_if_present(getattr(module, owner, None) if owner else module, name, replacement)


class _Hooks:
    def __init__(self, client: Client) -> None:
        self._client = client

    def open(self, check: Function, file: Any, /) -> None:
        if not file._writable_file and file._write_check_passed:
            self._tell(protocol.UPDATE, file.name)
        check(file)

    def write(self, position: int, write: Function, /, *args: Any, **kwargs: Any) -> Any:
        named = kwargs.get("filename", kwargs.get("path"))
        self._tell(protocol.REWRITE, args[position] if len(args) > position else named)
        return write(*args, **kwargs)

    def rename(self, rename: Function, source: bytes, target: bytes, /, *args: Any) -> Any:
        if (old := _local(source)) and (new := _local(target)):
            self._client.tell(protocol.RENAME, old, new)
        return rename(source, target, *args)

    def remove(self, remove: Function, path: bytes, /) -> Any:
        if name := _local(path):
            for parent, folders, files in os.walk(name, topdown=False):
                for entry in files + folders:
                    self._tell(protocol.REMOVE, os.path.join(parent, entry))
            self._tell(protocol.REMOVE, name)
        return remove(path)

    def make_folders(self, make: Function, path: Any, /) -> Any:
        self._tell_of_folders(_local(path))
        return make(path)

    def save_data_set(self, save: Function, data: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        if folder := _local(path):
            self._tell_of_folders(folder)
            self._tell(protocol.REWRITE, os.path.join(folder, "snapshot.metadata"))
        return save(data, path, *args, **kwargs)

    def save(
        self, keyword: str, position: int, save: Function, /, *args: Any, **kwargs: Any
    ) -> Any:
        prefix = _local(args[position] if len(args) > position else kwargs.get(keyword))
        if prefix is None:
            return save(*args, **kwargs)
        named = kwargs.get("checkpoint_number", kwargs.get("global_step"))
        number = (*args[position + 1 :], named)[0]
        # A number that is still a tensor could be any.
        pattern = "" if number is None else f"-{number}" if isinstance(number, int) else "-*"
        start = glob.escape(prefix) + pattern
        paths = {path for end in (".index", ".data-*") for path in glob.glob(start + end)}
        if "*" not in pattern:
            paths |= {f"{prefix}{pattern}.index", f"{prefix}{pattern}.data-00000-of-00001"}
        self._tell_of_folders(os.path.dirname(prefix))
        with self._client.writing(*paths):
            return save(*args, **kwargs)

    def _tell(self, action: str, path: Any) -> None:
        if name := _local(path):
            self._client.tell(action, name)

    def _tell_of_folders(self, folder: str | None) -> None:
        if folder and not os.path.lexists(folder):
            self._tell_of_folders(os.path.dirname(folder))
            self._client.tell(protocol.CREATE, folder)


def _local(path: Any) -> str | None:
    return local_path(path._numpy_internal() if hasattr(path, "_numpy_internal") else path)
