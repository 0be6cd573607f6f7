"""Notes at each step what a checkpoint must restore, so that `diff` can tell what one did not.

It runs for whole trainings, so one small parameter stands for all: a state is restored whole or
not at all.
"""

from __future__ import annotations

import weakref
from collections import deque
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer, lr_scheduler
from torch.utils.data.dataloader import _BaseDataLoaderIter

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.cuda.buffer import Digest
from samebits.frameworks.torch.recording.outcomes import inspecting
from samebits.frameworks.torch.recording.restores import watch_restores
from samebits.probe.generators import global_states
from samebits.probe.patches import Function
from samebits.probe.recorder import Recorder
from samebits.probe.session import Session
from samebits.trace import events
from samebits.trace.digest import of_values

_PREFETCHED = 1024  # the most batches that a loader's workers may be ahead
_PROGRESS = "last_epoch", "best", "num_bad_epochs"  # of a scheduler


class _Watched:
    """What is kept for one optimizer."""

    def __init__(self) -> None:
        self.has_stepped = False
        self.schedulers: list[weakref.ref[Any]] = []
        # A GPU's digests are read after the step, which waits for it anyway.
        self.digests: dict[str, list[Digest]] = {}
        self.known: dict[str, int | str] = {}


class States:
    """Records the state of each optimizer, its schedulers, the generators and the data loader."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._watched: weakref.WeakKeyDictionary[Optimizer, _Watched] = weakref.WeakKeyDictionary()
        self._written: dict[str, int | str] = {}
        self._batches: weakref.WeakKeyDictionary[Any, deque[int | None]]
        self._batches = weakref.WeakKeyDictionary()
        self._loader: weakref.ref[Any] | None = None
        session.patches.wrap(_BaseDataLoaderIter, "_next_index", self._next_index)
        for scheduler in lr_scheduler.LRScheduler, lr_scheduler.ReduceLROnPlateau:
            session.patches.wrap(scheduler, "__init__", self._create_scheduler)
        watch_restores(session)

    def before_step(self, optimizer: Optimizer, name: str) -> None:
        """Take the digests of the state that this step starts from."""
        with inspecting(self._session):
            watched, named = self._of(optimizer), partial("{}:{name}".format, name=name)
            watched.digests = {}
            parameters = parameters_of(optimizer)
            if not watched.has_stepped:
                watched.digests[named(events.PARAMETERS)] = list(map(digest.of_tensor, parameters))
                watched.has_stepped = True
            trained = sorted((p for p in parameters if p.requires_grad), key=Tensor.numel)
            sample = next((p for p in trained if p.numel()), None)
            if sample is not None:
                watched.digests[named(events.SAMPLE)] = [digest.of_tensor(sample)]
            watched.digests[named(events.OPTIMIZER)] = _state_of(optimizer, trained)
            watched.known = {named(events.RATES): _rates(optimizer), **generator_states()}
            if schedulers := [s for ref in watched.schedulers if (s := ref()) is not None]:
                progress = [_number(vars(s).get(key)) for s in schedulers for key in _PROGRESS]
                watched.known[named(events.SCHEDULER)] = of_values(progress)
            if (batch := self._batch()) is not None:
                watched.known[events.BATCH] = batch

    def after_step(self, optimizer: Optimizer, recorder: Recorder) -> None:
        """Record those parts of that state that have changed since they were last written."""
        with inspecting(self._session):
            watched = self._of(optimizer)
            parts = watched.known | {
                name: of_values([int(value) for value in values])
                for name, values in watched.digests.items()
            }
            changed = {k: value for k, value in parts.items() if self._written.get(k) != value}
            self._written |= changed
            recorder.with_next(events.State(recorder.mark.steps, changed))

    def _of(self, optimizer: Optimizer) -> _Watched:
        return self._watched.get(optimizer) or self._watched.setdefault(optimizer, _Watched())

    def _create_scheduler(
        self, create: Function, scheduler: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        create(scheduler, *args, **kwargs)
        if isinstance(optimizer := getattr(scheduler, "optimizer", None), Optimizer):
            self._of(optimizer).schedulers.append(weakref.ref(scheduler))

    def _next_index(self, original: Function, loader: Any, /) -> Any:
        indices = original(loader)
        if loader not in self._batches:
            self._batches[loader] = deque(maxlen=_PREFETCHED)
        listed = indices if type(indices) is list else [indices]
        is_plain = set(map(type, listed)) == {int}  # whose hash is never salted
        self._batches[loader].append(hash(tuple(listed)) if is_plain else None)
        self._loader = weakref.ref(loader)
        return indices

    def _batch(self) -> int | None:
        if (loader := self._loader and self._loader()) is None:
            return None
        asked = self._batches[loader]
        ahead = getattr(loader, "_send_idx", 0) - getattr(loader, "_rcvd_idx", 0)
        return asked[-1 - ahead] if 0 <= ahead < len(asked) else None


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    """Return the parameters of all the optimizer's groups, in order."""
    return [p for group in optimizer.param_groups for p in group["params"]]


def _state_of(optimizer: Optimizer, parameters: list[Tensor]) -> list[Digest]:
    """Digest the optimizer's state for the first of these parameters that has any."""
    states = (optimizer.state.get(p) for p in parameters) if optimizer.state else ()
    kept = next((state for state in states if isinstance(state, dict) and state), {})
    values = [kept[key] for key in sorted(kept, key=str)]
    return [digest.of_tensor(v) if isinstance(v, Tensor) else of_values(_number(v)) for v in values]


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, (int, float)) else None


def _rates(optimizer: Optimizer) -> str:
    rates = [group.get("lr") for group in optimizer.param_groups]
    return ", ".join(dict.fromkeys(repr(float(r)) for r in rates if isinstance(r, (int, float))))


def generator_states() -> dict[str, int]:
    """Return a digest of each global generator's state, by its name in a `State`."""
    states = global_states()
    states[f"{events.GENERATOR}:torch"] = digest.of_state(torch.default_generator)
    if torch.cuda.is_initialized():
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        states[f"{events.GENERATOR}:torch.cuda"] = digest.of_state(generator)
    return states
