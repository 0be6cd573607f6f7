"""The PyTorch adapter."""

from __future__ import annotations

from importlib import import_module

from samebits.probe.session import Session


def attach(session: Session) -> None:
    """Hook the PyTorch that the program has just imported."""
    import_module(f"{__name__}.adapter").attach(session)
