"""Names the state that a resumed run did not get back from its checkpoint."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from samebits.compare import Comparison
from samebits.diagnose.states import States
from samebits.report.build import differing_losses, finding_at
from samebits.report.model import Finding
from samebits.report.words import short_path
from samebits.trace.events import BATCH, OPTIMIZER, RATES, SAMPLE, SCHEDULER

CAUSE = "unrestored-state"

_ACCESSORS = {
    "random": ("random.getstate()", "random.setstate"),
    "numpy.random": ("numpy.random.get_state()", "numpy.random.set_state"),
}
_RESTORE_ORDER = (
    "save and restore the generator that shuffles, or seed it from the epoch; in the middle of an "
    "epoch, also skip the batches that were done"
)


class _Lost(NamedTuple):
    summary: str
    evidence: str
    advice: str
    optimizer: str | None = None  # whose step is the place to show


_PARAMETERS = _Lost(
    "the model's parameters were not restored",
    "they differ before the first step, though the optimizer's state is that of this step",
    "load `model.state_dict()` in full precision, and look at the keys that loading reports",
)


def unrestored(comparison: Comparison, states: States, has_other_cause: bool) -> list[Finding]:
    if not states.first_step:
        return []
    findings = []
    for lost in _all_lost(comparison, states, has_other_cause):
        finding = finding_at(comparison, CAUSE, *lost[:3])
        assert comparison.difference is not None
        process = comparison.difference.mismatch.either.process
        if step := next((s for s in process.steps if s.optimizer == lost.optimizer), None):
            site = process.sites[step.site]
            finding.file, finding.line, finding.op = short_path(site.file), site.line, site.op
        findings.append(finding)
    return findings


def _all_lost(comparison: Comparison, states: States, has_other_cause: bool) -> list[_Lost]:
    samples = filter(None, map(states.partings.get, states.named(SAMPLE)))
    if any(parting.step == states.first_step for parting in samples):
        return [_PARAMETERS]  # and so nothing else can be told from its effects
    updates = list(_of_updates(states))
    return [*_of_inputs(comparison, states, bool(updates) or has_other_cause), *updates]


def _of_updates(states: States) -> Iterator[_Lost]:
    for part in states.named(OPTIMIZER):
        name = part.partition(":")[2]
        own, rates, schedule = (
            states.partings.get(f"{kind}:{name}") for kind in (OPTIMIZER, RATES, SCHEDULER)
        )
        # Once anything else has differed, a state differs as a consequence.
        is_lost = own is not None and own.step <= states.last_step
        is_schedule_lost = schedule is not None and schedule.step <= states.last_step
        has_schedule = f"{SCHEDULER}:{name}" in states.parts
        rate = rates and (
            f"at step {rates.step} the learning rate is {rates.a} in the first run and {rates.b} "
            "in the second"
        )
        is_rate_lost = states.differs(f"{RATES}:{name}")
        if is_lost or (is_rate_lost and has_schedule and not is_schedule_lost):
            yield _Lost(
                f"the optimizer's state was not restored ({name.removesuffix(' #1')})",
                f"it differs before step {own.step}, from equal parameters"
                if own and is_lost
                else str(rate),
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
    """What a step computes from, other than its parameters."""
    difference = comparison.difference
    assert difference is not None
    losses = differing_losses(comparison)
    is_felt = bool(losses) and losses[0].step <= states.last_step
    is_traced = difference.kind in ("draw", "arrival", "arguments", "choice")
    is_traced &= difference.spot.site.phase != "optimizer"
    strays = states.stray_generators() if is_felt or is_traced or not is_explained else []
    names = [part.partition(":")[2] for part in strays]
    if batch := states.partings.get(BATCH):
        evidence = f"at step {batch.step} the loader hands out other samples"
        # A loader draws a seed once an epoch, whether or not it shuffles.
        idle = [
            n
            for n, part in zip(names, strays, strict=True)
            if not states.is_drawn_at_every_step(part)
        ]
        evidence += (
            f"; the global generator of {' and '.join(idle)} differs too, and may be what shuffles"
            * bool(idle)
        )
        yield _Lost("the data order was not restored", evidence, _RESTORE_ORDER)
        names = [name for name in names if name not in idle]
    yield from map(_generator, names)
    site = difference.spot.site
    is_order = site.op.endswith("randperm") or (
        difference.kind != "draw" and site.phase in ("setup", "data")
    )
    if batch and batch.step <= states.last_step:
        return
    if is_traced and is_order and (not names or site.op.endswith("randperm")):
        evidence = "the step's data differs from here on, though its parameters are equal"
        yield _Lost("the data order was not restored", evidence, _RESTORE_ORDER)
    elif is_traced and difference.kind == "draw" and not names:
        yield _Lost(
            "a private random generator was not restored",
            "this draw starts from another state, and the global ones are in step",
            "save its `get_state()`, and restore it with `set_state`",
        )
    elif difference.kind == "outcome" and is_felt and not names and not is_explained:
        yield _Lost(
            "the data order, a private generator or a buffer was not restored",
            f"the loss of step {losses[0].step} differs, from equal parameters",
            _RESTORE_ORDER,
        )


def _generator(name: str) -> _Lost:
    get, restore = _ACCESSORS.get(name, (f"{name}.get_rng_state()", f"{name}.set_rng_state"))
    return _Lost(
        f"the global generator of `{name}` was not restored",
        "the program draws from it, and its state is not that of the uninterrupted run",
        f"save `{get}`, and call `{restore}` last, after building the model",
    )
