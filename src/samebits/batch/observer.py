"""Watches one call of a model: what it computes from its inputs, and what it overwrites."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.batch.keeper import Keeper
from samebits.frameworks.torch.context import Context
from samebits.frameworks.torch.digest import is_dense
from samebits.frameworks.torch.operators import Operator, tensors_in
from samebits.kernels.modes import Mode, decompose
from samebits.probe.sites import Where

_operator = cache(Operator)


class Spot(NamedTuple):
    """Names the same call in runs of different batches."""

    op: str
    where: Where
    module: str | None
    nth: int


class Step(NamedTuple):
    spot: Spot
    inputs: list[int]  # earlier steps
    mark: Any


Look = Callable[[Spot, Tensor], Any]  # gives a step its mark, from its first result
Ambush = tuple[Spot, Callable[[Operator, Sequence[Any], dict[str, Any]], None]]  # before that call


class Observer(Mode):
    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or a compiled model would be tested as an eager one

    def __init__(
        self,
        keeper: Keeper,
        context: Context,
        inputs: Iterable[Tensor],
        look: Look | None,
        ambush: Ambush | None,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps: list[Step] = []
        self._keeper, self._context, self._look = keeper, context, look
        self._ambush = ambush
        self._counts: Counter[object] = Counter()
        self._token = object()
        for tensor in inputs:
            self._stamp(tensor, -1)

    def writers_of(self, tensors: Iterable[Tensor]) -> list[int]:
        """The steps that last wrote these. An input has -1."""
        return [step for _, step in filter(None, map(self._stamp_of, tensors)) if step is not None]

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
                    if is_dense(tensor) and not self._stamp_of(tensor):
                        self._keeper.before_write(tensor)
                for generator in (value for value in given if isinstance(value, torch.Generator)):
                    self._keeper.before_draw(generator)
                if self._ambush and self._ambush[0].op == operator.name:
                    wanted, spring = self._ambush
                    if self._next_spot(operator, tensors_in(given)) == wanted:
                        spring(operator, args, kwargs)
            result = func(*args, **kwargs)
            if not (operator.is_view or operator.only_reshapes):
                with torch._C._DisableTorchDispatch():
                    self._note(operator, tensors_in(given), [*tensors_in(result), *targets])
            return result

    def _next_spot(self, operator: Operator, inputs: list[Tensor]) -> Spot | None:
        """None for a call that owes nothing to the batch or to chance."""
        if not (operator.draws or self.writers_of(inputs)):
            return None
        where, module, _ = self._context.locate()
        return Spot(operator.name, where, module, self._counts[operator.name, where, module] + 1)

    def _note(self, operator: Operator, inputs: list[Tensor], results: list[Tensor]) -> None:
        sources, step = self.writers_of(inputs), None
        if (
            self._look
            and results
            and is_dense(results[0])
            and (spot := self._next_spot(operator, inputs))
        ):
            self._counts[spot[:3]], step = spot.nth, len(self.steps)
            mark = None if operator.allocates else self._look(spot, results[0])
            self.steps.append(Step(spot, [n for n in sources if n >= 0], mark))
        for tensor in results:
            self._stamp(tensor, step)

    def _stamp(self, tensor: Tensor, step: int | None) -> None:
        """Marks memory as made, or already kept, during this call."""
        if is_dense(tensor):
            tensor.untyped_storage()._samebits_step = self._token, step  # type: ignore[attr-defined]

    def _stamp_of(self, tensor: Tensor) -> tuple[object, int | None] | None:
        stamp = (
            getattr(tensor.untyped_storage(), "_samebits_step", None) if is_dense(tensor) else None
        )
        return stamp if stamp and stamp[0] is self._token else None
