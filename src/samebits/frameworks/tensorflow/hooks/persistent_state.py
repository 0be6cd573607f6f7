"""TensorFlow reads files from C++, out of sight of Python's audit events."""

from __future__ import annotations

import glob
import os
from functools import partial
from typing import Any

from tensorflow.python.checkpoint.checkpoint import TrackableSaver
from tensorflow.python.lib.io import file_io
from tensorflow.python.training.saver import Saver

from samebits.causes.persistent_state.inside import READ, Inside
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe.patches import Function
from samebits.probe.session import Session


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    """Tell the cause of the files and checkpoints that are read, if earlier runs left any files."""

    def read(check: Function, file: Any, /) -> None:
        if not file._read_buf:
            inside.notice(file.name, READ)
        check(file)

    def restore(position: int, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        prefix = args[position] if len(args) > position else kwargs.get("save_path")
        if isinstance(prefix, (str, bytes, os.PathLike)):
            start = glob.escape(os.fsdecode(prefix))
            for path in glob.glob(f"{start}.index") + glob.glob(f"{start}.data-*"):
                inside.notice(path, READ)
        return original(*args, **kwargs)

    if session.supervision.leftovers:
        session.patches.wrap(file_io.FileIO, "_preread_check", read)
        session.patches.wrap(TrackableSaver, "restore", partial(restore, 1))
        session.patches.wrap(Saver, "restore", partial(restore, 2))
