"""The causes and frameworks that samebits knows. Each is one package and one line here."""

from importlib import import_module
from typing import Any, Literal

FRAMEWORKS = {"torch": "libtorch"}  # package, and a library that marks a process as using it

# Packages beside the adapter that attach themselves to a framework.
COMPANIONS = {"torch": ["samebits.batch"]}

CAUSES = (
    "persistent-state",
    "racy-kernel",
    "unseeded-rng",
    "uninitialized-memory",
    "hash-order",
    "fs-order",
    "thread-count",
    "scheduling-order",
    "clock",
    "memory-pressure",
)


def cause_module(cause: str, side: Literal["inside", "explain"]) -> Any:
    return import_module(f"samebits.causes.{cause.replace('-', '_')}.{side}")
