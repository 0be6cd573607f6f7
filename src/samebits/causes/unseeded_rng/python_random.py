"""Watches and seeds the generators of the standard library's `random`."""

from __future__ import annotations

import os
from collections import deque
from functools import partial
from typing import Any

from samebits.causes.unseeded_rng import GLOBAL
from samebits.causes.unseeded_rng.seeds import PROTECTED, Seeds, standard_modules_above
from samebits.probe import sites
from samebits.probe.patches import Function

_GLOBAL = GLOBAL + "random"
_NOT_DRAWS = ("seed", "getstate", "setstate")


class Hooks:
    """Hooks on `random` that know whether its global generator has been seeded."""

    def __init__(self, seeds: Seeds, random: Any) -> None:
        self._seeds, self._random = seeds, random
        self._global = random._inst.seed.__self__  # the real one, also under an outer session
        self._seed = random.Random.seed
        self._is_unseeded = seeds.session.began_with_process
        self._unseeded_states: deque[int] = deque(maxlen=64)
        patches = seeds.session.patches
        seeds.add_global(_GLOBAL, self._seed_global, self._global.getstate, self._global.setstate)
        patches.after_fork(self._after_fork)
        patches.wrap(random.Random, "seed", self._reseed)
        patches.set(random, "seed", self._global.seed)
        patches.set(random, "_urandom", os.urandom)  # in case it was imported before our wrapper
        seeds.follow_states(_GLOBAL, random, "getstate", "setstate")
        if seeds.session.checking:
            patches.stand_in(random, "getstate", self._get_state)
            patches.stand_in(random, "setstate", self._set_state)
            for name in random.__all__:
                if name.islower() and name not in _NOT_DRAWS:
                    patches.wrap(random, name, partial(self._draw, name))
            # networkx draws from the instance itself, so it gets one that has the same hooks.
            watched = random.Random(0)
            vars(watched).update({n: getattr(random, n) for n in random.__all__ if n.islower()})
            patches.set(random, "_inst", watched)

    def _seed_global(self, seed: int) -> None:
        self._seed(self._global, seed)
        self._is_unseeded = False

    def _after_fork(self) -> None:
        self._is_unseeded = True  # Python reseeds it from the system in every forked child
        self._seeds.seed_global(_GLOBAL, self._seeds.session.patches)

    def _reseed(self, seed: Function, generator: Any, a: object = None, version: int = 2) -> None:
        is_global, caller = generator is self._global, sites.direct_caller()
        given = None
        if a is None and standard_modules_above(caller).isdisjoint(PROTECTED):
            call = "random.seed()" if is_global else "random.Random()"
            a = given = self._seeds.fresh_seed(call, sites.locate(caller))
        seed(generator, a, version)
        if is_global:
            self._is_unseeded = False
            self._seeds.note_seeding(_GLOBAL, is_ours=given is not None)

    def _get_state(self, get_state: Function) -> Any:
        state = get_state()
        if self._is_unseeded:
            self._unseeded_states.append(hash(state[1]))
        return state

    def _set_state(self, set_state: Function, /, state: Any) -> None:
        set_state(state)
        self._is_unseeded = hash(state[1]) in self._unseeded_states

    def _draw(self, name: str, draw: Function, /, *args: Any, **kwargs: Any) -> Any:
        where = sites.locate() if self._is_unseeded else None
        self._seeds.drew(_GLOBAL, "random.seed(0)", self._is_unseeded, where)
        if where is not None and (seed := self._seeds.draw_seed(_GLOBAL, where)) is not None:
            draw = getattr(self._random.Random(seed), name)
        return draw(*args, **kwargs)
