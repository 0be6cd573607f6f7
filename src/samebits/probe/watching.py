"""Records what a patch does wrong without a sign: a seed that comes twice, or a caught error."""

from __future__ import annotations

import ast
import builtins
import os
import sys
from collections import Counter
from functools import partial
from typing import Any

from samebits.probe import signals
from samebits.probe.rewriting import Rule, rewrite_on_load
from samebits.probe.session import Session, stable_bits
from samebits.probe.settings import SEED_WATCHER
from samebits.trace.events import PatchError, Seeded

_MOST = 1000  # seeds of one stream, or errors, that a process records
_ERROR_WATCHER = "__samebits_error__"
# What a wrong guess at a type or an argument raises.
_HANDLER = f"try: pass\nexcept (TypeError, AttributeError, NameError): {_ERROR_WATCHER}(); raise"
_NOT_WRAPPED = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom


class Watcher:
    """Gives the watched source its two builtins, and a handler around each patched statement."""

    def __init__(self, session: Session) -> None:
        self._session, self._lines = session, session.steering.patched_lines
        self._counts = Counter[tuple[str, str]]()
        session.patches.set(builtins, SEED_WATCHER, self._seed)
        session.patches.set(builtins, _ERROR_WATCHER, self._error)
        for file in {place.file for place in self._lines}:
            lines = {place.line for place in self._lines if place.file == file}
            rule = Rule(partial(is_file, file), partial(_with_handlers, lines))
            rewrite_on_load(session.patches, rule, signals.for_all_runs(session.control))

    def _seed(self, stream: str, seed: Any) -> Any:
        self._record(
            stream, Seeded(stream, stable_bits(int(seed) if hasattr(seed, "__index__") else seed))
        )
        return seed

    def _error(self) -> None:
        _, error, traceback = sys.exc_info()
        assert traceback is not None
        file, line = os.path.realpath(traceback.tb_frame.f_code.co_filename), traceback.tb_lineno
        if (file, line) in self._lines:  # and not in the body of a patched `for` or `if`
            self._record("", PatchError(file, line, f"{type(error).__name__}: {error}"))

    def _record(self, stream: str, event: Seeded | PatchError) -> None:
        self._counts[key := (self._session.name, stream)] += 1
        if self._session.recorder and self._counts[key] <= _MOST:
            self._session.recorder.event(event)


def is_file(path: str, name: str) -> bool:
    """Tell whether the name under which code is loaded leads to this real path."""
    return os.path.realpath(name) == path


def _with_handlers(lines: set[int], tree: ast.Module) -> ast.Module:
    for node in list(ast.walk(tree)):
        for block in (getattr(node, name, None) for name in ("body", "orelse", "finalbody")):
            for index, each in enumerate(block if isinstance(block, list) else ()):
                last = (
                    max(each.body[0].lineno - 1, each.lineno)
                    if hasattr(each, "body")
                    else each.end_lineno
                )
                is_patched = any(each.lineno <= line <= last for line in lines)
                if is_patched and not isinstance(each, _NOT_WRAPPED):
                    handled: Any = ast.parse(_HANDLER).body[0]
                    for part in ast.walk(handled):
                        ast.copy_location(part, each)
                    handled.body, block[index] = [each], handled  # type: ignore[index]
    return tree
