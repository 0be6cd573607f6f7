"""Runs a patched copy of a file in its place, under the file's own name."""

from __future__ import annotations

import ast
import builtins
import io
import os
from functools import partial
from typing import Any

from samebits.probe import signals
from samebits.probe.patches import Function
from samebits.probe.rewriting import Rule, rewrite_on_load
from samebits.probe.session import Session
from samebits.probe.settings import copy_of
from samebits.probe.watching import Watcher, is_file


class Substitutes:
    """Hooks the loading of code, and the reading of source by which frameworks compile it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._numbers = {path: n for n, (path, _) in enumerate(session.steering.substitutes)}
        self._names = {os.path.basename(path) for path in self._numbers}
        patches = session.patches
        for path in self._numbers:
            rule = Rule(partial(is_file, path), partial(self._loaded, path))
            rewrite_on_load(patches, rule, signals.for_all_runs(session.control))
        patches.wrap(builtins, "open", self._open)
        patches.wrap(io, "open", self._open)
        patches.on_import(
            "tokenize", lambda module: patches.wrap(module, "_builtin_open", self._open)
        )
        if session.steering.patched_lines:
            Watcher(session)

    def _loaded(self, path: str, tree: ast.Module) -> ast.Module:
        signals.send(self._session.control, f"{self._numbers[path]}{signals.SUBSTITUTED}")
        return tree

    def _open(
        self, original: Function, /, file: Any, mode: str = "r", *args: Any, **kwargs: Any
    ) -> Any:
        if mode in ("r", "rb", "rt") and isinstance(file, str | os.PathLike):
            name = os.fsdecode(file)
            is_likely = name.endswith(".py") or os.path.basename(name) in self._names
            if is_likely and (number := self._numbers.get(os.path.realpath(name))) is not None:
                file = copy_of(number, self._session.control)
        return original(file, mode, *args, **kwargs)
