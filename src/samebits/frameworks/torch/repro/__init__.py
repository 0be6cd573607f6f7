"""Saves one call of an operation as a script that needs only PyTorch."""

from importlib import import_module


def __getattr__(name: str) -> object:
    if name != "Repro":  # which a report that version 0.1.0 pickled looks for here
        raise AttributeError(name)
    return import_module(f"{__name__}.script").Repro
