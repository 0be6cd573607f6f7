"""PyTorch's generators: the global one starts from entropy, and `seed()` reseeds any from it."""

from __future__ import annotations

from typing import Any

import torch

from samebits.causes.unseeded_rng.inside import Inside
from samebits.frameworks.torch.call import Call
from samebits.frameworks.torch.operators import Operator
from samebits.frameworks.torch.tracer import Run, Tracer
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session

_GLOBAL = "torch's global generator"


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    generator = torch.default_generator
    # `set_state` brings a seed back with the state, so the seed tells whether it is the first one.
    entropy = generator.initial_seed() if session.began_with_process else None
    if (seed := inside.global_seed(_GLOBAL)) is not None:
        state = generator.get_state()
        session.patches.on_close(lambda: generator.set_state(state))
        torch.manual_seed(seed)

    def reseed(original: Function, reseeded: torch.Generator, /) -> Any:
        seed = inside.fresh_seed("torch.seed()", sites.locate())
        return original(reseeded) if seed is None else reseeded.manual_seed(seed).initial_seed()

    def draw(operator: Operator, run: Run, call: Call) -> Any:
        used = operator.generator_of(call)
        if used is None or used._cdata != generator._cdata:
            return run(call)
        is_unseeded, state = generator.initial_seed() == entropy, generator.get_state()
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
    if tracer is not None and session.checking:
        tracer.add_hook(lambda operator: operator.draws, draw)
