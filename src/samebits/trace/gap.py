"""Measures how far apart two arrays are, NumPy's or a framework's, and imports neither."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Gap(NamedTuple):
    """The size of a difference."""

    differing: int = 0
    elements: int = 0
    largest: float = 0.0  # absolute difference
    ulps: int | None = None


class Flat(NamedTuple):
    """An array's real numbers in one dimension, as values and as bit patterns."""

    values: Any  # as float64
    bits: Any  # as int64
    is_float: bool


def gap_between(a: Flat, b: Flat, number: Callable[[Any], Any]) -> Gap:
    """Measure two arrays of one length and dtype. `number` reads an array's only element."""
    distances = abs(a.values - b.values)
    distances[distances != distances] = 0  # NaN
    largest = min(float(number(distances.max())), sys.float_info.max)
    has_ulps = a.is_float and number(((a.bits < 0) == (b.bits < 0)).all())
    ulps = int(number(abs(a.bits - b.bits).max())) if has_ulps else None
    return Gap(int(number((a.bits != b.bits).sum())), len(a.bits), largest, ulps)


def gap_of(a: Any, b: Any) -> Gap:
    """Measure two of NumPy's arrays. Ones that cannot be compared have an empty gap."""
    if a.shape != b.shape or a.dtype != b.dtype or a.dtype.kind in "OSU" or not a.size:
        return Gap()
    lines = [x.ravel().view(x.real.dtype) for x in (a, b)]
    with sys.modules["numpy"].errstate(all="ignore"):
        one, other = (
            Flat(x.astype("f8"), x.view(f"i{x.itemsize}").astype("i8"), x.dtype.kind == "f")
            for x in lines
        )
        return gap_between(one, other, lambda scalar: scalar.item())
