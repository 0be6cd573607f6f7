"""Random operations that have neither a global seed nor their own, and unseeded generators."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import ops, random_seed
from tensorflow.python.ops import stateful_random_ops

from samebits.causes.unseeded_rng import CAUSE, GLOBAL
from samebits.causes.unseeded_rng.inside import Inside
from samebits.frameworks.tensorflow.sources import GENERATOR
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session

_GLOBAL = GLOBAL + "tensorflow"
_LARGEST = 2**31 - 1


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    """Report draws and generators without a seed, and give one to those that are held."""

    def get_seed(original: Function, op_seed: Any) -> Any:
        if is_unseeded(op_seed):
            where = sites.locate()
            is_v1 = not ops.executing_eagerly_outside_functions()
            remedy = "tf.compat.v1.set_random_seed(0)" if is_v1 else "tf.random.set_seed(0)"
            inside.drew(_GLOBAL, remedy, True, where)
            # A new graph does not inherit the global seed.
            if session.holds(CAUSE, _GLOBAL, where):
                op_seed = session.next_seed(_GLOBAL, where) % _LARGEST
        return original(op_seed)

    def from_entropy(original: Function, shape: Any, dtype: Any = tf.int64) -> Any:
        seed = inside.fresh_seed(GENERATOR.name, sites.locate())
        return original(shape, dtype) if seed is None else integers(seed, shape, dtype)

    def set_seed(original: Function, seed: Any) -> None:
        inside.note_seeding(_GLOBAL)
        original(seed)

    inside.add_global(_GLOBAL, context.set_global_seed, _get_state, _set_state)
    session.patches.wrap(context, "set_global_seed", set_seed)
    session.patches.wrap(random_seed, "get_seed", get_seed)
    session.patches.wrap(stateful_random_ops, "non_deterministic_ints", from_entropy)


def is_unseeded(op_seed: object) -> bool:
    """Tell whether a random operation has neither this seed of its own nor a global one."""
    shared = context.global_seed() if context.executing_eagerly() else ops.get_default_graph().seed
    return shared is None and op_seed is None


def integers(seed: int, shape: Any, dtype: Any) -> Any:
    """Return a tensor of random integers that depends on the seed alone."""
    pair = divmod(seed % _LARGEST**2, _LARGEST)
    return tf.random.stateless_uniform(shape, pair, None, None, dtype)


def _get_state() -> tuple[object, object]:
    state = context.context()
    return state._seed, None if state._seed is None else state._rng.getstate()


def _set_state(saved: tuple[object, object]) -> None:
    state = context.context()
    state._set_global_seed(0)  # which also drops the kernels, and the counters inside them
    state._seed = saved[0]
    if saved[1] is not None:
        state._rng.setstate(saved[1])
