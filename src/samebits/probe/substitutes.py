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
from samebits.probe.session import Session, stable_bits
from samebits.probe.settings import SEED_WATCHER, copy_of
from samebits.trace.events import Seeded

_MOST_SEEDS = 1000  # that are recorded of one stream in one process


class Substitutes:
    """Hooks the loading of code, and the reading of source by which frameworks compile it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._numbers = {path: n for n, (path, _) in enumerate(session.steering.substitutes)}
        self._names = {os.path.basename(path) for path in self._numbers}
        self._seeds: dict[tuple[str, str], int] = {}
        patches = session.patches
        for path in self._numbers:
            rule = Rule(partial(_is_file, path), partial(self._loaded, path))
            rewrite_on_load(patches, rule, signals.for_all_runs(session.control))
        patches.wrap(builtins, "open", self._open)
        patches.wrap(io, "open", self._open)
        patches.on_import(
            "tokenize", lambda module: patches.wrap(module, "_builtin_open", self._open)
        )
        patches.set(builtins, SEED_WATCHER, self._watch_seed)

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

    def _watch_seed(self, stream: str, seed: Any) -> Any:
        key = self._session.name, stream
        self._seeds[key] = self._seeds.get(key, 0) + 1
        if self._session.recorder and self._seeds[key] <= _MOST_SEEDS:
            plain = int(seed) if hasattr(seed, "__index__") else seed
            self._session.recorder.event(Seeded(stream, stable_bits(plain)))
        return seed


def _is_file(path: str, name: str) -> bool:
    return os.path.realpath(name) == path
