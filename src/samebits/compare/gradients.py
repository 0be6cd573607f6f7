"""Measures how the gradients of two zoomed runs differ."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from samebits.report.fields import Gradient
from samebits.trace.gap import gap_of
from samebits.trace.process import Zoomed


def differing_gradients(a: Zoomed, b: Zoomed) -> Iterator[Gradient]:
    """Pair the gradients that only one run has, by shape and then by name."""
    # Variables may share a name and come in any order, so equal gradients cancel first.
    others = _without(b, a)
    for name, gradient in _without(a, b):
        alike = (n for n, (_, other) in enumerate(others) if other.shape == gradient.shape)
        if (nth := min(alike, key=lambda n: others[n][0] != name, default=None)) is not None:
            yield Gradient(name, *gap_of(gradient, others.pop(nth)[1]))


def _without(run: Zoomed, other: Zoomed) -> list[tuple[str, NDArray[Any]]]:
    stock = Counter(hash(gradient.tobytes()) for _, gradient in other.gradients)
    left = []
    for name, gradient in run.gradients:
        stock[key := hash(gradient.tobytes())] -= 1
        if stock[key] < 0:
            left.append((name, gradient))
    return left
