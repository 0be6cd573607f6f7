"""The batch check from start to finish: try, locate, and find the cheapest remedy that works."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.nn import Module
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.module import register_module_forward_pre_hook

from samebits.errors import SamebitsError
from samebits.frameworks.torch import kernels
from samebits.frameworks.torch.batch import invariant, wording
from samebits.frameworks.torch.batch.inputs import Inputs
from samebits.frameworks.torch.batch.locate import Culprit, locate
from samebits.frameworks.torch.batch.repro import repro_of
from samebits.frameworks.torch.batch.saved_state import SavedState
from samebits.frameworks.torch.batch.trials import POSITION, RACE, RANDOM, SIZE, Failure, Trials
from samebits.frameworks.torch.cuda import by_shape, rehearsal
from samebits.frameworks.torch.repro.script import Repro
from samebits.frameworks.torch.structures import name_of
from samebits.probe.patches import Patches
from samebits.remedies import CUDNN, EVAL, INVARIANT, KERNELS
from samebits.trace.events import BatchTest

_DROPOUT_OFF = "dropout off"


class Remedies(NamedTuple):
    """The settings that may remove a failure, which can be tried on the model and undone."""

    saved_state: SavedState

    def worth_trying(self, failure: Failure) -> list[str]:
        """Return the remedies that could remove this failure, the cheapest first."""
        is_training = any(module.training for module in self.saved_state.modules)
        by_cause = {RANDOM: [], RACE: [CUDNN, KERNELS]}.get(failure.cause, [CUDNN, INVARIANT])
        may_need_eval = is_training and (failure.cause == RANDOM or not failure.gap.is_rounding)
        return [EVAL, *by_cause] if may_need_eval else by_cause

    @contextmanager
    def applied(self, names: Sequence[str]) -> Iterator[None]:
        """Put the named remedies in force for the length of the block."""
        patches = Patches()
        try:
            for module in self.saved_state.modules:
                if EVAL in names or (_DROPOUT_OFF in names and not isinstance(module, _NormBase)):
                    patches.on_close(partial(setattr, module, "training", module.training))
                    module.training = False
            if CUDNN in names:
                before = torch._C._get_cudnn_deterministic()
                patches.on_close(lambda: torch._C._set_cudnn_deterministic(before))
                torch._C._set_cudnn_deterministic(True)
            if KERNELS in names:
                kernels.use(patches)
            if INVARIANT in names:
                invariant.begin(patches)
            yield
        finally:
            patches.close()


class Diagnosis(NamedTuple):
    """The result of a batch check, with a script that reproduces it."""

    test: BatchTest
    repro: Repro | str  # of the first finding, or why there is none


def diagnose(model: Callable[..., Any], inputs: Inputs, allows_dropout: bool = False) -> Diagnosis:
    """Test whether a sample's result depends on its batch, and leave the model as it was.

    With `allows_dropout`, all modules but the normalisations are tested out of training mode.
    """
    saved_state = SavedState()
    trials, rehearsed = Trials(model, inputs, saved_state), Patches()
    try:
        if rehearsal.is_on():
            by_shape.rehearse(rehearsed)
        _save_modules(model, trials, saved_state)
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "samebits cannot vouch")
            diagnosis = _diagnose(trials, Remedies(saved_state), [_DROPOUT_OFF] * allows_dropout)
        diagnosis.test.notes.extend(
            dict.fromkeys(str(w.message) for w in caught if "samebits cannot" in str(w.message))
        )
        return diagnosis
    finally:
        rehearsed.close()
        saved_state.restore_all()


def _save_modules(model: Callable[..., Any], trials: Trials, saved_state: SavedState) -> None:
    """Save the state of the model's modules. A plain callable is run once to find them."""
    if isinstance(model, Module):
        saved_state.before_call(model)
        return
    # Eagerly, or Dynamo would compile the hook into the model.
    stance = (
        torch.compiler.set_stance("force_eager")
        if "torch._dynamo" in sys.modules
        else nullcontext()
    )
    with (
        stance,
        register_module_forward_pre_hook(saved_state.before_call),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", ".*global hooks")
        trials.observe(trials.inputs.samples, None)


def _diagnose(trials: Trials, remedies: Remedies, base: list[str]) -> Diagnosis:
    with remedies.applied(base):
        failures = trials.failures()
        notes, reason = list(_notes(trials)), None if failures else _why_untested(trials)
        notes += [] if failures or reason else _forecast(trials)
    cures = [_cure(trials, remedies, base, failure) for failure in failures]
    culprits: list[Culprit | None] = []
    repro: Repro | str = "no operation was found guilty"
    for failure, cure in zip(failures, cures, strict=True):
        with remedies.applied([*base, *[INVARIANT] * _is_leak(failure, cure)]):
            culprits.append(culprit := locate(trials, failure))
            if culprit and isinstance(repro, str):
                repro = _repro(trials, failure, culprit)
    findings = list(map(wording.finding, failures, culprits, cures))
    fix, left = list(dict.fromkeys(filter(None, cures))), failures
    while fix and all(cures):  # one cause can hide another
        with remedies.applied(base + fix):
            left = trials.failures()
        if not left or not (cure := _cure(trials, remedies, base + fix, left[0])):
            break
        notes.append(f"after `{'; '.join(fix)}`, {wording.summary(left[0])}; `{cure}` removes that")
        fix.append(cure)
    return Diagnosis(BatchTest(findings, fix, not left, reason, trials.calls, notes), repro)


def _forecast(trials: Trials) -> list[str]:
    """Say where a model that passed on a CPU would depend on its batch on CUDA."""
    on_cpu = all(row.is_cpu for row in trials.inputs.samples[0].values())
    if not on_cpu or invariant.is_on():
        return []
    steps = trials.observe(trials.inputs.samples, lambda spot, tensor: None)[1].steps
    spots = [step.spot for step in steps if step.spot.op in by_shape.LIBRARIES]
    return [wording.forecast(spots)] if spots else []


def _is_leak(failure: Failure, cure: str | None) -> bool:
    """Tell whether a dependence on position or size is more than rounding.

    Rounding comes earlier and would take the blame, so it is removed before a leak is located.
    """
    is_place_or_size = failure.cause in (POSITION, SIZE)
    return is_place_or_size and cure in (None, EVAL) and not failure.gap.is_rounding


def _repro(trials: Trials, failure: Failure, culprit: Culprit) -> Repro | str:
    try:
        return repro_of(trials, failure, culprit)
    except SamebitsError as error:
        return str(error)


def _cure(trials: Trials, remedies: Remedies, base: list[str], failure: Failure) -> str | None:
    """Return the cheapest remedy that removes the failure when it is added to `base`."""
    for name in remedies.worth_trying(failure):
        if name not in base:
            with remedies.applied([*base, name]):
                if not trials.still_fails(failure) and (name != CUDNN or _is_gone(trials, failure)):
                    return name
    return None


def _is_gone(trials: Trials, failure: Failure) -> bool:
    """Try all batches again, since other kernels may cure one batch size and not the next."""
    return failure.cause not in [other.cause for other in trials.failures()]


def _why_untested(trials: Trials) -> str | None:
    if trials.sizes == [1]:
        return f"the model takes no batch of more than one sample ({trials.refused[2]})"
    if not trials.layout:
        return "no tensor in the model's result has a part for each sample"
    if not trials.has_tried_companions:
        return "the model refused every batch of unequal samples"
    return None


def _notes(trials: Trials) -> Iterator[str]:
    if trials.sizes:
        yield f"tried batches of {', '.join(map(str, trials.sizes))}"
    if trials.refused:
        sizes, error = ", ".join(map(str, trials.refused)), next(iter(trials.refused.values()))
        yield f"the model refused these batch sizes: {sizes} ({error})"
    if trials.layout and trials.layout.unbatched:
        names = ", ".join(name_of(("result", *path)) for path in trials.layout.unbatched)
        yield f"not compared, since they have no part for each sample: {names}"
