"""PyTorch writes archives from C++, out of sight of Python's audit events."""

from __future__ import annotations

import torch

from samebits.probe.file_events import announce_class, announce_writer
from samebits.probe.patches import Patches


def announce_writes(patches: Patches) -> None:
    announce_class(patches, torch.serialization._open_zipfile_writer_file, "__exit__", "w")
    announce_writer(patches, torch.jit.ScriptModule, "save", "f")
    announce_writer(patches, torch.jit._script.RecursiveScriptModule, "save", "f")
    announce_writer(patches, torch.jit.ScriptFunction, "save", "filename")
