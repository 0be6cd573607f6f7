"""Finds the step of an uninterrupted run at which a resumed one took over."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import pairwise

from samebits.compare.footing import Footing
from samebits.compare.pairing import pair_processes
from samebits.errors import TraceError
from samebits.trace.events import OPTIMIZER, PARAMETERS, SAMPLE, Outcome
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
    """The step that began as the resumed run begins."""
    name = resumed.steps[0].optimizer
    all_of, start = f"{PARAMETERS}:{name}", next(resumed.states(), {})
    own = [n for n, step in enumerate(whole.steps) if step.optimizer == name]
    if all_of not in start or not own:
        return None
    first = next((state for state in whole.states() if all_of in state), {})
    found = [step for before, step in pairwise(own) if whole.steps[before].digest == start[all_of]]
    if first.get(all_of) != start[all_of]:
        if found:  # several, if steps left the parameters as they were
            repeated = (n for n in found if whole.steps[n].digest == resumed.steps[0].digest)
            return next(repeated, found[0])
        if whole.steps[own[-1]].digest == start[all_of]:
            raise TraceError(
                "one run begins where the other ends, so they have no step in common: compare the "
                "resumed run with one that was never interrupted"
            )
    # The program may change its parameters between steps, as clipping does, or fail to load them.
    for part in f"{SAMPLE}:{name}", f"{OPTIMIZER}:{name}":
        if first.get(part) != start.get(part):
            steps = (
                n for n, state in enumerate(whole.states()) if state.get(part) == start.get(part)
            )
            if (step := next(steps, None)) in own:
                return step
    return None
