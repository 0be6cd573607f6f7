"""Keras takes its seeds from Python's `random`, which the back end's own seed does not reach."""

from __future__ import annotations

from typing import Any

from samebits.causes.unseeded_rng.inside import Inside
from samebits.probe.session import Session


def attach(inside: Inside, session: Session, keras: Any) -> None:
    """Register the call that seeds Keras as the remedy for its draws."""
    inside.remedies[keras.__name__] = "keras.utils.set_random_seed(0)"
