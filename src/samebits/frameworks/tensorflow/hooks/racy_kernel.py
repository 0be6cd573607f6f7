"""Repeats a suspect call on the same inputs, and turns on TensorFlow's own determinism."""

from __future__ import annotations

import os
import secrets
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import config, ops, random_seed
from tensorflow.python.ops import stateful_random_ops

from samebits.causes.racy_kernel.inside import Inside
from samebits.frameworks.arrays import repeats
from samebits.frameworks.arrays.content import Host
from samebits.frameworks.arrays.ledger import Call, Origin
from samebits.frameworks.tensorflow import tensors
from samebits.frameworks.tensorflow.eager import on_copies
from samebits.frameworks.tensorflow.hooks.unseeded_rng import integers
from samebits.frameworks.tensorflow.operations import kind_of
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe import sites
from samebits.probe.patches import Function, Patches
from samebits.probe.session import Session


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    if inside.holds_all_of("tf"):
        _switch_on(session.patches)
        # Beside other operations, `AddN` starts from whichever term's memory is free first.
        os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
    if tracer is None or session.settings.repeat is None:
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
    """TensorFlow's switch also refuses to draw without a seed, which is another pin's business."""
    if config.is_op_determinism_enabled():
        return

    def get_seed(original: Function, op_seed: Any) -> Any:
        is_eager = context.executing_eagerly()
        shared = context.global_seed() if is_eager else ops.get_default_graph().seed
        return original(secrets.randbits(31) if shared is None and op_seed is None else op_seed)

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
