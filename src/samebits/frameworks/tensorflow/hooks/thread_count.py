"""The size of the thread pool within TensorFlow's operations, which it reads as it starts."""

from __future__ import annotations

import os

import tensorflow as tf

from samebits.causes.thread_count.inside import Inside
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe.session import Session


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    if inside.count is not None:
        os.environ["TF_NUM_INTRAOP_THREADS"] = str(inside.count)
    if inside.is_held:
        session.patches.set(
            tf.config.threading, "set_intra_op_parallelism_threads", lambda num_threads: None
        )
