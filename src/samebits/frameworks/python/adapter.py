"""Joins plain Python to a session. Unlike a framework's adapter, it waits for no import."""

from __future__ import annotations

from samebits.frameworks.python.variables import Variables
from samebits.probe.outputs import Outputs
from samebits.probe.session import Session


def attach(session: Session) -> None:
    """Record printed text, files and last variables, and zoom on the lines if that is asked for."""
    outputs = Outputs(session)
    session.holding_locals = Variables(session, outputs).of_next_call
    if session.steering.lines:
        from samebits.frameworks.python.lines import Lines

        Lines(session, outputs)
