"""Names the state that a resumed run did not get back from its checkpoint."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from samebits.causes.findings import finding_at
from samebits.compare import Comparison
from samebits.compare.losses import differing_losses
from samebits.compare.seam import Seam
from samebits.compare.states import States
from samebits.remedies import Edit
from samebits.report.fields import Finding
from samebits.report.words import at, count, short_path
from samebits.trace.events import BATCH, GENERATOR, OPTIMIZER, RATES, SAMPLE, SCHEDULER, Site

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
    site: Site | None = None  # or else this, if not the first difference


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
_EVALUATION = _Lost(
    "the resumed run repeats an evaluation, which draws random numbers",
    "the uninterrupted run did this before its checkpoint, so the restored generator has made "
    "those draws already",
    "skip the evaluation at the step that was resumed, or give it a generator of its own",
)
_PREFETCHED = _Lost(
    "a prefetched batch was not restored",
    "the uninterrupted run made the next step's data here before its checkpoint, and the resumed "
    "run trains on other data",
    "save the batch with the checkpoint, and restore it and the generator after the first fetch; "
    "or fetch each batch in the step that uses it",
)
_GATHERED = _Lost(
    "data that was gathered in earlier steps was not restored",
    "this line made it before the checkpoint, and only the uninterrupted run still trains on it",
    "save and restore what holds it, such as a replay buffer or a queue",
)
_PICKS = "index", "select", "slice", "gather"  # words in the names of operations


def unrestored(comparison: Comparison, states: States, has_other_cause: bool) -> list[Finding]:
    """List a finding for each part of the state that a resumed run did not get back."""
    if not states.first_step:
        return []
    findings = []
    for lost in _all_lost(comparison, states, has_other_cause):
        finding = finding_at(comparison, CAUSE, lost.summary, lost.evidence, Edit(lost.advice))
        assert comparison.difference is not None
        process = comparison.difference.mismatch.either.process
        step = next((s for s in process.steps if s.optimizer == lost.optimizer), None)
        if site := process.sites[step.site] if step else lost.site:
            finding.file, finding.line, finding.op = short_path(site.file), site.line, site.op
            finding.library = site.library
        findings.append(finding)
    return findings


def seam_of(comparison: Comparison) -> Seam | None:
    """Return where the processes that differ were joined, or None unless one of them resumed."""
    assert comparison.difference is not None
    mismatch, origin_of = comparison.difference.mismatch, comparison.alignment.origin_of
    one, other = mismatch.processes
    if not (one and other and (step := origin_of(one) or origin_of(other))):
        return None
    whole, resumed, seen = (other, one, mismatch.b) if origin_of(one) else (one, other, mismatch.a)
    return Seam(whole, resumed, step, None if comparison.difference.output else seen)


def _all_lost(comparison: Comparison, states: States, has_other_cause: bool) -> list[_Lost]:
    samples = filter(None, map(states.partings.get, states.named(SAMPLE)))
    if any(parting.is_at_once for parting in samples):
        return [_PARAMETERS]  # and so nothing else can be told from its effects
    updates = list(_of_updates(states))
    is_explained = bool(updates) or has_other_cause
    if (seam := seam_of(comparison)) is None:
        return updates
    inputs = list(_of_inputs(comparison, states, seam, is_explained))
    if not comparison.alignment.is_reloaded and states.last_step == states.first_step:
        return [*inputs, *updates] or [_SOME_PARAMETERS]
    if not (inputs or is_explained) and (other := _count(comparison, states) or _carried(seam)):
        return [other]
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


def _of_inputs(
    comparison: Comparison, states: States, seam: Seam, is_explained: bool
) -> Iterator[_Lost]:
    """The loader's indices and the global generators, and what is fetched or drawn at the seam."""
    matter = _is_felt(comparison) or _is_in_inputs(comparison) or not is_explained
    strays = states.stray_generators() if matter else []
    has_workers = any(process.role == "loader" for process in comparison.a.processes)
    if not (has_workers or states.differs(BATCH)) and seam.draws_only_seeds():
        strays = [part for part in strays if _name(part) != "torch"]
    # A state is read at the step, so it also differs if the runs draw more or less before that.
    one_sided = [part for part in strays if states.is_drawn_by_one_run(part)]
    yield from [_MODE] * any(part.startswith(f"{GENERATOR}:torch") for part in one_sided)
    assert comparison.difference is not None
    has_parted = comparison.difference.kind == "paths"
    strays = [part for part in strays if part not in one_sided and not has_parted]
    restored = {part: site for part in strays if (site := seam.restoring(_name(part)))}
    strays = [part for part in strays if part not in restored]
    # Workers fetch ahead too, but a resumed loader makes up for that.
    prefetched = None if has_workers or states.differs(BATCH) else seam.prefetched
    evaluation = seam.repeated_evaluation if restored else None
    if (batch := states.partings.get(BATCH)) and not evaluation:
        evidence = f"at step {batch.step} the loader hands out other samples"
        # A loader draws a seed once an epoch, whether or not it shuffles.
        if idle := [part for part in strays if not states.is_drawn_at_every_step(part)]:
            names = " and ".join(f"`{_name(part)}`" for part in idle)
            evidence += f"; the global generator of {names} differs too, and may be what shuffles"
        yield _Lost(_ORDER, evidence, _RESTORE_ORDER)
        strays = [part for part in strays if part not in idle]
    yield from (_generator(_name(part), prefetched, seam.repeated_evaluation) for part in strays)
    if evaluation:
        yield _EVALUATION._replace(site=evaluation)
    if prefetched and not strays:
        yield _PREFETCHED._replace(site=prefetched)
    if seam.gathered and not (strays or batch):
        yield _GATHERED._replace(site=seam.gathered)
    if not (evaluation or prefetched):
        yield from (_out_of_step(_name(part), site, seam) for part, site in restored.items())


def _name(part: str) -> str:
    return part.partition(":")[2]


def _count(comparison: Comparison, states: States) -> _Lost | None:
    """The count of steps, if one run ends where the other goes on, and they agreed until then."""
    assert comparison.difference is not None
    alignment, processes = comparison.alignment, comparison.difference.mismatch.processes
    ends = {
        bool(alignment.origin_of(p)): alignment.origin_of(p) + len(p.steps) for p in processes if p
    }
    if len(set(ends.values())) < 2 or states.last_step < min(ends.values()):
        return None
    return _Lost(
        "the count of steps was not restored",
        f"the resumed run ends after {count(ends[True], 'step')} in all, and the uninterrupted one "
        f"after {ends[False]:,}",
        "go on from the step after the one that was saved, and also save what ends the training, "
        "such as the patience of early stopping",
    )


def _carried(seam: Seam) -> _Lost | None:
    return seam.carried and _Lost(
        "a tensor that is carried from step to step was not restored",
        "this line made it before the checkpoint, and the resumed run goes on with other values",
        "save and restore it, be it an average, a buffer, a hidden state or a running sum",
        site=seam.carried.site,
    )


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
    is_a_number = kind == "arguments" and not any(word in site.op for word in _PICKS)
    if _is_in_inputs(comparison) and site.phase in ("setup", "data") and not is_a_number:
        return shuffled
    if kind == "outcome" and _is_felt(comparison) and not is_explained:
        return _Lost(
            "the data order, a private generator or a buffer was not restored",
            "the loss differs, from equal parameters",
            f"{_RESTORE_ORDER}; save any batch that is fetched ahead",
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


def _generator(name: str, prefetched: Site | None, evaluation: Site | None) -> _Lost:
    get, restore = _ACCESSORS.get(name, (f"{name}.get_rng_state()", f"{name}.set_rng_state"))
    advice = f"save `{get}`, and call `{restore}` last, after building the model"
    if prefetched:
        advice += f"; also save the batch that {_at(prefetched)} fetches ahead"
    if evaluation:
        advice += f"; on resuming, do not repeat the evaluation at {_at(evaluation)}"
    return _Lost(
        f"the global generator of `{name}` was not restored",
        "the program draws from it, and its state is not that of the uninterrupted run",
        advice,
    )


def _out_of_step(name: str, restoring: Site, seam: Seam) -> _Lost:
    evidence = "its state is set here, but is not that of the uninterrupted run by the next step"
    advice = (
        "save it last, for each rank, and restore it last: after building the model, and after "
        "fetching a batch ahead, which must then be saved too"
    )
    shift = seam.shift if name.startswith("torch") else None
    if shift and shift.extra:
        evidence = (
            f"after its state is set here, only the resumed run draws at {_at(shift.extra[0])}"
        )
        advice = "restore it after that draw, or give that line a generator of its own"
    elif shift and shift.skipped:
        evidence = (
            f"after the checkpoint, only the uninterrupted run draws at {_at(shift.skipped[0])}"
        )
        advice = "save it after that draw, or give that line a generator of its own"
    summary = f"the global generator of `{name}` is restored, but is then out of step"
    return _Lost(summary, evidence, advice, site=restoring)


def _at(site: Site) -> str:
    return at(site.file, site.line)
