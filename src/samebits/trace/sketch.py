"""Sixteen numbers that stand for an array, from which its distance to another can be estimated.

The functions take float64 arrays of NumPy or PyTorch, with that library as `xp`. Sketches of parts
add up to that of the whole. Stored traces hold them, so nothing here may change.
"""

import math
import random
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

SIZE = 16
HALVES = {"bfloat16": 2.0**-7, "float16": 2.0**-10}  # the spacing of each at 1
_BLOCK = 1021  # a prime, so that no shape lines up with it
_PIECE = 1 << 20  # the most values that are worked on at once
_HUGE = 1e30  # masks are filled with such values, each library with another
_FREQUENCY = 5.0
_GAIN = math.sqrt((1 + _FREQUENCY**2) / 2)  # by which `of_rows` magnifies a small change


class Summary(NamedTuple):
    """The sketch of some values, with their count and the sum of their squares."""

    elements: int
    squares: float
    values: Sequence[float]
    unbounded: int = 0  # how many were huge or no number, and were taken as 0

    def plus(self, other: "Summary") -> "Summary":
        """Return the summary of both parts together."""
        values = [x + y for x, y in zip(self.values, other.values, strict=True)]
        elements, squares = self.elements + other.elements, self.squares + other.squares
        return Summary(elements, squares, values, self.unbounded + other.unbounded)

    def times(self, factor: float) -> "Summary":
        """Return the summary of the values times a factor."""
        values = [x * factor for x in self.values]
        return self._replace(squares=self.squares * factor**2, values=values)


EMPTY = Summary(0, 0.0, [0.0] * SIZE)


def of_values(xp: Any, flat: Any, offset: int = 0) -> Summary:
    """Sketch values whose order matters. They are part of a whole, from `offset` on."""
    flat, squares, unbounded = _bounded(xp, flat)
    return Summary(len(flat), squares, _project(xp, flat[None], offset)[0].tolist(), unbounded)


def of_rows(xp: Any, rows: Any) -> Summary:
    """Sketch the rows of a matrix, whatever their order.

    A plain sum would see only their mean. So each row gets signs that follow from its own values,
    smoothly enough for a small change to stay small.
    """
    rows, squares, unbounded = _bounded(xp, rows)
    projected = _project(xp, rows, 0)
    phases = _table(xp, getattr(rows, "device", "cpu"))[3]
    signed = projected * xp.cos(_FREQUENCY * xp.log(abs(projected) + 1e-300) + phases)
    return Summary(math.prod(rows.shape), squares, (signed.sum(0) / _GAIN).tolist(), unbounded)


def width_of(shape: Sequence[int]) -> int:
    """Return the length of the rows that a batch is taken to consist of: images, or vectors."""
    return math.prod(shape[1:]) if len(shape) > 3 else shape[-1] if len(shape) > 1 else 1


def pieces(rows: int, width: int) -> list[slice]:
    """Split a matrix's rows so that a copy of each part stays small."""
    step = max(_PIECE // max(width, SIZE), 1)
    return [slice(first, first + step) for first in range(0, rows, step)]


def length(values: Sequence[float]) -> float:
    """Estimate the Euclidean length of what has this sketch, to about a fifth."""
    return math.hypot(*values) / math.sqrt(SIZE)


def _bounded(xp: Any, values: Any) -> tuple[Any, float, int]:
    """Put zeros for what is huge or no number. Return that, its sum of squares, and their count."""
    squares = float(xp.einsum("i,i", values.reshape(-1), values.reshape(-1)))
    if squares < _HUGE**2:
        return values, squares, 0
    is_bounded = abs(values) < _HUGE
    values = xp.where(is_bounded, values, 0.0)
    return values, float((values * values).sum()), int((~is_bounded).sum())


def _project(xp: Any, rows: Any, offset: int) -> Any:
    """Sum each row with random signs, the product of one for each digit of a value's position."""
    device = getattr(rows, "device", "cpu")
    low, middle, high, _ = _table(xp, device)
    (count, width), (block, start) = rows.shape, divmod(offset, _BLOCK)
    head = min(width, _BLOCK - start)
    whole, tail = divmod(width - head, _BLOCK)

    def signs(blocks: Any) -> Any:
        return middle[blocks % _BLOCK] * high[blocks // _BLOCK % _BLOCK]

    sums = (rows[:, :head] @ low[start : start + head]) * signs(block)
    if whole:
        blocks = xp.asarray(list(range(block + 1, block + 1 + whole)))
        body = rows[:, head : width - tail].reshape(count, whole, _BLOCK)
        sums += ((body @ low) * signs(blocks)).sum(1)
    if tail:
        sums += (rows[:, width - tail :] @ low[:tail]) * signs(block + 1 + whole)
    return sums


@cache
def _table(xp: Any, device: Any) -> tuple[Any, Any, Any, Any]:
    draw = random.Random(0).random  # the one method whose results Python promises to keep
    signs = [[[draw() < 0.5 for _ in range(SIZE)] for _ in range(_BLOCK)] for _ in range(3)]
    phases = [2 * math.pi * draw() for _ in range(SIZE)]
    place = {} if xp.__name__ == "numpy" else {"device": device}
    low, middle, high = 1 - 2 * xp.asarray(signs, dtype=xp.float64, **place)
    return low, middle, high, xp.asarray(phases, dtype=xp.float64, **place)
