"""The modes that a program can switch on."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from samebits.arguments import check_seed
from samebits.errors import BadValueError
from samebits.probe import processes
from samebits.probe.patches import Patches
from samebits.probe.session import FIRST_NAME, Session
from samebits.probe.settings import Modes, Settings
from samebits.registry import CAUSES
from samebits.remedies.pins import DEFAULT_PINS, KERNEL_PINS

_SEEDED = tuple(
    pin
    for pin in DEFAULT_PINS
    if pin not in KERNEL_PINS and not CAUSES[pin.cause].needs_fresh_process
)
_TOO_LATE = (
    "samebits.deterministic() cannot fix the order of sets, since Python chose its hash seed as it "
    "started; nor can it reach generators that already exist, or spawned processes. `samebits run` "
    "can. Starting Python with PYTHONHASHSEED=0 fixes sets of strings and silences this warning."
)


class Scope:
    """In force from its creation. As a `with` block, it restores on exit what was there before."""

    def __init__(self) -> None:
        self._undo = Patches()
        self._seeding: Session | None = None
        self._thread = threading.get_ident()
        _in_force.append(self)

    def __enter__(self) -> None:
        if self not in _in_force:
            raise BadValueError(
                "this mode has ended already: call its function again for a new block"
            )

    def __exit__(self, *error: object) -> None:
        later = _in_force[_in_force.index(self) :] if self in _in_force else []
        for scope in reversed(later):  # along with bare calls made inside the block
            if scope._thread == self._thread:
                _in_force.remove(scope)
                scope._undo.close()

    def _apply(self, modes: Modes, gives_seeds: bool = False) -> Session:
        session = Session(Settings(modes=modes), _process_name(), began_with_process=False)
        self._undo.on_close(session.patches.close)
        if gives_seeds:
            processes.follow_forks(session)
        try:
            session.install()
        except BaseException:  # a refusal leaves nothing half on
            self.__exit__()
            raise
        return session

    def _seed(self, seed: int) -> None:
        # An earlier scope's wrappers are reused, or a call in a loop would stack them without end.
        session = next((scope._seeding for scope in _in_force if scope._seeding), None)
        if session is None:
            self._seeding = self._apply(Modes(seed, _SEEDED), gives_seeds=True)
        else:
            session.restart_seeds(seed, self._undo)


_in_force: list[Scope] = []


def _process_name() -> str:
    """A spawned worker runs the top of the script again, and must get streams of its own."""
    if module := sys.modules.get("multiprocessing.process"):
        process = module.current_process()
        if getattr(process, "_inheriting", False):
            return f"{FIRST_NAME}.{process.name}"
    return FIRST_NAME


def deterministic(seed: int | None = None) -> Scope:
    """Use deterministic kernels. With a seed, also apply every other pin that still can be.

    That seeds the global generators now, and each unseeded private one as it is created.
    """
    seed = None if seed is None else check_seed(seed)
    if seed is not None and not os.environ.get("PYTHONHASHSEED", "").isdigit():
        warnings.warn(_TOO_LATE, stacklevel=2)
    scope = Scope()
    scope._apply(Modes(pins=KERNEL_PINS))
    if seed is not None:
        scope._seed(seed)
    return scope


@contextmanager
def applying(statement: str) -> Iterator[None]:
    """Run a fix's line of Python, and end the modes that it began when the block ends."""
    with Scope():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the report says what one process cannot reach
            exec(statement, {"samebits": sys.modules["samebits"]})
        yield


def rehearse_cuda() -> Scope:
    """Make CPU tensors vary, and refuse under PyTorch's flag, as CUDA's would."""
    scope = Scope()
    scope._apply(Modes(rehearses=True))
    return scope


def batch_invariant() -> Scope:
    """Make a sample's result the same, bit for bit, whatever batch it is in."""
    scope = Scope()
    scope._apply(Modes(is_batch_invariant=True))
    return scope


def hardware_invariant() -> Scope:
    """Make PyTorch give the same bits on every processor, and at any number of threads."""
    scope = Scope()
    scope._apply(Modes(is_hardware_invariant=True))
    return scope
