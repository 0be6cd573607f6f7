"""Finds the step of an uninterrupted run at which a resumed one took over."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

from samebits.compare.alignment import Alignment, site_key
from samebits.compare.pairing import pair_processes
from samebits.errors import TraceError
from samebits.trace.events import OPTIMIZER, PARAMETERS, SAMPLE, SAVE, Outcome
from samebits.trace.process import Process
from samebits.trace.reader import Trace

_OPTIMIZERS = 4  # that are asked; a program may make a new one at every step


class _ResumePoint(NamedTuple):
    step: int
    is_reloaded: bool  # found by all the parameters, not by a part of the state


def line_up(a: Trace, b: Trace, alignment: Alignment, expected: int | None = None) -> Alignment:
    """Return the alignment with the step at which either run was resumed, if one was.

    `expected` is the step of a checkpoint that the second run was given. It stands in where no
    state tells the step, unless that run simply began again.
    """
    origins: dict[Process, int] = {}
    shared: dict[Process, list[Outcome]] = {}
    is_reloaded = True
    for one, other in pair_processes(a, b):
        if not (one and other and one.steps and other.steps):
            continue
        whole, resumed, point = one, other, None
        if one.steps[0].digest != other.steps[0].digest:
            point = _resume_point(one, other)
            if not (point or expected) and (point := _resume_point(other, one)):
                whole, resumed = other, one
            elif not point and expected:
                point = _at_step(one, other, expected)
        elif expected and not (a.cut or b.cut) and len(other.steps) == len(one.steps) - expected:
            point = _at_step(one, other, expected)  # it got back nothing but the count of steps
        if point:
            origins[resumed] = point.step
            shared[whole], shared[resumed] = _shared(whole, resumed, point.step)
            is_reloaded &= point.is_reloaded
    return replace(alignment, origins=origins, shared=shared, is_reloaded=is_reloaded)


def _shared(whole: Process, resumed: Process, step: int) -> tuple[list[Outcome], list[Outcome]]:
    """Return each run's outcomes from where both do the same, which is after the checkpoint.

    Before that, one is finishing an epoch and the other is starting up, or doing it again.
    """
    (ours, our_saves), (theirs, their_saves) = map(_apart_from_background_saves, (whole, resumed))
    i, j = ours.index(whole.steps[step]), theirs.index(resumed.steps[0])
    while i and j and _is_same_read(whole, ours[i - 1], resumed, theirs[j - 1]):
        i, j = i - 1, j - 1
    ours, theirs = ours[i:], theirs[j:]
    # A thread that saves lags behind the steps, so its saves can only be paired from the end.
    if all(process.end and not process.end.cut for process in (whole, resumed)):
        theirs += (later := [outcome for outcome in their_saves if outcome.steps])
        ours += our_saves[max(len(our_saves) - len(later), 0) :]
    taken = Counter(outcome.optimizer for outcome in whole.steps[:step])
    # A tensor that was loaded has lost its history, so only the whole run knows what is learned.
    learned = {key: outcome.learned for key, outcome in _numbered(whole, ours, 0)}
    return ours, [
        o._replace(nth_step=o.nth_step + taken[o.optimizer], learned=learned.get(key, o.learned))
        for key, o in _numbered(resumed, theirs, step)
    ]


def _is_same_read(one: Process, x: Outcome, other: Process, y: Outcome) -> bool:
    site = one.sites[x.site]
    return site.op != SAVE and site_key(site) == site_key(other.sites[y.site])


def _apart_from_background_saves(process: Process) -> tuple[list[Outcome], list[Outcome]]:
    """Return the other outcomes, and what side threads saved."""
    parts: tuple[list[Outcome], list[Outcome]] = [], []
    for outcome in process.outcomes:
        parts[bool(outcome.thread) and process.sites[outcome.site].op == SAVE].append(outcome)
    return parts


def _numbered(
    process: Process, outcomes: list[Outcome], origin: int
) -> Iterator[tuple[object, Outcome]]:
    """Yield each outcome with a key that its twin in the other run has too."""
    seen: Counter[object] = Counter()
    for outcome in outcomes:
        place = None if outcome.thread else outcome.steps + origin
        seen[key := (place, site_key(process.sites[outcome.site]))] += 1
        yield (key, seen[key]), outcome


def _at_step(whole: Process, resumed: Process, step: int) -> _ResumePoint | None:
    """Take the resumed run to begin at this step, and tell whether its parameters bear that out."""
    if step >= len(whole.steps):
        return None
    name = resumed.steps[0].optimizer
    start = next(resumed.states(), {}).get(f"{PARAMETERS}:{name}")
    last = [each.digest for each in whole.steps[:step] if each.optimizer == name][-1:]
    return _ResumePoint(step, start is None or not last or start in last)


def _resume_point(whole: Process, resumed: Process) -> _ResumePoint | None:
    """Find the step of the whole run at which the resumed one began.

    Any optimizer can tell the step, since another's model may not have been loaded.
    """
    firsts = {step.optimizer: n for n, step in reversed(list(enumerate(resumed.steps)))}
    found = {n: _same_step(whole, resumed, n) for n in sorted(firsts.values())[:_OPTIMIZERS]}
    is_reloaded = all(same and same.is_reloaded for same in found.values())
    steps = (same.step - n for n, same in found.items() if same and same.step > n)
    return _ResumePoint(step, is_reloaded) if (step := next(steps, None)) else None


def _same_step(whole: Process, resumed: Process, nth: int) -> _ResumePoint | None:
    """Find the step that began as the resumed run's nth does, which is its optimizer's first."""
    name = resumed.steps[nth].optimizer
    all_of, start = f"{PARAMETERS}:{name}", next(islice(resumed.states(), nth, None), {})
    own = [n for n, step in enumerate(whole.steps) if step.optimizer == name]
    if all_of not in start or not own:
        return None
    first = next((state for state in whole.states() if all_of in state), {})
    found = [step for before, step in pairwise(own) if whole.steps[before].digest == start[all_of]]
    if first.get(all_of) != start[all_of]:
        if found:  # several, if steps left the parameters as they were
            repeated = (n for n in found if whole.steps[n].digest == resumed.steps[nth].digest)
            return _ResumePoint(next(repeated, found[0]), True)
        if not nth and whole.steps[own[-1]].digest == start[all_of]:
            raise TraceError(
                "one run begins where the other ends, so they have no step in common: compare the "
                "resumed run with one that was never interrupted"
            )
    # The program may change its parameters between steps, as clipping does, or fail to load them.
    for part in f"{SAMPLE}:{name}", f"{OPTIMIZER}:{name}":
        if first.get(part) != start.get(part):
            states = enumerate(whole.states())
            alike = {n for n, state in states if state.get(part) == start.get(part)}
            if len(steps := alike.intersection(own)) == 1:
                return _ResumePoint(steps.pop(), False)
    return None
