"""Keeps PyTorch's compilers from tripping over the probe's own functions."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import torch

from samebits.frameworks.torch.private_names import on_import
from samebits.probe.patches import Function, Patches
from samebits.probe.session import Session
from samebits.trace.events import Note

_NOTE = (
    "the program uses torch.compile: a compiled region is recorded at its boundary, so a "
    "difference is traced into it only if a check sees it race"
)


def keep_out_of_dynamo(session: Session) -> None:
    """Have Dynamo skip samebits's own files, and note in the trace that the program compiles."""

    def skip_our_files(rules: Any) -> None:
        if not any(f"{os.sep}samebits{os.sep}" in folder for folder in rules.SKIP_DIRS):
            rules.add("samebits")

    def note_compiling() -> None:
        if session.recorder is not None:
            session.recorder.once(Note(_NOTE))

    on_import(session.patches, "torch._dynamo.trace_rules", skip_our_files)
    if session.recorder is not None and session.recording.level == "ops":
        before_each_frame(note_compiling, session.patches)


def before_each_frame(callback: Callable[[], None], patches: Patches) -> None:
    """Call back whenever Dynamo is about to compile."""

    def compile_frame(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        callback()
        return original(*args, **kwargs)

    def wrap(module: Any) -> None:
        patches.wrap(module, "_compile", compile_frame)
        patches.wrap_if_present(module, "_fullgraph_capture_frame", compile_frame)  # for export

    on_import(patches, "torch._dynamo.convert_frame", wrap)


def pass_through(helper: Function, patches: Patches) -> None:
    """Have Dynamo take a function of one value for the identity, and not break its graph there."""

    def substitute(dynamo: Any) -> None:
        identity = eval("lambda value: value")  # in no file of ours, which Dynamo would skip
        dynamo.substitute_in_graph(helper, skip_signature_check=True)(identity)

    on_import(patches, "torch._dynamo", substitute)


def stand_in_for(op: str, wrapper: Function, patches: Patches) -> None:
    """Have TorchScript and Dynamo take a wrapper for the operation that it wraps."""
    torch.jit._builtins._register_builtin(wrapper, op)
    on_import(patches, "torch._dynamo", lambda dynamo: dynamo.allow_in_graph(wrapper))
