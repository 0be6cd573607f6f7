"""Puts the JAX adapter together, once the version is known to have what it needs."""

from __future__ import annotations

import os
from collections.abc import Iterator

import jax
from jax._src import xla_bridge

from samebits.frameworks.arrays.ledger import Ledger
from samebits.frameworks.arrays.support import Support
from samebits.frameworks.jax import gradients
from samebits.frameworks.jax.arrays import content_of
from samebits.frameworks.jax.backlog import Backlog
from samebits.frameworks.jax.calls import Calls
from samebits.frameworks.jax.leaving import Leaving
from samebits.probe.session import Session
from samebits.trace.events import Fact

_SETTINGS = "jax_enable_x64", "jax_default_matmul_precision", "jax_threefry_partitionable"


def attach(session: Session, support: Support) -> None:
    session.describers.append(_describe)
    calls = None
    if session.recorder is not None:
        ledger = Ledger(session, content_of)
        backlog = Backlog(ledger)
        calls = Calls(ledger, backlog)
        session.outcomes["jax"] = Leaving(ledger, backlog, calls, support)
        if session.settings.zoom is not None:
            gradients.follow(ledger, backlog, calls.lens)
    session.attach_hooks(__package__, calls)


def _describe() -> Iterator[Fact]:
    if not xla_bridge.backends_are_initialized():  # asking for a device would start them
        return
    yield Fact("jax", jax.__version__, "framework")
    yield Fact("jaxlib", jax.lib.__version__, "framework")
    yield Fact("JAX's device", jax.devices()[0].device_kind, "setting")
    yield Fact("XLA_FLAGS", os.environ.get("XLA_FLAGS", "unset"), "setting")
    yield from (Fact(name, str(getattr(jax.config, name, None)), "setting") for name in _SETTINGS)
