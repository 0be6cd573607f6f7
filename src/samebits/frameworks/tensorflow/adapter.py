"""Puts the TensorFlow adapter together, once the version is known to have what it needs."""

from __future__ import annotations

import os
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.python.framework import config
from tensorflow.python.training.optimizer import Optimizer

from samebits.frameworks.support import Support
from samebits.frameworks.tensorflow import autograph, existing_models, is_in_use
from samebits.frameworks.tensorflow.backward import Backward
from samebits.frameworks.tensorflow.eager import Eager
from samebits.frameworks.tensorflow.functions import Functions
from samebits.frameworks.tensorflow.reads import Reads
from samebits.frameworks.tensorflow.sessions import Sessions
from samebits.frameworks.tensorflow.side_effects import SideEffects
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe.session import Session
from samebits.trace.events import Fact


def attach(session: Session, support: Support) -> None:
    """Install the causes' hooks and, if the session records, the recording of calls and reads."""
    autograph.attach(session.patches)
    session.describers.append(_describe)
    tracer = None
    if session.recorder is not None:
        tracer = Tracer(session)
        if session.supervision.restores_existing_models:
            existing_models.restore_on_close(session.patches)
        session.expect_steps_of(Optimizer)
        side_effects = SideEffects(tracer.provenance)
        Functions(tracer, side_effects)
        Sessions(tracer, side_effects)
        session.outcomes["tensorflow"] = Reads(tracer, Eager(tracer, Backward(tracer)), support)
    session.attach_hooks(__package__, tracer)


def _describe() -> Iterator[Fact]:
    if not is_in_use():
        return
    yield Fact("tensorflow", tf.__version__, "framework")
    yield Fact("op determinism", str(config.is_op_determinism_enabled()), "setting")
    yield Fact("intra-op threads", str(config.get_intra_op_parallelism_threads()), "cpu")
    yield Fact("inter-op threads", str(config.get_inter_op_parallelism_threads()), "cpu")
    yield Fact("TF_ENABLE_ONEDNN_OPTS", os.environ.get("TF_ENABLE_ONEDNN_OPTS", "unset"), "cpu")
    yield Fact("TensorFloat-32", str(config.tensor_float_32_execution_enabled()), "gpu")
