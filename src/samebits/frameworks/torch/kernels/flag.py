"""PyTorch's own switch, `torch.use_deterministic_algorithms`, and the settings that go with it."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from samebits.frameworks.torch.kernels.overrides import TORCH
from samebits.probe.patches import Function, Patches

OFF, WARNS, RAISES = range(3)

_lock = threading.Lock()
_raised_to: list[int] = []  # by the blocks in progress, in any thread: the switch is global
_own = OFF
_switch = torch._C._set_deterministic_algorithms  # the public one imports Inductor
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def level() -> int:
    """Return how the switch is set now: `OFF`, `WARNS` or `RAISES`."""
    if not torch._C._get_deterministic_algorithms():
        return OFF
    return WARNS if torch._C._get_deterministic_algorithms_warn_only() else RAISES


def _set(new: int) -> None:
    _switch(new != OFF, warn_only=new == WARNS)


@contextmanager
def at_least(wanted: int) -> Iterator[None]:
    """Raise the switch to this level for the block, unless the program has it as high already."""
    global _own
    with _lock:
        _own = _own if _raised_to else level()
        if is_needed := wanted > _own:
            _raised_to.append(wanted)
            _set(max(_raised_to))
    try:
        yield
    finally:
        if is_needed:
            with _lock:
                _raised_to.remove(wanted)
                _set(max([_own, *_raised_to]))


def hold_on(patches: Patches) -> None:
    """Keep the switch on and cuDNN's timing off, whatever the program or its trainer sets later."""
    before = level()
    patches.on_close(lambda: _set(before))
    if before == OFF:
        _set(WARNS)  # a fix must not crash the program
        # Filling with NaN costs time, and would make two broken runs agree.
        fills = torch._C._get_deterministic_fill_uninitialized_memory()
        _turn_off(torch._C._set_deterministic_fill_uninitialized_memory, fills, patches)

    def tell_inductor(config: Any) -> None:  # so that it does not choose kernels by timing them
        if (was := getattr(config, "deterministic", None)) is not None:
            config.deterministic = True
            patches.on_close(lambda: setattr(config, "deterministic", was))

    def switch(original: Function, mode: bool, *, warn_only: bool = False) -> None:
        original(True, warn_only=warn_only or not mode)
        config = sys.modules.get("torch._inductor.config")
        if hasattr(config, "deterministic"):
            config.deterministic = True  # type: ignore[union-attr]

    patches.on_import("torch._inductor.config", tell_inductor)
    patches.wrap(torch._C, "_set_deterministic_algorithms", switch)
    _turn_off(torch._C._set_cudnn_benchmark, torch._C._get_cudnn_benchmark(), patches)
    patches.set(vars(type(torch.backends.cudnn))["benchmark"], "setter", lambda wanted: None)
    patches.wrap(torch._C, "_set_cudnn_benchmark", lambda original, wanted: None)
    if TORCH < (2, 10) and "CUBLAS_WORKSPACE_CONFIG" not in os.environ:
        patches.set_variable("CUBLAS_WORKSPACE_CONFIG", ":4096:8")


def _turn_off(change: Function, before: bool, patches: Patches) -> None:
    change(False)
    patches.on_close(lambda: change(before))
