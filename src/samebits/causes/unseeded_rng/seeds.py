"""Hands out seeds in place of the system's entropy, and records each generator that had none."""

from __future__ import annotations

from functools import partial
from types import FrameType

from samebits.causes.unseeded_rng import CAUSE, libraries
from samebits.probe import sites
from samebits.probe.patches import Function, Patches
from samebits.probe.session import FIRST_NAME, GlobalGenerator, Session
from samebits.probe.sites import Where
from samebits.probe.tasks import rank_from_environment

PROTECTED = ("tempfile", "ssl", "multiprocessing", "hmac")  # what they draw stays unpredictable


class Seeds:
    """What the hooks of every package's generators share."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.remedies: dict[str, str] = {}  # for a package that draws, the call that seeds it
        session.on_new_seed.append(self._seed_all)

    def add_global(
        self, name: str, seed: Function, get_state: Function, set_state: Function
    ) -> None:
        """Register a package's global generator, and seed it if the cause is pinned everywhere."""
        self.session.generators[name] = GlobalGenerator(seed, get_state, set_state, get_state())
        self.seed_global(name, self.session.patches)

    def seed_global(self, name: str, undo: Patches) -> None:
        """Seed a global generator if the cause is pinned everywhere, until `undo` is closed.

        The program's own seeds come later, and win.
        """
        session, generator = self.session, self.session.generators[name]
        if session.pinned_everywhere(CAUSE):
            undo.on_close(partial(generator.set_state, generator.get_state()))
            is_first = session.name == FIRST_NAME and not rank_from_environment()
            generator.seed(session.modes.seed if is_first else session.next_seed(name) >> 32)

    def fresh_seed(self, call: str, where: Where) -> int | None:
        """Record that a generator asks the system for a seed. Return ours if held, else None."""
        self.session.sight(CAUSE, call, where)
        held = self.session.holds(CAUSE, call, where)
        return self.session.next_seed(call, where) if held else None

    def draw_seed(self, generator: str, where: Where) -> int | None:
        """Return a seed for one draw from a global generator if its line is held, else None.

        In an experiment each line draws from a stream of its own, so it can be freed alone.
        """
        held = self.session.held(CAUSE, generator, where)
        return self.session.next_seed(generator, where) if held else None

    def drew(self, generator: str, remedy: str, is_unseeded: bool, where: Where | None) -> None:
        """Announce a draw from a global generator, and record it if the generator is unseeded.

        `remedy` is the call that would seed it, unless a library in use has its own.
        """
        if is_unseeded and not _is_framework_starting(caller := sites.caller()):
            package = caller.f_globals.get("__name__", "").partition(".")[0]
            remedy = self.remedies.get(package) or libraries.seeder_of(generator) or remedy
            if not self.session.ignores(where := where or sites.locate()):
                self.session.sight(CAUSE, generator, where, detail=remedy)
        for callback in self.session.on_draw:
            callback(generator)

    def _seed_all(self, undo: Patches) -> None:
        for name in self.session.generators:
            self.seed_global(name, undo)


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
