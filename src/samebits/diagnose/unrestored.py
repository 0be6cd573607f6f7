"""Names the state that a resumed run did not get back from its checkpoint."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from samebits.causes.findings import finding_at
from samebits.compare import Comparison
from samebits.compare.losses import differing_losses
from samebits.compare.states import States
from samebits.remedies import Edit
from samebits.report.fields import Finding
from samebits.report.words import short_path
from samebits.trace.events import BATCH, GENERATOR, OPTIMIZER, RATES, SAMPLE, SCHEDULER

CAUSE = "unrestored-state"

_ACCESSORS = {
    "random": ("random.getstate()", "random.setstate"),
    "numpy.random": ("numpy.random.get_state()", "numpy.random.set_state"),
}
_ORDER = "the data order was not restored"
_RESTORE_ORDER = (
    "save and restore the generator that shuffles, or seed it from the epoch; in the middle of an "
    "epoch, also skip the batches that were done"
)


class _Lost(NamedTuple):
    summary: str
    evidence: str
    advice: str
    optimizer: str | None = None  # whose step is the place to show


_RELOAD = "load `model.state_dict()` in full precision, and look at the keys that loading reports"
_PARAMETERS = _Lost(
    "the model's parameters were not restored",
    "they differ before their first step, though other state is that of this step",
    _RELOAD,
)
_SOME_PARAMETERS = _Lost(
    "some of the model's parameters were not restored",
    "the smallest is that of this step, but all together are those of no step",
    _RELOAD,
)
_MODE = _Lost(
    "the model's training mode was not restored",
    "only the uninterrupted run draws from torch's generator at each step, as dropout does",
    "call `model.train()` after loading",
)


def unrestored(comparison: Comparison, states: States, has_other_cause: bool) -> list[Finding]:
    """List a finding for each part of the state that a resumed run did not get back."""
    if not states.first_step:
        return []
    findings = []
    for lost in _all_lost(comparison, states, has_other_cause):
        finding = finding_at(comparison, CAUSE, lost.summary, lost.evidence, Edit(lost.advice))
        assert comparison.difference is not None
        process = comparison.difference.mismatch.either.process
        if step := next((s for s in process.steps if s.optimizer == lost.optimizer), None):
            site = process.sites[step.site]
            finding.file, finding.line, finding.op = short_path(site.file), site.line, site.op
        findings.append(finding)
    return findings


def _all_lost(comparison: Comparison, states: States, has_other_cause: bool) -> list[_Lost]:
    samples = filter(None, map(states.partings.get, states.named(SAMPLE)))
    if any(parting.is_at_once for parting in samples):
        return [_PARAMETERS]  # and so nothing else can be told from its effects
    updates = list(_of_updates(states))
    is_explained = bool(updates) or has_other_cause
    inputs = list(_of_inputs(comparison, states, is_explained))
    if not comparison.alignment.is_reloaded and states.last_step == states.first_step:
        return [*inputs, *updates] or [_SOME_PARAMETERS]
    if not states.differs(BATCH) and (traced := _traced(comparison, bool(inputs), is_explained)):
        inputs += [traced] * all(lost.summary != traced.summary for lost in inputs)
    return [*inputs, *updates]


def _of_updates(states: States) -> Iterator[_Lost]:
    for part in states.named(OPTIMIZER):
        name = part.partition(":")[2]
        shown = name if len(states.named(OPTIMIZER)) > 1 else name.removesuffix(" #1")
        own, rates, schedule = (
            states.partings.get(f"{kind}:{name}") for kind in (OPTIMIZER, RATES, SCHEDULER)
        )
        # Once anything else has differed, a state differs as a consequence.
        is_lost = own is not None and (own.is_at_once or own.step <= states.last_step)
        is_schedule_lost = schedule is not None and schedule.step <= states.last_step
        has_schedule = f"{SCHEDULER}:{name}" in states.parts
        rate = rates and (
            f"at step {rates.step} the learning rate is {rates.a} in the first run and {rates.b} "
            "in the second"
        )
        is_rate_lost = states.differs(f"{RATES}:{name}")
        if is_lost or (is_rate_lost and has_schedule and not is_schedule_lost):
            yield _Lost(
                f"the optimizer's state was not restored ({shown})",
                f"it already differs before step {own.step}" if own and is_lost else str(rate),
                "save `optimizer.state_dict()`, and load it after everything that wraps it is made",
                name,
            )
        if rate and (is_schedule_lost or (is_rate_lost and not has_schedule and not is_lost)):
            yield _Lost(
                "the learning-rate scheduler was not restored",
                rate,
                "save and load `scheduler.state_dict()`"
                if has_schedule
                else "compute the rate from the restored step",
                name,
            )


def _of_inputs(comparison: Comparison, states: States, is_explained: bool) -> Iterator[_Lost]:
    """The loader's indices and the global generators, which the states show."""
    matter = _is_felt(comparison) or _is_in_inputs(comparison) or not is_explained
    strays = states.stray_generators() if matter else []
    # A state is read at the step, so it also differs if the runs draw more or less before that.
    one_sided = [part for part in strays if states.is_drawn_by_one_run(part)]
    yield from [_MODE] * any(part.startswith(f"{GENERATOR}:torch") for part in one_sided)
    assert comparison.difference is not None
    has_parted = comparison.difference.kind == "paths"
    strays = [part for part in strays if part not in one_sided and not has_parted]
    if batch := states.partings.get(BATCH):
        evidence = f"at step {batch.step} the loader hands out other samples"
        # A loader draws a seed once an epoch, whether or not it shuffles.
        if idle := [part for part in strays if not states.is_drawn_at_every_step(part)]:
            names = " and ".join(f"`{part.partition(':')[2]}`" for part in idle)
            evidence += f"; the global generator of {names} differs too, and may be what shuffles"
        yield _Lost(_ORDER, evidence, _RESTORE_ORDER)
        strays = [part for part in strays if part not in idle]
    yield from (_generator(part.partition(":")[2]) for part in strays)


def _traced(comparison: Comparison, has_stray_input: bool, is_explained: bool) -> _Lost | None:
    """What the states do not show and the first difference does, given equal parameters."""
    assert comparison.difference is not None
    kind, site = comparison.difference.kind, comparison.difference.spot.site
    shuffled = _Lost(_ORDER, "the step's data differs from here on", _RESTORE_ORDER)
    if kind == "draw" and site.op.endswith("randperm"):
        return shuffled
    if has_stray_input:
        return None
    if kind == "draw":
        return _Lost(
            "a private random generator was not restored",
            "this draw starts from another state, and the global ones are in step",
            "save its `get_state()`, and restore it with `set_state`",
        )
    if _is_in_inputs(comparison) and site.phase in ("setup", "data"):
        return shuffled
    if kind == "outcome" and _is_felt(comparison) and not is_explained:
        return _Lost(
            "the data order, a private generator or a buffer was not restored",
            "the loss differs, from equal parameters",
            _RESTORE_ORDER,
        )
    return None


def _is_felt(comparison: Comparison) -> bool:
    """Whether the loss differs before the parameters do."""
    assert comparison.difference is not None
    return any(loss.step <= comparison.difference.step for loss in differing_losses(comparison)[:1])


def _is_in_inputs(comparison: Comparison) -> bool:
    assert comparison.difference is not None
    kind, phase = comparison.difference.kind, comparison.difference.spot.site.phase
    return kind in ("draw", "arrival", "arguments", "choice") and phase != "optimizer"


def _generator(name: str) -> _Lost:
    get, restore = _ACCESSORS.get(name, (f"{name}.get_rng_state()", f"{name}.set_rng_state"))
    return _Lost(
        f"the global generator of `{name}` was not restored",
        "the program draws from it, and its state is not that of the uninterrupted run",
        f"save `{get}`, and call `{restore}` last, after building the model",
    )
