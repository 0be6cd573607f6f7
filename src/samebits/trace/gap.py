"""How far apart two arrays are. For processes that have NumPy already."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Gap(NamedTuple):
    differing: int = 0
    elements: int = 0
    largest: float = 0.0  # absolute difference
    ulps: int | None = None


def gap_of(a: NDArray[Any], b: NDArray[Any]) -> Gap:
    if a.shape != b.shape or a.dtype != b.dtype or a.dtype.kind in "OSU" or not a.size:
        return Gap()
    a, b = a.ravel(), b.ravel()
    if a.dtype.kind == "c":
        a, b = a.view(a.real.dtype), b.view(b.real.dtype)
    with np.errstate(all="ignore"):
        largest = float(np.nan_to_num(np.abs(a.astype(np.float64) - b.astype(np.float64))).max())
    bits_a, bits_b = (array.view(f"i{array.itemsize}").astype(np.int64) for array in (a, b))
    has_ulps = a.dtype.kind == "f" and ((bits_a < 0) == (bits_b < 0)).all()
    ulps = int(np.abs(bits_a - bits_b).max()) if has_ulps else None
    return Gap(int((bits_a != bits_b).sum()), a.size, largest, ulps)
