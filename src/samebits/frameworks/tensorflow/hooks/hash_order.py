"""Variables, tensors, references to them and modules hash by address, which no hash seed fixes."""

from __future__ import annotations

import tensorflow as tf
from tensorflow.python.util.object_identity import Reference

from samebits.causes.hash_order.inside import Inside
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe.session import Session


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    """Make these objects hash by serial number, if this run numbers objects."""
    if (serials := inside.serials) is not None:
        serials.renumber(Reference, Reference.deref)
        serials.renumber(tf.Variable)
        serials.renumber(tf.Tensor)
        serials.number(tf.Module)
