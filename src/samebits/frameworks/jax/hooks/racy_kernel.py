"""Repeats a suspect call on the same inputs, and has XLA compile kernels that repeat."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
from jax._src import compiler, xla_bridge

from samebits.causes.racy_kernel.inside import Inside
from samebits.frameworks.arrays import repeats
from samebits.frameworks.arrays.content import Host
from samebits.frameworks.arrays.rows import Call, Origin
from samebits.frameworks.jax.arrays import is_array, on_host
from samebits.frameworks.jax.calls import Calls, Run
from samebits.frameworks.jax.programs import Program
from samebits.frameworks.jax.replay import Compute, Replay
from samebits.probe.patches import Function, Patches
from samebits.probe.session import Session


def attach(inside: Inside, session: Session, calls: Calls | None) -> None:
    """Ask XLA for deterministic kernels if the cause is held, and repeat the calls under test."""
    if inside.holds_all_of("jax"):
        _switch_on(session.patches)
    if calls is None or session.steering.repeat is None:
        return

    def repeat(call: Call, program: Program, args: Sequence[Any], run: Run) -> None:
        def repeat_inner(origin: Origin, key: int, inputs: list[Any], compute: Compute) -> Any:
            inner = Call(call.recorder, origin)
            if inside.is_first_at(inner.site):
                repeats.repeat(inner, lambda: _on_host(compute()), repeats.INNER)
            return compute()

        if not program.is_repeatable or not (plan := inside.repeats_at(call.origin.op, call.site)):
            return
        # Another thread may be refilling the NumPy memory behind them.
        args = jax.block_until_ready([arg.copy() if hasattr(arg, "copy") else arg for arg in args])
        repeats.repeat(call, lambda: _on_host(run(args)), plan)
        if not program.is_operation and inside.suspects(program.op):
            Replay(repeat_inner).run(program.closed, args, call.origin)

    calls.watchers.append(repeat)


def _on_host(arrays: Sequence[Any]) -> list[Host]:
    return [on_host(array) for array in arrays if is_array(array)]


def _switch_on(patches: Patches) -> None:
    # Not through XLA_FLAGS, which is read only once, and in which an unknown flag is fatal.
    def options_for(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if getattr(kwargs.get("backend"), "platform", None) in ("gpu", "cuda", "rocm"):
            chosen = kwargs.get("env_options_overrides") or {}
            kwargs["env_options_overrides"] = {"xla_gpu_deterministic_ops": True, **chosen}
        return original(*args, **kwargs)

    def forget_compiled() -> None:
        if xla_bridge.backends_are_initialized() and jax.default_backend() == "gpu":
            jax.clear_caches()

    patches.on_close(forget_compiled)
    patches.wrap(compiler, "get_compile_options", options_for)
    forget_compiled()
