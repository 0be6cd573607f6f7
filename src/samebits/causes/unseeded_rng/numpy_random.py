"""Watches and seeds NumPy's generators, however they are imported or reached."""

from __future__ import annotations

from _thread import get_ident
from collections import deque
from functools import partial
from typing import Any

from samebits.causes.unseeded_rng import CAUSE, GLOBAL
from samebits.causes.unseeded_rng.seeds import Seeds, real_seed
from samebits.probe import sites
from samebits.probe.patches import Function

_GLOBAL = GLOBAL + "numpy"
PRIVATE = "a NumPy generator"


class Hooks:
    """Hooks on `numpy.random` that know whether its global generator has been seeded."""

    def __init__(self, seeds: Seeds, random: Any) -> None:
        self._seeds = seeds
        session = seeds.session
        self.is_unseeded = session.began_with_process
        self._has_given = False  # a seed in place of the entropy that was last asked for
        self.unseeded_states: deque[int] = deque(maxlen=64)
        seeds.add_global(
            _GLOBAL, random.seed, partial(random.get_state, legacy=False), random.set_state
        )
        self.is_unseeded &= not session.pinned_everywhere(CAUSE)
        if session.checking and hasattr(random, "set_bit_generator"):
            self._watch_global(random)
        session.patches.stand_in(random, "seed", self._seed)
        seeds.follow_states(_GLOBAL, random, "get_state", "set_state")
        # Every unseeded generator, and every reseed without an argument, comes through here.
        session.patches.wrap(random.bit_generator, "randbits", self._seed_bits)

    def _seed(self, seed: Function, /, *args: Any, **kwargs: Any) -> None:
        self.is_unseeded = False  # first, since seeding takes the lock as a draw does
        self._has_given = False
        seed(*args, **kwargs)
        self._seeds.note_seeding(_GLOBAL, is_ours=self._has_given)

    def _seed_bits(self, original: Function, bits: int, /) -> Any:
        seed = self._seeds.fresh_seed(PRIVATE, sites.locate())
        self._has_given = seed is not None
        return original(bits) if seed is None else seed

    def _watch_global(self, random: Any) -> None:
        """Swap in a bit generator whose lock reports draws: every draw takes that lock."""
        hooks, plain, real = self, random.get_bit_generator(), random.MT19937
        if type(plain) is not real:
            return

        class Lock:
            reseeder: int | None = None  # the thread that has the lock, and takes it once more

            def __enter__(self) -> None:
                if self.reseeder != get_ident():
                    plain.lock.acquire()
                    hooks.before_draw(self._reseed)

            def __exit__(self, *error: object) -> None:
                if self.reseeder != get_ident():
                    plain.lock.release()

            def _reseed(self, seed: int) -> None:
                """Also drop the normal value that NumPy keeps from one line's draw for the next."""
                self.reseeder = get_ident()
                try:
                    random.mtrand._rand.seed(seed)
                finally:
                    self.reseeder, hooks.is_unseeded = None, True

        class MT19937(real):  # type: ignore[misc, valid-type]
            lock = Lock()

            def _legacy_seeding(self, seed: object) -> None:
                hooks.is_unseeded = False
                super()._legacy_seeding(seed)

            @property
            def state(self) -> Any:
                state = real.state.__get__(self)
                if hooks.is_unseeded:
                    hooks.unseeded_states.append(hash(state["state"]["key"].tobytes()))
                return state

            @state.setter
            def state(self, state: Any) -> None:
                real.state.__set__(self, state)
                key = real.state.__get__(self)["state"]["key"]
                hooks.is_unseeded = hash(key.tobytes()) in hooks.unseeded_states

            def __reduce__(self) -> Any:
                copy = real(0)
                copy.state = self.state
                return copy.__reduce__()

        def swap(new: Any) -> None:
            state = random.get_state(legacy=False)
            random.set_bit_generator(new)
            random.set_state(state)

        watched, was_unseeded = MT19937(0), self.is_unseeded
        self.is_unseeded = False
        swap(watched)
        self.is_unseeded = was_unseeded
        self._seeds.session.patches.on_close(partial(swap, plain))

    def before_draw(self, reseed: Function) -> None:
        """Report a draw from the global generator. In an experiment, reseed it for this line."""
        seeds = self._seeds
        where = sites.locate() if self.is_unseeded else None
        seeds.drew(_GLOBAL, "np.random.seed(0)", self.is_unseeded, where)
        if where is not None and seeds.session.may_hold(CAUSE):
            seed = seeds.draw_seed(_GLOBAL, where)
            reseed((real_seed() if seed is None else seed) >> 32)
