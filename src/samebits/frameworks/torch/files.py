"""PyTorch writes archives from C++, out of sight of Python's audit events."""

from __future__ import annotations

import torch

from samebits.probe.files import announce
from samebits.probe.patches import Patches


def announce_writes(patches: Patches) -> None:
    announce(patches, torch.serialization._open_zipfile_writer_file, "__init__", 1, "name", "w")
    announce(patches, torch.jit.ScriptModule, "save", 1, "f", "w")
    announce(patches, torch.jit._script.RecursiveScriptModule, "save", 1, "f", "w")
    announce(patches, torch.jit.ScriptFunction, "save", 1, "filename", "w")
