"""Puts the JAX adapter together, once the version is known to have what it needs."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import jax
from jax._src import xla_bridge

from samebits.frameworks.arrays.rows import Provenance
from samebits.frameworks.instances import instances_of
from samebits.frameworks.jax import gradients
from samebits.frameworks.jax.arrays import content_of, is_array, on_host
from samebits.frameworks.jax.backlog import Backlog
from samebits.frameworks.jax.calls import Calls
from samebits.frameworks.jax.reads import Reads
from samebits.frameworks.support import Support
from samebits.probe.patches import Patches
from samebits.probe.session import Session
from samebits.trace.events import Fact

_SETTINGS = "jax_enable_x64", "jax_default_matmul_precision", "jax_threefry_partitionable"
_OPTIMIZERS = {"optax": "GradientTransformation", "jax.example_libraries.optimizers": "Optimizer"}


def attach(session: Session, support: Support) -> None:
    """Install the causes' hooks and, if the session records, the recording of calls and reads."""
    session.describers.append(_describe)
    if session.supervision.restores_existing_models and "flax.nnx" in sys.modules:
        _restore_on_close(session.patches, sys.modules["flax.nnx"].Variable)
    calls = None
    if session.recorder is not None:
        provenance = Provenance(session, content_of, on_host)
        backlog = Backlog(provenance)
        calls = Calls(provenance, backlog)
        session.outcomes["jax"] = Reads(calls, support)
        for module, kind in _OPTIMIZERS.items():
            session.patches.on_import(module, partial(_expect_steps, session, kind))
        if session.steering.zoom is not None:
            gradients.attach(provenance, backlog, calls.zoomer)
    session.attach_hooks(__package__, calls)


def _expect_steps(session: Session, kind: str, module: object) -> None:
    if hasattr(module, kind):
        session.expect_steps_of(getattr(module, kind), "__new__")  # of a named tuple


def _restore_on_close(patches: Patches, kind: type) -> None:
    """Let every call of a checked function find Flax's variables as the first one did."""
    for item in instances_of(kind):
        if is_array(value := item.get_raw_value()):
            with suppress(RuntimeError):  # it has been donated; a copy, since it yet may be
                patches.on_close(partial(item.set_raw_value, value.copy()))


def _describe() -> Iterator[Fact]:
    if not xla_bridge.backends_are_initialized():  # asking for a device would start them
        return
    yield Fact("jax", jax.__version__, "framework")
    yield Fact("jaxlib", jax.lib.__version__, "framework")
    yield Fact("JAX's device", jax.devices()[0].device_kind, "setting")
    yield Fact("XLA_FLAGS", os.environ.get("XLA_FLAGS", "unset"), "setting")
    yield from (Fact(name, str(getattr(jax.config, name, None)), "setting") for name in _SETTINGS)
