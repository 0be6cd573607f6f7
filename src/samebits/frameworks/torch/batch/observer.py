"""Watches one call of a model: what it computes from its inputs, and what it overwrites."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.batch.saved_state import SavedState
from samebits.frameworks.torch.digest import is_dense
from samebits.frameworks.torch.geometry import Geometry, geometry_of
from samebits.frameworks.torch.kernels.modes import Mode, decompose
from samebits.frameworks.torch.recording.context import Context
from samebits.frameworks.torch.recording.operators import Operator, tensors_in
from samebits.probe.sites import Where

_operator = cache(Operator)


class Spot(NamedTuple):
    """The identity of one result of one call, which is the same in runs of different batches."""

    op: str
    where: Where
    module: str | None
    nth: int


class Step(NamedTuple):
    """One result of a call, and the earlier results that it was computed from."""

    spot: Spot
    inputs: list[int]  # earlier steps
    mark: Any  # what the `Marker` returned for it


Marker = Callable[[Spot, Tensor], Any]  # gives a step its mark, from its result
# A call, and a function that is given its arguments just before it runs.
Intercept = tuple[Spot, Callable[[Operator, Sequence[Any], dict[str, Any]], None]]


class Observer(Mode):
    """A dispatch mode that lists the steps of one call, and saves what the call overwrites."""

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Let compiled code run, or a compiled model would be tested as an eager one."""
        return True

    def __init__(
        self,
        saved_state: SavedState,
        context: Context,
        inputs: Iterable[Tensor],
        marker: Marker | None,
        intercept: Intercept | None,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps: list[Step] = []
        self._saved_state, self._context, self._marker = saved_state, context, marker
        self._intercept = intercept
        self._counts: Counter[object] = Counter()
        self._token = object()
        for tensor in inputs:
            self._stamp(tensor, -1)

    def writers_of(self, tensors: Iterable[Tensor]) -> list[int]:
        """Return the steps whose results these tensors may still hold. An input has -1."""
        parts = filter(None, map(self._stamps_of, tensors))
        return [step for stamps in parts for step in stamps.values() if step is not None]

    def __torch_dispatch__(
        self,
        func: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs, operator = kwargs or {}, _operator(func)
        given = [*args, *kwargs.values()]
        with torch._C.DisableTorchFunction():
            if operator.is_composite and not types and all(map(is_dense, tensors_in(given))):
                with self.again():
                    return decompose(func, *args, **kwargs)
            targets = operator.targets(args, kwargs) if operator.written else []
            with torch._C._DisableTorchDispatch():
                for tensor in targets:
                    if is_dense(tensor) and not self._stamps_of(tensor):
                        self._saved_state.before_write(tensor)
                for generator in (value for value in given if isinstance(value, torch.Generator)):
                    self._saved_state.before_draw(generator)
                if self._intercept and self._intercept[0].op == operator.name:
                    wanted, callback = self._intercept
                    if self._next_spot(operator, tensors_in(given)) == wanted:
                        callback(operator, args, kwargs)
            result = func(*args, **kwargs)
            if not (operator.is_view or operator.only_reshapes):
                with torch._C._DisableTorchDispatch():
                    self._note(operator, tensors_in(given), [*tensors_in(result), *targets])
            return result

    def _next_spot(self, operator: Operator, inputs: list[Tensor]) -> Spot | None:
        """Return the next result's spot, or None if it owes nothing to the batch or to chance."""
        if not (operator.draws or self.writers_of(inputs)):
            return None
        where, module, _ = self._context.locate()
        return Spot(operator.name, where, module, self._counts[operator.name, where, module] + 1)

    def _note(self, operator: Operator, inputs: list[Tensor], results: list[Tensor]) -> None:
        sources = [n for n in self.writers_of(inputs) if n >= 0]
        for tensor in {id(result): result for result in results if is_dense(result)}.values():
            step = None
            if self._marker and (spot := self._next_spot(operator, inputs)):
                self._counts[spot[:3]], step = spot.nth, len(self.steps)
                mark = None if operator.allocates else self._marker(spot, tensor)
                self.steps.append(Step(spot, sources, mark))
            self._stamp(tensor, step)

    def _stamp(self, tensor: Tensor, step: int | None) -> None:
        """Mark memory as made, or already saved, during this call."""
        if is_dense(tensor):
            storage = tensor.untyped_storage()
            # Beside a part, such as one gate of a recurrent cell, lies what was written before.
            stamps = (tensor.nbytes < storage.nbytes() and self._stamps_of(tensor)) or {}
            stamps[geometry_of(tensor)] = step
            storage._samebits_steps = self._token, stamps  # type: ignore[attr-defined]

    def _stamps_of(self, tensor: Tensor) -> dict[Geometry, int | None] | None:
        if not is_dense(tensor):
            return None
        token, stamps = getattr(tensor.untyped_storage(), "_samebits_steps", (None, None))
        return stamps if token is self._token else None
