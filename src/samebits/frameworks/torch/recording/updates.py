"""Sees the updates that a program writes by hand, which are its steps if no optimizer takes any.

An update is over when the tensors that got gradients have changed, and the program goes on to
another backward pass, reads a value or ends. That needs no dispatch mode, so both levels count
alike. Digests show the change, since a write through `.data` leaves no other sign.
"""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.recording import descent
from samebits.frameworks.torch.recording.outcomes import Outcomes, inspecting
from samebits.frameworks.torch.recording.states import generator_states
from samebits.probe import sites
from samebits.probe.recorder import Recorder
from samebits.probe.session import Session
from samebits.probe.sites import Where
from samebits.trace import events
from samebits.trace.digest import of_values

_TRIES = 3  # that one line's new tensors get, to show that they are the old ones updated

Series = tuple[Where, tuple[torch.Size, ...]]  # the backward passes of one line, on like tensors


class _Awaited(NamedTuple):
    """A tensor that has a gradient, as the backward pass found it."""

    tensor: Callable[[], Tensor | None]
    digest: int
    version: int


class HandUpdates:
    """Follows the tensors that get gradients, until an optimizer begins its first step."""

    def __init__(
        self, session: Session, outcomes: Outcomes, owned: Callable[[], set[int] | None]
    ) -> None:
        """`owned` gives the ids of all optimizers' parameters, or None if there is no optimizer."""
        self._session, self._outcomes, self._owned = session, outcomes, owned
        self.is_following = True
        self._recorder: Recorder | None = None  # a forked child has another, and begins anew

    def _begin(self, recorder: Recorder) -> None:
        self._recorder, self._steps = recorder, 0
        self._awaited: dict[int, _Awaited] = {}
        self._alive: list[Tensor] = []  # or the last update would be lost with its function
        self._rows = 0  # when the last backward pass ended
        self._series: Series = Where(), ()
        self._slope: descent.Slope | None = None
        self._tries: Counter[Series] = Counter()
        self._rebound: set[Series] = set()  # whose tensors are new at each step
        recorder.closing_events.insert(0, self._at_end)

    def stop(self) -> None:
        """Leave the steps to an optimizer from now on."""
        self.is_following, self._awaited, self._alive = False, {}, []

    @contextmanager
    def backward(self, roots: Sequence[Any], inputs: Sequence[Any]) -> Iterator[list[Any]]:
        """Surround a backward pass. The gradients that it returns are to be added to the list."""
        gradients: list[Any] = []
        trained: list[Tensor] = []
        if recorder := self._own_recorder():
            is_nested = torch._C._current_graph_task_id() != -1  # as under checkpointing
            with inspecting(self._session):
                trained = self._trained_by(roots, inputs, is_nested)
            if trained and not is_nested:
                self._finish_before(trained, recorder)
            with inspecting(self._session):
                self._await(trained)
        yield gradients
        if recorder and trained:
            self._rows = recorder.rows
        if not trained or is_nested:
            return
        sketches = self._outcomes.sketches
        is_sized, needs_slope = sketches.is_due() and self._owned() is None, self._needs_slope()
        if is_sized or needs_slope:
            with inspecting(self._session), torch._C._DisableFuncTorch():
                pairs = zip(inputs, gradients, strict=False)
                given = {id(_bare(t)): g for t, g in pairs if isinstance(t, Tensor)}
                slopes = [given.get(id(t), t.grad if t.is_leaf else None) for t in trained]
                slopes = [_bare(gradient) for gradient in slopes]
                if needs_slope:
                    self._slope = descent.slope_of(trained, slopes)
                if is_sized:
                    sketches.gradients(trained, slopes)

    def before_read(self, may_stop: bool) -> None:
        """Record the update that the program has made, unless it may be in the middle of it."""
        if not (self._recorder and self._awaited and (recorder := self._own_recorder())):
            return
        is_over = False
        with inspecting(self._session):
            is_over = torch._C._current_graph_task_id() == -1 and all(self._changes())
        if is_over and self._record_update() and may_stop:
            recorder.stop_after_read()

    def _own_recorder(self) -> Recorder | None:
        recorder = self._outcomes.recorder()
        # On a GPU the engine has a thread of its own, which runs the nested passes.
        is_nested = torch._C._current_graph_task_id() != -1
        if not (self.is_following and recorder and (recorder.on_main_thread() or is_nested)):
            return None
        if recorder is not self._recorder:
            self._begin(recorder)
        return recorder

    def _trained_by(
        self, roots: Sequence[Any], inputs: Sequence[Any], is_nested: bool
    ) -> list[Tensor]:
        """Return what an update could change. Beside a model, a bare tensor is only an input."""
        leaves = _leaves_behind(roots)
        if (owned := self._owned()) is not None:
            found = [leaf for leaf in leaves if id(leaf) in owned]
        elif (
            not (found := [leaf for leaf in leaves if isinstance(leaf, Parameter)])
            and not is_nested
        ):
            found = [_bare(t) for t in inputs if isinstance(t, Tensor)] or leaves
        return [tensor for tensor in found if digest.is_dense(digest.local_part(tensor))]

    def _finish_before(self, trained: list[Tensor], recorder: Recorder) -> None:
        """Record the update that came before a backward pass through these tensors, if one did."""
        has_changed = is_rebound = False
        with inspecting(self._session), torch._C._DisableFuncTorch():
            series = sites.locate(), tuple(tensor.shape for tensor in trained)
            has_changed = any(self._changes())
            if self._awaited and not has_changed and series == self._series:
                is_rebound = self._is_rebound(trained)
        if is_rebound:
            self._record(trained)
        elif has_changed:
            self._record_update()
        if self._steps:  # the last may have been recorded where halting was not allowed
            recorder.stop_if_due()
        # Gradients accumulate in a model, but each pass may have another input.
        self._awaited = {n: a for n, a in self._awaited.items() if type(a.tensor()) is Parameter}
        self._series = series

    def _is_rebound(self, trained: list[Tensor]) -> bool:
        """Tell whether new tensors stand for the last pass's, and are not just other inputs."""
        known = [self._awaited.get(id(tensor)) for tensor in trained]
        if any(old and old.tensor() is new for old, new in zip(known, trained, strict=True)):
            return False
        if self._series not in self._rebound and self._slope:
            self._tries[self._series] += 1
            if descent.is_exactly_down(self._slope, trained):
                self._rebound.add(self._series)
        return self._series in self._rebound

    def _await(self, trained: list[Tensor]) -> None:
        digests = [digest.of_tensor(tensor) for tensor in trained]
        for tensor, found in zip(trained, digests, strict=True):
            self._awaited[id(tensor)] = _Awaited(weakref.ref(tensor), int(found), tensor._version)
        self._alive = self._awaited_tensors() if self._steps else []

    def _needs_slope(self) -> bool:
        self._slope = None
        return not self._steps and self._tries[self._series] < _TRIES

    def _awaited_tensors(self) -> list[Tensor]:
        return [t for awaited in self._awaited.values() if (t := awaited.tensor()) is not None]

    def _changes(self) -> Iterator[bool]:
        """Yield whether each awaited tensor has changed, beginning with the cheapest to tell."""
        tensors = sorted(self._awaited_tensors(), key=Tensor.numel)
        yield from [False] * (not tensors)
        for tensor in tensors:
            _, before, version = self._awaited[id(tensor)]
            yield tensor._version != version or int(digest.of_tensor(tensor)) != before

    def _record_update(self) -> bool:
        """Record the change of the awaited tensors as a step, and tell whether it was one."""
        # An optimizer's first step may be yet to come, after a climb such as that of SAM.
        if not self._steps and self._owned() is not None:
            is_down = False
            with inspecting(self._session):
                is_down = self._slope is not None and descent.has_gone_down(self._slope)
            if not is_down:
                self.stop()
                return False
        self._record(self._awaited_tensors())
        return True

    def _record(self, tensors: list[Tensor]) -> None:
        recorder = self._recorder
        assert recorder is not None
        if self._session.recording.describes:  # by this `diff` finds where a run was resumed
            start = of_values(sorted(awaited.digest for awaited in self._awaited.values()))
            parts: dict[str, int | str] = {f"{events.PARAMETERS}:{events.BY_HAND}": start}
            with inspecting(self._session):
                parts = ({} if self._steps else parts) | generator_states()
            recorder.with_next(events.State(recorder.mark.steps, parts))
        self._awaited, self._alive, self._steps = {}, [], self._steps + 1
        with torch._C._DisableFuncTorch():
            self._outcomes.record_update(tensors, self._steps - 1, self._series[0], self._rows)

    def _at_end(self) -> list[events.Event]:
        has_changed = False
        if self._recorder and not self._recorder.is_cut and self._own_recorder():
            with inspecting(self._session):
                has_changed = any(self._changes())
        if has_changed:
            self._record_update()
        return []


def _leaves_behind(roots: Sequence[Any]) -> list[Tensor]:
    """Return the leaves of the graph that ends in these tensors or edges."""
    nodes = [root.grad_fn if isinstance(root, Tensor) else root.node for root in roots]
    seen, leaves = {None, *nodes}, []
    for node in nodes:
        if (leaf := getattr(node, "variable", None)) is not None and isinstance(leaf, Tensor):
            leaves.append(_bare(leaf))
        for earlier, _ in node.next_functions if node is not None else ():
            if earlier not in seen:
                seen.add(earlier)
                nodes.append(earlier)
    return leaves


def _bare(tensor: Any) -> Any:
    """Return the program's own tensor, which `torch.func` wraps anew at each call."""
    while tensor is not None and torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor
