"""Repeats a suspect call on the same inputs, and turns on TensorFlow's own determinism."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import config, random_seed
from tensorflow.python.ops import stateful_random_ops

from samebits.causes.racy_kernel.inside import CAUSE, Inside
from samebits.frameworks.arrays import repeats
from samebits.frameworks.arrays.content import Host
from samebits.frameworks.arrays.rows import Call, Origin
from samebits.frameworks.tensorflow import tensors
from samebits.frameworks.tensorflow.eager import on_copies
from samebits.frameworks.tensorflow.hooks.thread_count import use_one_thread
from samebits.frameworks.tensorflow.hooks.unseeded_rng import integers, is_unseeded
from samebits.frameworks.tensorflow.operations import kind_of
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe import sites
from samebits.probe.patches import Function, Patches
from samebits.probe.session import Session
from samebits.registry import is_compiled


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    """Turn on op determinism if the cause is held, and repeat the calls under test."""
    if inside.holds_all_of("tf"):
        _switch_on(session.patches)
        # Beside other operations, `AddN` starts from whichever term's memory is free first. One
        # thread can deadlock a program, so outside experiments that is left to `thread-count`.
        if any(cause == CAUSE and is_compiled(op) for cause, op in session.steering.held):
            use_one_thread("inter", session.patches)
    if tracer is None or session.steering.repeat is None:
        return

    def repeat(call: Call, again: Function | None, take_apart: Function | None) -> None:
        def repeat_inner(origin: Origin, op: Any, inputs: list[Any], compute: Function) -> Any:
            inner = Call(call.recorder, origin)
            if kind_of(op.type).is_repeatable and inside.is_first_at(inner.site):
                repeats.repeat(inner, lambda: _on_host(on_copies(compute, inputs)), repeats.INNER)
            return compute(inputs)

        if plan := inside.repeats_at(call.origin.op, call.site):
            if again:
                repeats.repeat(call, lambda: _on_host(again()), plan)
            if take_apart and inside.suspects(call.origin.op):
                take_apart(repeat_inner)

    tracer.watchers.append(repeat)


def _on_host(results: Sequence[Any]) -> list[Host]:
    return [tensors.on_host(tensor) for tensor in results if tensors.has_bytes(tensor)]


def _switch_on(patches: Patches) -> None:
    """Turn on op determinism, but go on allowing draws without a seed.

    TensorFlow's switch would refuse them, which is another pin's business.
    """
    if config.is_op_determinism_enabled():
        return

    by_line: dict[object, int] = {}

    def get_seed(original: Function, op_seed: Any) -> Any:
        if not is_unseeded(op_seed):
            return original(op_seed)
        # An eager kernel is kept for each seed, and goes on from where it was. A data set is not.
        fresh, asker = secrets.randbits(31), sites.caller()
        is_kept = context.executing_eagerly() and ".data." not in asker.f_globals["__name__"]
        return original(
            by_line.setdefault((asker.f_code, sites.locate()), fresh) if is_kept else fresh
        )

    def is_enabled(original: Function) -> Any:
        asker = sites.direct_caller().f_globals
        return asker is not vars(stateful_random_ops) and original()

    def from_entropy(original: Function, shape: Any, dtype: Any = tf.int64) -> Any:
        return integers(secrets.randbits(62), shape, dtype)

    config.enable_op_determinism()
    patches.on_close(config.disable_op_determinism)
    patches.wrap(random_seed, "get_seed", get_seed)
    patches.wrap(config, "is_op_determinism_enabled", is_enabled)
    patches.wrap(stateful_random_ops, "non_deterministic_ints", from_entropy)
