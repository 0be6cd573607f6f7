"""The sizes of TensorFlow's thread pools, which it reads as it starts."""

from __future__ import annotations

import tensorflow as tf

from samebits.causes.thread_count.inside import Inside
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe.patches import Patches
from samebits.probe.session import Session


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    """Set this run's number of threads, or one in each pool if the cause is held."""
    if inside.count is not None:
        session.patches.set_variable("TF_NUM_INTRAOP_THREADS", str(inside.count))
    if inside.is_held:
        use_one_thread("intra", session.patches)
        use_one_thread("inter", session.patches)


def use_one_thread(pool: str, patches: Patches) -> None:
    """Give the "intra" or "inter" pool one thread, and ignore the program's own setting."""
    patches.set_variable(f"TF_NUM_{pool.upper()}OP_THREADS", "1")
    patches.set(tf.config.threading, f"set_{pool}_op_parallelism_threads", lambda num_threads: None)
