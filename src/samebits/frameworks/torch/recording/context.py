"""Finds the user's line, the module and the phase of whatever is running now."""

from __future__ import annotations

import inspect
import os
import sys
import threading
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any

import torch

from samebits.probe.sites import FRAMEWORK, LIBRARY, OURS, USER, Where, owners
from samebits.trace.events import Phase

Location = tuple[Where, str | None, Phase | None]

_MODULE_CALL = torch.nn.Module._wrapped_call_impl.__code__
STEP = torch.optim.Optimizer.profile_hook_step(lambda: None).__code__
_ENGINE = torch.autograd.graph._engine_run_backward.__code__
_DATA_FOLDER = os.path.dirname(os.path.realpath(torch.utils.data.__file__)) + os.sep
_LABEL = "samebits"
_RESUMES = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_NO_NUMBER = 2**64 - 1  # of a node that only accumulates a gradient
_RING = 1 << 17  # autograd nodes whose forward line is remembered

_where = cache(Where)  # several times cheaper than making one
_node_of = vars(torch._C.TensorBase)["grad_fn"].__get__  # unseen by a subclass
_current_node = torch._C._current_autograd_node
_next_sequence_number = torch._C._autograd._get_sequence_nr


@cache
def _loads_data(path: str) -> bool:
    return path.startswith(_DATA_FOLDER)


def run_closure(closure: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call an optimizer's closure. This frame shows that the model has control again."""
    return closure(*args, **kwargs)


class _Known:
    """The location of all that one frame of the framework calls, kept as that frame's `f_trace`.

    It thus lasts just as long as the frame, and keeps none of its variables alive.
    """

    __slots__ = "context", "location"

    def __init__(self, context: Context, location: Location) -> None:
        self.context, self.location = context, location

    def __call__(self, *event: object) -> None:
        """Trace nothing, should a debugger begin."""


class _ForwardLines:
    """The location of each recent autograd node of one thread, by sequence number."""

    def __init__(self) -> None:
        self.newest = -1
        self._numbers = array("q")
        self._locations: list[Location | None] = []
        self._distinct: dict[Location, Location] = {}
        self._previous: Location | None = None

    def add(self, newest: int, location: Location) -> None:
        if not self._numbers:  # most threads make no node
            self._numbers, self._locations = array("q", [-1]) * _RING, [None] * _RING
        location = self._distinct.setdefault(location, location)
        # Nodes in a gap were made after the previous kernel, by the same operation.
        for number in range(max(self.newest + 1, newest - 8), newest + 1):
            self._numbers[number % _RING] = number
            self._locations[number % _RING] = location if number == newest else self._previous
        self.newest, self._previous = newest, location

    def get(self, number: int) -> Location | None:
        is_known = self._numbers and self._numbers[number % _RING] == number
        return self._locations[number % _RING] if is_known else None


class _Thread(threading.local):
    """What each thread has for itself."""

    location: Location  # of its last operation
    results: list[weakref.ref[torch.Tensor]]

    def __init__(self, all_lines: weakref.WeakSet[_ForwardLines]) -> None:
        self.lines = _ForwardLines()
        all_lines.add(self.lines)


class Context:
    """Where the program is: how far training has come, and which line made each autograd node."""

    def __init__(self) -> None:
        self.training_began = False
        self.after_backward = False
        self.is_capturing = 0  # a CUDA graph; it counts, since Inductor nests one block in another
        self._has_labels = False
        self._callers: list[_ForwardLines] = []  # of the backward passes in progress
        self._module_names: dict[int, str] = {}
        self._forward_lines: weakref.WeakSet[_ForwardLines] = weakref.WeakSet()
        self._thread = _Thread(self._forward_lines)

    def locate(self, start: FrameType | None = None) -> Location:
        """Return the line, the module and the phase of a frame, by default the caller's caller.

        The phase is None where only `settle_phase` can tell.
        """
        frame, thread = start or sys._getframe(2), self._thread
        if (node := _current_node()) is not None:
            return self._locate_backward(node, frame)
        if self._has_labels:
            self.label_last_results()
        location = thread.location = self._walk_and_keep(frame)
        if (newest := _next_sequence_number() - 1) > thread.lines.newest:
            thread.lines.add(newest, location)
        return location

    def follow(self, results: Iterable[torch.Tensor]) -> None:
        """Remember a side thread's latest results, to label their autograd nodes with the line.

        Such a thread numbers its nodes apart, so their numbers do not tell the line.
        """
        if _current_node() is None:
            self._has_labels = True
            self._thread.results = [weakref.ref(tensor) for tensor in results]

    def label_last_results(self) -> None:
        """Label the nodes of the remembered results, which exist only after their operation."""
        for reference in vars(self._thread).pop("results", ()):
            if (tensor := reference()) is not None and (node := _node_of(tensor)):
                node.metadata.setdefault(_LABEL, self._thread.location)

    @contextmanager
    def calling_backward(self) -> Iterator[None]:
        """Mark this thread as running a backward pass, so that its forward lines are preferred."""
        lines = self._thread.lines
        self._callers.append(lines)
        try:
            yield
        finally:
            self._callers.remove(lines)

    def settle_phase(self, learned: bool, needs_grad: bool) -> Phase:
        """Infer the phase of a call whose stack shows none, from what its inputs derive from."""
        if needs_grad and torch.is_grad_enabled():
            return "forward"
        if learned and self.after_backward:
            return "optimizer"  # clipping, or an update written by hand
        if not self.training_began:
            return "setup"
        return "forward" if learned else "data"

    def _locate_backward(self, node: Any, frame: FrameType) -> Location:
        if frame.f_code is not _ENGINE:
            where, module, _ = self._walk(frame, inside_engine=True)
            if where.file is not None:  # a hook or a backward function of the user's is running
                return where, module, "backward"
        label = node.metadata.get(_LABEL) if self._has_labels else None
        where, module, _ = (
            label or self._forward_of(node._sequence_nr()) or self._walk_and_keep(frame)
        )
        return where, module, "backward"

    def _forward_of(self, number: int) -> Location | None:
        # Each thread numbers its own nodes, and a GPU's backward pass runs on a thread of its own.
        own = self._thread.lines
        if own in self._callers and (location := own.get(number)):
            return location
        if number == _NO_NUMBER:
            return None
        candidates = [*reversed(self._callers), own, *self._forward_lines]
        return next(filter(None, (lines.get(number) for lines in candidates)), None)

    def _walk_and_keep(self, frame: FrameType) -> Location:
        """An optimizer's step or a backward pass calls dozens of operations from one frame."""
        if type(known := frame.f_trace) is _Known and known.context is self:
            return known.location
        location, code = self._walk(frame), frame.f_code
        if (
            known is None
            and owners[code.co_filename][0] is FRAMEWORK
            and not code.co_flags & _RESUMES
        ):
            frame.f_trace = _Known(self, location)
        return location

    def _walk(self, start: FrameType, inside_engine: bool = False) -> Location:
        file = line = library = module = None
        phase: Phase | None = None
        in_closure = False
        frame: FrameType | None = start
        while frame is not None:
            code = frame.f_code
            owner, path = owners[code.co_filename]
            if owner is FRAMEWORK:
                if code is _MODULE_CALL:
                    if module is None:
                        module = self._name_of(frame)
                    if file is not None:
                        break
                elif code is _ENGINE and inside_engine:
                    break
                elif phase is None:
                    if code is STEP and not in_closure:
                        phase = "optimizer"
                    elif _loads_data(path):
                        phase = "data"
            elif owner is OURS:
                in_closure = in_closure or code is run_closure.__code__
            elif file is None:
                if owner is USER:
                    file, line = path, frame.f_lineno
                elif owner is LIBRARY and library is None:
                    library = f"{path}:{frame.f_lineno}"
            frame = frame.f_back
        if phase is None and module is not None:
            phase, self.after_backward = "forward", False
        self.training_began |= phase is not None
        return _where(file, line, library), module, phase

    def _name_of(self, frame: FrameType) -> str:
        module = frame.f_locals["self"]
        if (name := self._module_names.get(id(module))) is None:
            for root in reversed(_modules_on_stack(frame)):
                if id(root) not in self._module_names:
                    self._name_tree(root)
            name = self._module_names[id(module)]
        return name

    def _name_tree(self, root: torch.nn.Module) -> None:
        for name, module in root.named_modules():
            if id(module) not in self._module_names:
                weakref.finalize(module, self._module_names.pop, id(module), None).atexit = False
            self._module_names[id(module)] = name or type(module).__name__


def _modules_on_stack(start: FrameType) -> list[torch.nn.Module]:
    modules = []
    frame: FrameType | None = start
    while frame is not None:
        if frame.f_code is _MODULE_CALL:
            modules.append(frame.f_locals["self"])
        frame = frame.f_back
    return modules
