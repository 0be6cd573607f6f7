"""Says how two columns differ, row by row."""

from __future__ import annotations

import marshal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samebits.compare.contrasts.words import Contrast
from samebits.trace.snapshots import Strip

Array = NDArray[Any]

# By the size of a float, in ulp: what counts as its last bits, and as those of a column's largest.
_OWN_ULPS = {2: 4, 4: 1 << 7, 8: 1 << 20}
_SCALE_ULPS = {2: 1, 4: 1 << 4, 8: 1 << 8}


class Column(NamedTuple):
    """A column of one run, whose rows may be arrays."""

    values: Array  # numbers, or for other cells an id that both runs share
    nulls: Array
    is_numeric: bool

    def at(self, rows: Any) -> Column:
        """Return some of the rows."""
        return Column(self.values[rows], self.nulls[rows], self.is_numeric)

    def octets(self) -> Array:
        """Return each element's bytes and whether it is null, along a last axis."""
        flat = np.ascontiguousarray(self.values).reshape(-1).view("u1")
        octets = flat.reshape(*self.values.shape, self.values.itemsize)
        return np.concatenate([octets, self.nulls[..., None]], axis=-1)


Pair = tuple[Column, Column]


def identities(cells: list[Any]) -> list[bytes]:
    """Return for each cell what tells it from all others, even 1 from 1.0."""
    return [marshal.dumps(cell, 2) for cell in cells]


def pair_of(a: Strip, b: Strip) -> Pair:
    """Make two strips comparable."""
    if a.code and a.code == b.code and a.shape[1:] == b.shape[1:]:
        return _unpacked(a), _unpacked(b)
    one, other = _listed(a), _listed(b)
    kinds = {type(cell) for cell in (*one, *other) if cell is not None}
    is_numeric = kinds == {float} or (
        kinds == {int} and all(abs(cell or 0) < 1 << 63 for cell in (*one, *other))
    )
    if is_numeric:
        both = np.array([0 if cell is None else cell for cell in (*one, *other)])
        nulls = np.array([cell is None for cell in (*one, *other)])
        column = Column(_narrowed(both), nulls, True)
    else:
        ids: dict[bytes, int] = {}
        both = np.array([ids.setdefault(x, len(ids)) for x in identities([*one, *other])], "i8")
        column = Column(both, np.zeros(len(both), bool), False)
    return column.at(slice(len(one))), column.at(slice(len(one), None))


def _narrowed(values: Array) -> Array:
    """Return Python's floats as float32 if that is what they were made from."""
    if values.dtype.kind != "f" or (values == values.round()).all():
        return values
    narrow = values.astype("f4")
    return narrow if narrow.astype("f8").tobytes() == values.tobytes() else values


def _unpacked(strip: Strip) -> Column:
    values = np.ndarray(strip.shape, strip.code, strip.cells)
    nulls = np.frombuffer(strip.nulls or bytes(values.size), bool).reshape(strip.shape)
    values = values.astype(values.dtype.newbyteorder("="))
    is_number = values.dtype.kind in "iufc" and values.real.itemsize <= 8
    return Column(values, nulls, is_number and not strip.dtype.lower().startswith(_TIMES))


_TIMES = ("date", "time", "duration", "period", "bool")


def _listed(strip: Strip) -> list[Any]:
    if not strip.code:
        return list(strip.cells)
    column = _unpacked(strip)
    plain = column.values if column.values.dtype.kind in "biufSU" else column.values.astype(str)
    return list(np.where(column.nulls, np.array(None), plain.astype(object)).tolist())


def differing(a: Column, b: Column) -> Array:
    """Tell for each element whether its bits differ."""
    return np.asarray((a.octets() != b.octets()).any(axis=-1))


def row_ids(pairs: list[Pair], sizes: tuple[int, int]) -> tuple[Array, Array]:
    """Number the rows of both runs, with the same number for the same row."""
    sides = [
        np.hstack([np.zeros((size, 1), "u1"), *(_rows(pair[side]) for pair in pairs)])
        for side, size in enumerate(sizes)
    ]
    both = np.ascontiguousarray(np.vstack(sides))
    ids = np.unique(both.view(f"V{both.shape[1]}").ravel(), return_inverse=True)[1]
    return ids[: sizes[0]], ids[sizes[0] :]


def _rows(column: Column) -> Array:
    octets = column.octets()
    return octets.reshape(len(octets), int(np.prod(octets.shape[1:])))


def contrast_of(a: Column, b: Column) -> Contrast | None:
    """Say how two columns of one shape differ where they stand."""
    differs = differing(a, b)
    count, size = int(differs.sum()), differs.size
    if not count:
        return None
    share = f"{count:,} of {size:,}"
    if lost := int((a.nulls != b.nulls).sum()):
        return Contrast("values", f"other values: {share}, with {lost:,} missing in one run only")
    if not a.is_numeric:
        return Contrast("values", f"other values: {share}")
    if lost := int((np.isnan(a.values) != np.isnan(b.values)).sum()):
        return Contrast("values", f"other values: {share}, with {lost:,} NaN in one run only")
    x, y = a.values[differs], b.values[differs]
    if x.dtype.kind in "iu":
        largest = float((np.maximum(x, y).astype("u8") - np.minimum(x, y).astype("u8")).max())
    else:
        wide = np.result_type(x.dtype, "f8")
        largest = float(np.nan_to_num(abs(x.astype(wide) - y), posinf=np.inf).max())
        if not largest:
            return Contrast("last bits", f"the signs of zeros or the bits of NaNs: {share} values")
        if bound := _rounding(a.values, b.values, differs):
            what = "" if size == 1 else f" of {share} values"
            return Contrast(
                "last bits", f"the last bits{what}, by {'at most ' * (size > 1)}{bound}"
            )
    if size == 1:
        return Contrast("values", f"another value: {x[0]!s} and {y[0]!s}")
    by = f"{int(largest):,}" if x.dtype.kind in "iu" and largest < 1e9 else f"{largest:.2g}"
    return _signs(a.values, b.values) or Contrast("values", f"other values: {share}, by up to {by}")


def _rounding(a: Array, b: Array, differs: Array) -> str | None:
    """Return the size of a difference that rounding explains, or None for any other."""
    width, epsilon = a.real.itemsize, float(np.finfo(a.dtype).eps)
    sizes = np.maximum(abs(a), abs(b))
    # A value that cancellation left near zero has the error of the largest in its column.
    scale = np.where(np.isfinite(sizes), sizes, 0).max(axis=0 if len(a) > 1 else None)
    scales = np.broadcast_to(scale, a.shape)[differs].astype("f8")
    x, y = a[differs], b[differs]
    distances = np.where(np.isnan(x), 0, abs(x.astype(np.result_type(x.dtype, "f8")) - y))
    ulps = np.where(distances == 0, 0, distances / np.spacing(np.minimum(abs(x), abs(y))))
    if (ulps <= _OWN_ULPS[width]).all():
        return f"{int(np.ceil(ulps.max())):,} ulp"
    if ((ulps <= _OWN_ULPS[width]) | (distances <= _SCALE_ULPS[width] * epsilon * scales)).all():
        return f"{distances.max():.2g} among values of up to {scales.max():.2g}"
    return None


def _signs(a: Array, b: Array) -> Contrast | None:
    """Recognise vectors that point the other way, as eigenvectors may."""
    if a.dtype.kind != "f" or a.ndim > 2:
        return None
    for what, axis in (("columns", 0), ("rows", 1))[: a.ndim]:
        is_flipped = (a * b).sum(axis=axis, keepdims=True) < 0
        turned = np.where(is_flipped, -b, b)
        rest = a != turned
        if (
            a.shape[axis] > 1
            and is_flipped.any()
            and (not rest.any() or _rounding(a, turned, rest))
        ):
            where = f" in {is_flipped.sum():,} of {is_flipped.size:,} {what}" * (a.ndim == 2)
            bits = ", but for their last bits" * bool(rest.any())
            return Contrast("values", f"the same values with other signs{where}{bits}")
    return None
