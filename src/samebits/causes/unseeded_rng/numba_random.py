"""Watches and seeds the generators of compiled code, of which numba keeps two for each thread.

numba fills one from `os.urandom` at its first use, and `np.random.seed` in Python never reaches it.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from functools import partial
from typing import Any

from samebits.causes.unseeded_rng import CAUSE, NUMBA, NUMBA_THREADS
from samebits.causes.unseeded_rng.pools import Workers
from samebits.causes.unseeded_rng.seeds import Seeds, real_seed
from samebits.probe import sites, streams
from samebits.probe.patches import Function, Patches
from samebits.probe.session import GlobalGenerator

_WORDS = 624
# numba takes any value but 0 as "in use", and writes 1 with each seed. So ours can be told apart.
_UNSEEDED, _SEEDED, _SEEDED_BY_US = 0, 1, 2
_ENTROPY_BYTES = _WORDS * 4


class _State(ctypes.Structure):
    """numba's `rnd_state_t`."""

    _fields_ = (
        ("index", ctypes.c_int),
        ("words", ctypes.c_uint * _WORDS),
        ("has_gauss", ctypes.c_int),
        ("gauss", ctypes.c_double),
        ("status", ctypes.c_int),
    )


class _Thread(threading.local):
    states: tuple[_State, ...] = ()
    is_looking = False  # for its generators, which makes numba fill them
    has_filled = False


_thread = _Thread()


class Hooks:
    """Hooks on numba's generators. None of them compiles anything."""

    def __init__(self, seeds: Seeds, numba: Any) -> None:
        self._seeds, self._session = seeds, seeds.session
        self._numba = numba

    def install(self) -> None:
        """Seed the generators under the pin, or follow each call where lines can be held."""
        session = self._session
        session.generators[NUMBA] = GlobalGenerator(self._save, self._load, self._save())
        if session.pinned_everywhere(CAUSE):
            self._restart(session.patches)
            session.on_new_seed.append(self._restart)
            self._seeds.on_task(self._start_task)
        elif session.may_hold(CAUSE) or session.has_pin(CAUSE):
            session.patches.wrap(self._numba.core.registry.CPUDispatcher, "__call__", self._call)

    def asks(self, size: int) -> bool:
        """Tell whether a call of `os.urandom` is numba's, which leaves no frame of its own."""
        return size == _ENTROPY_BYTES

    def first_seed(self) -> int | None:
        """Record that numba fills a generator. Return a seed for it if it is held, else None."""
        if _thread.is_looking:
            _thread.has_filled = True
            return None
        if sites.owner_of(sites.caller()) is sites.OURS:
            # A thread of `prange` has no frames. It works for the line where the main one waits.
            where = sites.locate(sys._current_frames().get(threading.main_thread().ident or 0))
            number = getattr(self._numba.np.ufunc.parallel, "_get_thread_id", int)()
            source, thread = NUMBA_THREADS, str(number)
        else:
            source, where, thread = NUMBA, sites.locate(), _thread_name()
        self._session.sight(CAUSE, source, where)
        is_held = self._session.holds(CAUSE, source, where)
        return self._session.next_seed(f"{source} {thread}", where) if is_held else None

    def _states(self) -> tuple[_State, ...]:
        """Return this thread's generators, and leave those that have no seed without one."""
        thread, helpers = _thread, self._numba._helperlib
        if not thread.states:
            for find in helpers.rnd_get_np_state_ptr, helpers.rnd_get_py_state_ptr:
                thread.is_looking, thread.has_filled = True, False
                state = _State.from_address(find())
                thread.is_looking = False
                if state.status not in (_SEEDED, _SEEDED_BY_US) or not 0 <= state.index <= _WORDS:
                    raise RuntimeError("this version of numba keeps its generators in another form")
                if thread.has_filled:
                    state.status = _UNSEEDED
                thread.states += (state,)
        return thread.states

    def _seed(self, state: _State, seed: int) -> None:
        self._numba._helperlib.rnd_seed(ctypes.addressof(state), seed >> 32)
        state.status = _SEEDED_BY_US

    def _save(self) -> list[bytes]:
        return [bytes(state) for state in self._states()]

    def _load(self, saved: list[bytes]) -> None:
        for state, content in zip(self._states(), saved, strict=True):
            ctypes.memmove(ctypes.addressof(state), content, len(content))

    def _restart(self, undo: Patches) -> None:
        undo.on_close(partial(self._load, self._save()))
        for state in self._states():
            self._seed(state, self._session.next_seed(NUMBA))

    def _start_task(self, workers: Workers) -> None:
        for state in self._states():
            seed = self._session.next_seed(NUMBA)
            if state.status != _SEEDED:
                self._seed(state, seed)

    def _call(self, call: Function, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Give this one call a stream, so that each line can be held and freed alone."""
        unseeded = [state for state in self._states() if state.status == _UNSEEDED]
        if not unseeded:
            return call(function, *args, **kwargs)
        session, where = self._session, sites.locate()
        is_held = session.holds(CAUSE, NUMBA, where)
        for state in unseeded:
            purpose = f"{NUMBA} {_thread_name()}"
            self._seed(state, session.next_seed(purpose, where) if is_held else real_seed())
        before = [(state.index, state.words[0]) for state in unseeded]
        try:
            return call(function, *args, **kwargs)
        finally:
            if before != [(state.index, state.words[0]) for state in unseeded]:
                session.sight(CAUSE, NUMBA, where)
            for state in unseeded:
                if state.status == _SEEDED_BY_US:
                    state.status = _UNSEEDED


def _thread_name() -> str:
    """Tell threads apart by their order of creation. A pool's task has a stream already."""
    return "" if streams.on_thread.task else threading.current_thread().name
