"""Layers hash by address, which no hash seed fixes."""

from __future__ import annotations

from typing import Any

from samebits.causes.hash_order.inside import Inside
from samebits.probe.session import Session


def attach(inside: Inside, session: Session, keras: Any) -> None:
    """Make layers hash by serial number, if this run numbers objects."""
    if inside.serials is not None:
        inside.serials.number(keras.Operation)
