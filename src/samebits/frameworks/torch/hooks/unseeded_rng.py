"""PyTorch's generators: the global ones start from entropy, and `seed()` reseeds any from it."""

from __future__ import annotations

from typing import Any

import torch

from samebits.causes.unseeded_rng import GLOBAL
from samebits.causes.unseeded_rng.inside import Inside
from samebits.frameworks.torch.recording.call import Call
from samebits.frameworks.torch.recording.operators import Operator
from samebits.frameworks.torch.recording.tracer import Run, Tracer
from samebits.frameworks.torch.sources import RESEEDING
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session

_GLOBAL = GLOBAL + "torch"


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    """Register the global generators, and watch or hold reseeding and unseeded draws."""
    # `set_state` brings a seed back with the state, so the seed tells whether it is the first one.
    first_seeds: set[int] = set()
    if session.began_with_process:
        first_seeds.add(torch.default_generator.initial_seed())
        # This runs when CUDA starts, ahead of the seeds that the program has queued for it.
        torch.cuda._lazy_call(
            lambda: first_seeds.update(g.initial_seed() for g in torch.cuda.default_generators)
        )
    inside.add_global(_GLOBAL, torch.manual_seed, _get_states, _set_states)

    def reseed(original: Function, reseeded: torch.Generator, /) -> Any:
        seed = inside.fresh_seed(RESEEDING.name, sites.locate())
        result = original(reseeded) if seed is None else reseeded.manual_seed(seed).initial_seed()
        if reseeded is torch.default_generator:
            inside.note_seeding(_GLOBAL, is_ours=seed is not None)
        return result

    def manual_seed(original: Function, seeded: torch.Generator, /, seed: int) -> Any:
        if seeded is torch.default_generator:
            inside.note_seeding(_GLOBAL)
        return original(seeded, seed)

    def draw(operator: Operator, run: Run, call: Call) -> Any:
        generator = operator.generator_of(call)
        if generator is None or not _is_global(generator):
            return run(call)
        is_unseeded, state = generator.initial_seed() in first_seeds, generator.get_state()
        seed = inside.draw_seed(_GLOBAL, call.where) if is_unseeded else None
        if seed is not None:
            generator.manual_seed(seed)
        try:
            return run(call)
        finally:
            if seed is not None:
                generator.set_state(state)
            if call.drew:
                inside.drew(_GLOBAL, "torch.manual_seed(0)", is_unseeded, call.where)

    session.patches.wrap(torch.Generator, "seed", reseed)
    session.patches.wrap(torch.Generator, "manual_seed", manual_seed)
    if tracer is not None and session.checking:
        tracer.add_hook(lambda operator: operator.draws, draw)


def _is_global(generator: Any) -> bool:
    defaults: list[Any] = [torch.default_generator, *torch.cuda.default_generators]
    # The dispatcher makes a new Python object each time.
    return any(generator._cdata == default._cdata for default in defaults)


def _get_states() -> tuple[torch.Tensor, list[torch.Tensor]]:
    # Asking a GPU that is not in use would start it.
    on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return torch.get_rng_state(), on_gpus


def _set_states(states: tuple[torch.Tensor, list[torch.Tensor]]) -> None:
    torch.set_rng_state(states[0])
    torch.cuda.set_rng_state_all(states[1])
