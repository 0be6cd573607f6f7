"""Sees the files that PyTorch, h5py and safetensors write from compiled code."""

from __future__ import annotations

import os
from typing import Any

from samebits.probe.patches import Function, Patches
from samebits.workspace import protocol
from samebits.workspace.hooks.client import Client, local_path


def hook_safetensors(client: Client, patches: Patches) -> None:
    """It renames a temporary file with a system call of its own, which no preloading sees."""
    patches.on_import(
        "safetensors", lambda module: _writer(client, patches, module, "serialize_file", "filename")
    )


def hook_others(client: Client, patches: Patches) -> None:
    """For a process without the preloaded library."""

    def hook_torch_script(module: Any) -> None:
        _writer(client, patches, module.ScriptModule, "save", "f")
        _writer(client, patches, module.RecursiveScriptModule, "save", "f")
        _writer(client, patches, module.ScriptFunction, "save", "filename")

    patches.on_import("h5py", lambda h5py: _file_class(client, patches, h5py.File, "close", None))
    patches.on_import("torch.jit._script", hook_torch_script)
    patches.on_import(
        "torch.serialization",
        lambda module: _file_class(
            client, patches, module._open_zipfile_writer_file, "__exit__", "w"
        ),
    )


def _writer(client: Client, patches: Patches, owner: Any, name: str, keyword: str) -> None:
    """For a function that writes the file named by its second argument."""

    def write(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        with client.writing(args[1] if len(args) > 1 else kwargs.get(keyword)):
            return original(*args, **kwargs)

    patches.wrap_if_present(owner, name, write)


def _file_class(client: Client, patches: Patches, cls: type, closer: str, mode: str | None) -> None:
    """For a class made from `name` and, unless a mode is given here, `mode`."""

    def create(original: Function, file: Any, /, *args: Any, **kwargs: Any) -> None:
        chosen = mode or (*args[1:], kwargs.get("mode", "r"))[0]
        path = local_path((*args, kwargs.get("name"))[0])
        if path and chosen != "w" and os.path.isfile(path):
            client.tell(protocol.READ, os.path.realpath(path))
        if path and chosen != "r":
            client.tell(
                protocol.REWRITE if chosen == "w" else protocol.UPDATE, os.path.realpath(path)
            )
        original(file, *args, **kwargs)
        file._samebits_path = path and chosen != "r" and os.path.realpath(path)

    def close(original: Function, file: Any, /, *args: Any) -> Any:
        result = original(file, *args)
        if path := vars(file).pop("_samebits_path", None):
            client.tell(protocol.CLOSED, path)
        return result

    patches.wrap(cls, "__init__", create)
    patches.wrap(cls, closer, close)
