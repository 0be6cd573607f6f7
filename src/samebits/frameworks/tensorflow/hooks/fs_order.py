"""`tf.io.gfile` lists folders from C++."""

from __future__ import annotations

from typing import Any

from tensorflow.python.lib.io import file_io

from samebits.causes.fs_order.inside import Inside
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe.patches import Function
from samebits.probe.session import Session


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    """Let the cause arrange the names that TensorFlow's listings and globs return."""

    def listing(original: Function, /, *args: Any) -> Any:
        return inside.arranged(list(original(*args)), lambda name: name)

    for name in "GetChildren", "GetMatchingFiles":
        session.patches.wrap(file_io._pywrap_file_io, name, listing)
