"""Hands out seeds in place of the system's entropy, and records each generator that had none."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from os import urandom as _urandom
from types import FrameType
from typing import Any

from samebits.causes.unseeded_rng import CAUSE, IN_TASK, PASSING, libraries, pools
from samebits.probe import sites, streams
from samebits.probe.patches import Function, Patches
from samebits.probe.session import FIRST_NAME, GlobalGenerator, Session, stable_bits
from samebits.probe.sites import Where
from samebits.probe.tasks import rank_from_environment

PROTECTED = ("tempfile", "ssl", "multiprocessing", "hmac")  # what they draw stays unpredictable
# Who seeded a global generator last, unless it was the system or the program in this process.
_US, _PARENT = "samebits", "the program, before it forked"


class Seeds:
    """What the hooks of every package's generators share."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.remedies: dict[str, str] = {}  # for a package that draws, the call that seeds it
        self._seeders: dict[str, Function] = {}  # of each global generator
        self._seeded_by: dict[str, str | None] = {}
        self._inherited: dict[str, int] = {}  # stands for the state that the parent's seed led to
        session.on_new_seed.append(self._seed_all)
        session.patches.after_fork(self._after_fork)
        self.on_task(self._start_task)

    def on_task(self, callback: Callable[[pools.Workers], object]) -> None:
        """Call back in a pool's worker before each task."""
        pools.on_start.append(callback)
        self.session.patches.on_close(partial(pools.on_start.remove, callback))

    def add_global(
        self, name: str, seed: Function, get_state: Function, set_state: Function
    ) -> None:
        """Register a package's global generator, and seed it if the cause is pinned everywhere."""
        self.session.generators[name] = GlobalGenerator(get_state, set_state, get_state())
        self._seeders[name] = seed
        self.seed_global(name, self.session.patches)

    def seed_global(self, name: str, undo: Patches) -> None:
        """Seed a global generator if the cause is pinned everywhere, until `undo` is closed.

        The program's own seeds come later, and win.
        """
        session, generator = self.session, self.session.generators[name]
        if session.pinned_everywhere(CAUSE):
            undo.on_close(partial(generator.set_state, generator.get_state()))
            is_first = session.name == FIRST_NAME and not rank_from_environment()
            self._give(name, session.modes.seed if is_first else self._next_for(name))

    def note_seeding(self, name: str, is_ours: bool = False) -> None:
        """Note that a global generator was just seeded, by the program unless `is_ours`."""
        self._seeded_by[name] = _US if is_ours else None

    def follow_states(self, name: str, module: Any, getter: str, setter: str) -> None:
        """Take a state that the program sets for a seed, unless it only puts one back."""
        saved: deque[tuple[object, str | None]] = deque(maxlen=16)

        def get_state(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            state = original(*args, **kwargs)
            saved.append((state, self._seeded_by.get(name)))
            return state

        def set_state(original: Function, /, state: Any) -> None:
            original(state)
            self._seeded_by[name] = next((by for known, by in saved if known is state), None)

        self.session.patches.stand_in(module, getter, get_state)
        self.session.patches.stand_in(module, setter, set_state)

    def fresh_seed(self, call: str, where: Where) -> int | None:
        """Record that a generator asks the system for a seed. Return ours if held, else None."""
        session, caller = self.session, sites.caller()
        is_importing = sites.is_importing(caller)
        # `RandomState(seed)` takes entropy too, and then throws it away.
        is_passing = is_importing or "RandomState" in caller.f_code.co_names
        session.sight(CAUSE, call, where, detail=PASSING * is_passing)
        if not session.holds(CAUSE, call, where):
            return None
        # Only a worker's first task imports, which must not shift the seeds that it gets later.
        return session.next_seed("import" if is_importing and streams.of_task() else call, where)

    def draw_seed(self, generator: str, where: Where) -> int | None:
        """Return a seed for one draw from a global generator if its line is held, else None.

        In an experiment each line draws from a stream of its own, so it can be freed alone.
        """
        held = self.session.held(CAUSE, generator, where)
        return self.session.next_seed(generator, where, is_shared=True) if held else None

    def drew(self, generator: str, remedy: str, is_unseeded: bool, where: Where | None) -> None:
        """Announce a draw from a global generator, and record it if the generator is unseeded.

        `remedy` is the call that would seed it, unless a library in use has its own.
        """
        if is_unseeded and not _is_framework_starting(caller := sites.caller()):
            package = caller.f_globals.get("__name__", "").partition(".")[0]
            remedy = self.remedies.get(package) or libraries.seeder_of(generator) or remedy
            remedy = IN_TASK if streams.in_process.task else remedy
            if not self.session.ignores(where := where or sites.locate()):
                self.session.sight(CAUSE, generator, where, detail=remedy)
        for callback in self.session.on_draw:
            callback(generator)

    def _seed_all(self, undo: Patches) -> None:
        for name in self._seeders:
            self.seed_global(name, undo)

    def _next_for(self, name: str) -> int:
        return self.session.next_seed(name, is_shared=True) >> 32

    def _give(self, name: str, seed: int) -> None:
        self._seeders[name](seed)
        self.note_seeding(name, is_ours=True)

    def _after_fork(self) -> None:
        self._inherited.clear()
        if self.session.pinned_everywhere(CAUSE):
            self._seeded_by = {name: self._seeded_by.get(name) or _PARENT for name in self._seeders}

    def _start_task(self, workers: pools.Workers) -> None:
        """Give the task its own stream of each global generator that its worker has not seeded."""
        if workers.are_threads:
            return
        for name in self._seeders:
            seeded_by = self._seeded_by.get(name)
            if seeded_by == _PARENT and workers.are_several:
                # Every worker would draw the same numbers. The parent's seed still decides them.
                state = self.session.generators[name].get_state()
                self._inherited[name] = stable_bits(_plain(state))
            elif seeded_by != _US:
                continue
            self._give(name, (self._next_for(name) ^ self._inherited.get(name, 0)) % 2**32)


def real_seed() -> int:
    """Return 64 bits from the system, past the hook on `os.urandom`."""
    return int.from_bytes(_urandom(8), "little")


def _plain(state: Any) -> object:
    """Return a generator's state as values that print in full."""
    if isinstance(state, (dict, tuple, list)):
        return [_plain(part) for part in (state.values() if isinstance(state, dict) else state)]
    return state.tolist() if hasattr(state, "tolist") else state


def standard_modules_above(start: FrameType) -> set[str]:
    """Name the standard modules, and ours, between this frame and the code that called them."""
    modules = set()
    frame: FrameType | None = start
    while frame is not None and sites.owner_of(frame) in (sites.STDLIB, sites.OURS):
        name = frame.f_globals.get("__name__", "")
        modules |= {name, name.partition(".")[0]}
        frame = frame.f_back
    return modules


def _is_framework_starting(caller: FrameType) -> bool:
    return sites.owner_of(caller) is sites.FRAMEWORK and sites.is_importing(caller)
