"""Finds the step of an uninterrupted run at which a resumed one took over."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

from samebits.compare.alignment import Alignment, SiteKey, site_key
from samebits.compare.pairing import pair_processes
from samebits.errors import TraceError
from samebits.trace.events import OPTIMIZER, PARAMETERS, SAMPLE, Outcome
from samebits.trace.process import Process
from samebits.trace.reader import Trace

_OPTIMIZERS = 4  # that are asked; a program may make a new one at every step


class _ResumePoint(NamedTuple):
    step: int
    is_reloaded: bool  # found by all the parameters, not by a part of the state


def line_up(a: Trace, b: Trace, alignment: Alignment) -> Alignment:
    """Return the alignment with the step at which either run was resumed, if one was."""
    origins: dict[Process, int] = {}
    shared: dict[Process, list[Outcome]] = {}
    is_reloaded = True
    for one, other in pair_processes(a, b):
        if not (one and other and one.steps and other.steps):
            continue
        if one.steps[0].digest == other.steps[0].digest:
            continue  # they began together
        for whole, resumed in (one, other), (other, one):
            if point := _resume_point(whole, resumed):
                origins[resumed] = point.step
                shared[whole], shared[resumed] = _shared(whole, resumed, point.step)
                is_reloaded &= point.is_reloaded
                break
    return replace(alignment, origins=origins, shared=shared, is_reloaded=is_reloaded)


def _shared(whole: Process, resumed: Process, step: int) -> tuple[list[Outcome], list[Outcome]]:
    """Return each run's outcomes from where both do the same.

    Before that, one is finishing an epoch and the other is starting up.
    """
    i, j = whole.outcomes.index(whole.steps[step]), resumed.outcomes.index(resumed.steps[0])
    while i and j and _read_at(whole, i - 1) == _read_at(resumed, j - 1):
        i, j = i - 1, j - 1
    taken = Counter(outcome.optimizer for outcome in whole.steps[:step])
    later = [o._replace(nth_step=o.nth_step + taken[o.optimizer]) for o in resumed.outcomes[j:]]
    return whole.outcomes[i:], later


def _read_at(process: Process, index: int) -> SiteKey:
    return site_key(process.sites[process.outcomes[index].site])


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
