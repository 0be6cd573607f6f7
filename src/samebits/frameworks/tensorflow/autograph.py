"""Keeps AutoGraph, which rewrites the code that it traces, from hiding who made a call."""

from __future__ import annotations

from typing import Any

from tensorflow.python.autograph.impl import conversion
from tensorflow.python.autograph.pyct import loader

from samebits.probe import generated, sites
from samebits.probe.patches import Function, Patches


def attach(patches: Patches) -> None:
    """Make AutoGraph skip our functions, and map the lines that it generates to the user's."""
    patches.wrap(conversion, "is_unsupported", _is_left_alone)
    patches.wrap(loader, "load_ast", _load)
    generated.go_betweens.add(loader.__name__)


def _is_left_alone(original: Function, callee: Any, /) -> Any:
    # By its code, since a wrapper of ours carries the name and module of what it wraps.
    code = getattr(callee, "__code__", None) or getattr(type(callee).__call__, "__code__", None)
    return (code and sites.owners[code.co_filename][0] is sites.OURS) or original(callee)


def _load(load: Function, /, *args: Any, **kwargs: Any) -> Any:
    module, source, origins = load(*args, **kwargs)
    sites.originals[sites.owners[module.__file__][1]] = {
        written.lineno: (origin.loc.filename, origin.loc.lineno)
        for written, origin in (origins or {}).items()
    }
    return module, source, origins
