"""Finds the step of an uninterrupted run at which a resumed one took over."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import pairwise

from samebits.compare.footing import Footing
from samebits.compare.pairing import pair_processes
from samebits.errors import TraceError
from samebits.trace.events import PARAMETERS, SAMPLE, Outcome
from samebits.trace.reader import Process, Trace


def line_up(a: Trace, b: Trace, footing: Footing) -> Footing:
    origins: dict[Process, int] = {}
    shared: dict[Process, list[Outcome]] = {}
    for one, other in pair_processes(a, b):
        if not (one and other and one.steps and other.steps):
            continue
        for whole, resumed in (one, other), (other, one):
            if (step := _takeover(whole, resumed)) is not None:
                origins[resumed] = step
                taken = Counter(outcome.optimizer for outcome in whole.steps[:step])
                # Before the step, one run is finishing an epoch and the other is starting up.
                shared[whole] = _from(whole.steps[step], whole)
                shared[resumed] = [
                    o._replace(nth_step=o.nth_step + taken[o.optimizer])
                    for o in _from(resumed.steps[0], resumed)
                ]
                break
    return replace(footing, origins=origins, shared=shared)


def _from(step: Outcome, process: Process) -> list[Outcome]:
    return process.outcomes[process.outcomes.index(step) :]


def _takeover(whole: Process, resumed: Process) -> int | None:
    """The step that began with the parameters with which the resumed run begins."""
    name = resumed.steps[0].optimizer
    all_of, sample = f"{PARAMETERS}:{name}", f"{SAMPLE}:{name}"
    start = next(resumed.states(), {})
    own = [n for n, step in enumerate(whole.steps) if step.optimizer == name]
    first = next((state[all_of] for state in whole.states() if all_of in state), None)
    if all_of not in start or not own or first == start[all_of]:
        return None
    found = [step for before, step in pairwise(own) if whole.steps[before].digest == start[all_of]]
    if not found and whole.steps[own[-1]].digest == start[all_of]:
        raise TraceError(
            "one run begins where the other ends, so they have no step in common: compare the "
            "resumed run with one that was never interrupted"
        )
    if not found:  # the program may change its parameters between steps, as clipping does
        previous = None
        for step, state in enumerate(whole.states()):
            if previous not in (None, state.get(sample)) and state.get(sample) == start.get(sample):
                return step if step in own else None
            previous = state.get(sample)
    # A step can leave the parameters as they were.
    repeated = (step for step in found if whole.steps[step].digest == resumed.steps[0].digest)
    return next(repeated, found[0] if found else None)
