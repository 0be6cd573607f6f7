"""Sees the files that PyTorch, h5py and safetensors write from compiled code."""

from __future__ import annotations

import os
from typing import Any

from samebits.probe.patches import Function, Patches
from samebits.workspace import protocol
from samebits.workspace.hooks.client import Client, local_path


def hook_safetensors(client: Client, patches: Patches) -> None:
    """Announce the files that safetensors writes.

    It renames a temporary file with a system call of its own, which no preloading sees.
    """
    patches.on_import(
        "safetensors",
        lambda module: _hook_writer(client, patches, module, "serialize_file", "filename"),
    )


def hook_others(client: Client, patches: Patches) -> None:
    """Announce the files that PyTorch and h5py write, where the library is not preloaded."""

    def hook_torch_script(module: Any) -> None:
        _hook_writer(client, patches, module.ScriptModule, "save", "f")
        _hook_writer(client, patches, module.RecursiveScriptModule, "save", "f")
        _hook_writer(client, patches, module.ScriptFunction, "save", "filename")

    def hook_torch_save(module: Any) -> None:
        _hook_class(client, patches, module._open_zipfile_writer_file, "__exit__", "w")

    patches.on_import("h5py", lambda h5py: _hook_class(client, patches, h5py.File, "close", None))
    patches.on_import("torch.jit._script", hook_torch_script)
    patches.on_import("torch.serialization", hook_torch_save)


def _hook_writer(client: Client, patches: Patches, owner: Any, name: str, keyword: str) -> None:
    """Hook a function that writes the file named by its second argument."""

    def write(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        with client.writing(args[1] if len(args) > 1 else kwargs.get(keyword)):
            return original(*args, **kwargs)

    patches.wrap(owner, name, write)


def _hook_class(client: Client, patches: Patches, cls: type, closer: str, mode: str | None) -> None:
    """Hook a class of files that is made from `name` and, unless a mode is given here, `mode`."""

    def create(original: Function, file: Any, /, *args: Any, **kwargs: Any) -> None:
        chosen = mode or (*args[1:], kwargs.get("mode", "r"))[0]
        path = local_path((*args, kwargs.get("name"))[0])
        if path and chosen != "w" and os.path.isfile(path):
            client.tell(protocol.READ, os.path.realpath(path))
        if path and chosen != "r":
            action = protocol.REWRITE if chosen == "w" else protocol.UPDATE
            client.tell(action, os.path.realpath(path))
        original(file, *args, **kwargs)
        file._samebits_path = path and chosen != "r" and os.path.realpath(path)

    def close(original: Function, file: Any, /, *args: Any) -> Any:
        result = original(file, *args)
        if path := vars(file).pop("_samebits_path", None):
            client.tell(protocol.CLOSED, path)
        return result

    patches.wrap(cls, "__init__", create)
    patches.wrap(cls, closer, close)
