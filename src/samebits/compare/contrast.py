"""Says how two values differ, from their snapshots."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Contrast(NamedTuple):
    """How two values differ."""

    kind: Literal["order", "last bits", "values", "rows", "keys", "shape", "type"]
    words: str


def describe(a: bytes, b: bytes) -> Contrast | None:
    """Say how two snapshots differ, or return None if they do not."""
    return None if a == b else Contrast("values", "other values")
