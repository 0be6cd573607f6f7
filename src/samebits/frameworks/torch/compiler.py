"""Keeps `torch.compile` from tracing the probe's own functions."""

from __future__ import annotations

from typing import Any

from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.trace.events import Note

_NOTE = (
    "the program uses torch.compile: fused kernels are not recorded, so a difference inside a "
    "compiled region shows where its result is next used"
)


def keep_out_of_dynamo(session: Session) -> None:
    def skip_our_files(rules: Any) -> None:
        rules.add("samebits")

    def compile_frame(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if session.recorder is not None and session.settings.level == "ops":
            session.recorder.once(Note(_NOTE))
        return original(*args, **kwargs)

    session.patches.on_import("torch._dynamo.trace_rules", skip_our_files)
    session.patches.on_import(
        "torch._dynamo.convert_frame", lambda module: session.patches.wrap(module, "_compile", compile_frame)
    )
