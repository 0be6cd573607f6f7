"""Lets several parts of the adapter surround the calls of modules, each for as long as it needs."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from torch.nn import Module

from samebits.frameworks.torch import compiler
from samebits.probe.patches import Function, Patches

_USUAL_DEPTH = 16  # of calls within calls
_AS_DYNAMO_KNOWS_IT = "unpatched_nn_module_call_impl"


class ModuleCalls:
    """One wrapper for all watchers, which is in place only while there are any.

    It goes for good once the program compiles, since Dynamo would break its graphs at the wrapper.
    """

    def __init__(self, patches: Patches) -> None:
        self.has_ended = False
        self._watchers: list[Function] = []
        self._own = Patches()
        self._depth, self._deepest = 0, _USUAL_DEPTH
        patches.on_close(self._end)
        patches.wrap(Module, "compile", self._compile)
        compiler.before_each_frame(self._end, patches)
        patches.on_import("torch._dynamo.utils", self._hide_from)

    def watch(self, watcher: Function, is_wanted: bool = True) -> None:
        """Route calls through `watcher(run, module, *args, **kwargs)`, or no longer."""
        if self.has_ended or is_wanted == (watcher in self._watchers):
            return
        self._own.close()
        self._watchers = [w for w in self._watchers if w != watcher] + [watcher] * is_wanted
        if self._watchers:
            self._own.wrap(Module, "_call_impl", self._call)

    def _call(self, run: Function, /, *args: Any, **kwargs: Any) -> Any:
        for watcher in self._watchers:
            run = partial(watcher, run)
        self._depth += 1
        if self._depth > self._deepest:  # a module that calls itself must get as far as ever
            self._deepest = self._depth
            sys.setrecursionlimit(sys.getrecursionlimit() + 2 + 2 * len(self._watchers))
        try:
            return run(*args, **kwargs)
        finally:
            self._depth -= 1

    def _hide_from(self, dynamo: Any) -> None:
        """Dynamo notes the method as it is imported, and treats any other as the user's own."""
        if self._watchers and not self.has_ended and hasattr(dynamo, _AS_DYNAMO_KNOWS_IT):
            setattr(dynamo, _AS_DYNAMO_KNOWS_IT, vars(Module._call_impl)["__wrapped__"])

    def _compile(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._end()  # it takes hold of the method as it is now
        return original(*args, **kwargs)

    def _end(self) -> None:
        self.has_ended = True
        self._own.close()
