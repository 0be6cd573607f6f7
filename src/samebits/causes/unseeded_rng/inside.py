"""Watches every way in which entropy reaches a generator, and puts a seed in its place."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Any

from samebits.causes.unseeded_rng import CAUSE, numpy_random, pools, python_random
from samebits.causes.unseeded_rng.seeds import PROTECTED, Seeds, standard_modules_above
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session

SYSTEM = "the system's entropy"
SYSTEM_IN_LIBRARY = "the system's entropy, through a library"
SECRETS = "the secrets module"

_SEEDING = {numpy_random.__name__}  # its own use of entropy is sighted as a generator's


class Inside(Seeds):
    """Hooks `os.urandom` and the generators of Python, NumPy and numba, and the tasks of pools."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._numba: Any = None
        if session.looks_at_lines(CAUSE):
            session.patches.wrap(os, "urandom", self.urandom)
        session.patches.on_import("random", lambda module: python_random.Hooks(self, module))
        session.patches.on_import("numpy.random", lambda module: numpy_random.Hooks(self, module))
        session.patches.on_import("numba", self._hook_numba)
        pools.Hooks(session)

    def _hook_numba(self, numba: Any) -> None:
        from samebits.causes.unseeded_rng import numba_random

        if not self.session.looks_at_lines(CAUSE):
            self.session.patches.wrap(os, "urandom", self.urandom)
        self._numba = numba_random.Hooks(self, numba)
        self._numba.install()

    def urandom(self, original: Function, size: int, /) -> Any:
        """Stand in for `os.urandom`: record the use, and give seeded bytes if its line is held.

        What `secrets` and the PROTECTED modules draw is always real.
        """
        if self._numba is not None and self._numba.asks(size):
            seed = self._numba.first_seed()
            return original(size) if seed is None else _bytes_from(seed, size)
        caller = sites.direct_caller()
        modules = standard_modules_above(caller)
        where, entropy = sites.locate(caller), original(size)
        if where.file is None or modules & {*PROTECTED, *_SEEDING} or sites.is_importing(caller):
            return entropy
        if "secrets" in modules or _is_secrets_generator(caller):
            self.session.sight(CAUSE, SECRETS, where)
            return entropy
        source = SYSTEM if where.library is None else SYSTEM_IN_LIBRARY
        self.session.sight(CAUSE, source, where, detail="uuid" if "uuid" in modules else "")
        if not self.session.holds_here(CAUSE, source, where):
            return entropy
        return _bytes_from(self.session.next_seed(SYSTEM, where), size)


def _bytes_from(seed: int, size: int) -> bytes:
    import hashlib

    return hashlib.shake_128(str(seed).encode()).digest(size)


def _is_secrets_generator(start: FrameType) -> bool:
    # `secrets.choice` and `secrets.randbits` are bound methods, and leave no frame of that module.
    generator = getattr(sys.modules.get("secrets"), "_sysrand", None)
    return generator is not None and start.f_locals.get("self") is generator
