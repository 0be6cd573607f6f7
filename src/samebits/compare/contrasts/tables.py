"""Says how two tables differ. An array or a flat list is a table of one column without a name."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from samebits.compare.contrasts import columns
from samebits.compare.contrasts.columns import Array, Column, Pair
from samebits.compare.contrasts.words import Contrast, in_one_run, name
from samebits.trace.snapshots import Part, Strip

Named = list[tuple[str | None, Pair]]  # each column in both runs, with the words for it

_LISTED = 3


def contrast_of(a: Part, b: Part) -> Contrast:
    """Say how two tables differ whose digests do."""
    one, other = ([x for x in part.strips if not x.is_index] for part in (a, b))
    names, others = ([strip.name for strip in strips] for strips in (one, other))
    if lone := list((Counter(names) - Counter(others)) + (Counter(others) - Counter(names))):
        total = len({*names, *others})
        return Contrast("keys", in_one_run("columns", len(lone), total, f"`{name(str(lone[0]))}`"))
    if names == others:
        return _with_same_columns(a, b)
    a, b = (
        x._replace(strips=sorted(x.strips, key=_place), hashes=b"", orderless=None) for x in (a, b)
    )
    if [strip.digest for strip in a.strips] == [strip.digest for strip in b.strips]:
        are_same = "the same columns" if not a.is_sample else "the columns"
        return Contrast("order", f"{are_same} in another order")
    return _with_same_columns(a, b).after("the columns in another order, and ")


def _place(strip: Strip) -> tuple[bool, str]:
    return strip.is_index, str(strip.name)


def _with_same_columns(a: Part, b: Part) -> Contrast:
    if len(a.shape) != len(b.shape) or a.shape[1:] != b.shape[1:]:
        return _shapes(a, b)
    has_same_index = _index(a) == _index(b)
    strips = [
        (x, y)
        for x, y in zip(a.strips, b.strips, strict=False)
        if has_same_index or not x.is_index
        if has_same_index or not y.is_index
    ]
    for x, y in strips:
        if x.dtype != y.dtype and not {x.dtype[1:2], y.dtype[1:2]} <= {"U", "S"}:
            where = "" if x.name is None else f"in {_title(x)}, "
            return Contrast("type", f"{where}another dtype: {_dtype(x)} and {_dtype(y)}")
    if a.is_sample or b.is_sample:
        return _sampled(a, b, strips)
    named = [(_title(x), columns.pair_of(x, y)) for x, y in strips]
    sizes = (a.shape or (1,))[0], (b.shape or (1,))[0]
    data = [pair for (x, _), (_, pair) in zip(strips, named, strict=True) if not x.is_index]
    ids = columns.row_ids(data, sizes)
    if np.array_equal(*ids):
        if not has_same_index or any(x.digest != y.digest for x, y in strips if x.is_index):
            return Contrast("keys", "the same values with another index")
        return Contrast("type", "the same values with another name, dtype or set of categories")
    index = [pair for (x, _), (_, pair) in zip(strips, named, strict=True) if x.is_index]
    if index and np.array_equal(*columns.row_ids(index, sizes)):
        ids = columns.row_ids(index + data, sizes)  # values that moved now have other labels
    if np.array_equal(np.sort(ids[0]), np.sort(ids[1])):
        return Contrast("order", f"the same {sizes[0]:,} {_unit(a)} in another order")
    if sizes[0] != sizes[1]:
        return _other_rows(a, *ids) if np.isin(*ids).any() else _shapes(a, b)
    return _of_one_size(a, named, ids)


def _of_one_size(a: Part, named: Named, ids: tuple[Array, Array]) -> Contrast:
    in_place = _in_place(named)
    assert in_place is not None
    if in_place.kind == "last bits" or in_place.words.startswith("the same"):
        return in_place
    if found := _reordered(a, named) or _permuted_columns(named):
        return found
    # Rows that both runs have, but in other places, show that they were chosen and not computed.
    stayed = ids[0] == ids[1]
    moved = np.isin(ids[0][~stayed], ids[1][~stayed])
    are_distinct = len(np.unique(ids[0])) > 0.9 * len(ids[0])
    are_all_new = len(named) > 1 and not any(_has_same_rows(pair) for _, pair in named)
    has_labels = any(
        not pair[0].is_numeric or pair[0].values.dtype.kind in "iu" for _, pair in named
    )
    if are_distinct and (moved.mean() > 0.05 or (are_all_new and has_labels)):
        return _other_rows(a, *ids)
    return in_place


def _in_place(named: Named) -> Contrast | None:
    """Compare rows where they stand, and name the first column that differs most."""
    found = [(title, x) for title, pair in named if (x := columns.contrast_of(*pair))]
    if not found:
        return None
    title, first = min(found, key=lambda one: one[1].kind == "last bits")
    more = len(found) - 1
    rest = f"; {more:,} more {'column differs' if more == 1 else 'columns differ'}" * bool(more)
    return Contrast(first.kind, f"in {title}, {first.words}{rest}") if title else first


def _reordered(a: Part, named: Named) -> Contrast | None:
    """Recognise rows in another order of which some columns differ besides."""
    steady = [pair for _, pair in named if _has_same_rows(pair)]
    size = len(named[0][1][0].values)
    keys = columns.row_ids(steady, (size, size))
    if not np.array_equal(np.sort(keys[0]), np.sort(keys[1])):
        return None
    floats = [pair for _, pair in named if pair[0].is_numeric and pair[0].values.dtype.kind == "f"]
    orders = [
        np.lexsort([*(_sortable(pair[side]) for pair in reversed(floats)), keys[side]])
        for side in (0, 1)
    ]
    if np.array_equal(orders[0], orders[1]):
        return None
    lined_up = [(title, (x.at(orders[0]), y.at(orders[1]))) for title, (x, y) in named]
    if (rest := _in_place(lined_up)) is None:
        return None
    if rest.kind == "last bits":
        titles = [str(title) for title, pair in lined_up if columns.differing(*pair).any()]
        more = f" and {len(titles) - _LISTED:,} more" * (len(titles) > _LISTED)
        bits = (
            f"the last bits of {', '.join(titles[:_LISTED])}{more}" if named[0][0] else rest.words
        )
        return Contrast("order", f"the same {_unit(a)} in another order, and {bits}")
    are_keys = len(np.unique(keys[0])) == size > 1
    is_closer = _differences(lined_up) < 0.75 * _differences(named)
    return rest.after("rows in another order, and ") if are_keys and is_closer else None


def _differences(named: Named) -> int:
    return sum(int(columns.differing(*pair).sum()) for _, pair in named)


def _sortable(column: Column) -> Array:
    # Unequal weights, so that rows with the same elements do not tie.
    rows = column.values.reshape(len(column.values), -1).astype("f8")
    return np.asarray((rows * np.sqrt(np.arange(2, rows.shape[1] + 2))).sum(axis=1))


def _has_same_rows(pair: Pair) -> bool:
    ids = columns.row_ids([pair], (len(pair[0].values), len(pair[1].values)))
    return np.array_equal(np.sort(ids[0]), np.sort(ids[1]))


def _permuted_columns(named: Named) -> Contrast | None:
    if len(named) > 1 or named[0][1][0].values.ndim != 2:
        return None
    x, y = (Column(one.values.T, one.nulls.T, one.is_numeric) for one in named[0][1])
    return (
        Contrast("order", "the same columns in another order") if _has_same_rows((x, y)) else None
    )


def _other_rows(part: Part, a: Array, b: Array) -> Contrast:
    ids = np.unique(np.concatenate([a, b]), return_inverse=True)[1]
    one, other = (np.bincount(x, minlength=ids.max() + 1) for x in (ids[: len(a)], ids[len(a) :]))
    words = in_one_run(_unit(part), int(abs(one - other).sum()), int(np.maximum(one, other).sum()))
    return Contrast("rows", words)


def _sampled(a: Part, b: Part, strips: list[tuple[Strip, Strip]]) -> Contrast:
    """Say only what the sample, the rows' hashes and their sum show."""
    hashes = np.frombuffer(a.hashes, "u8"), np.frombuffer(b.hashes, "u8")
    has_hashes = bool(a.hashes and b.hashes)
    if a.shape != b.shape:
        return _other_rows(a, *hashes) if has_hashes and np.isin(*hashes).any() else _shapes(a, b)
    if a.orderless is not None and a.orderless == b.orderless:
        if a.hashes != b.hashes or any(x.digest != y.digest for x, y in strips if not x.is_index):
            return Contrast("order", f"the same {a.shape[0]:,} {_unit(a)} in another order")
        if has_hashes:
            return Contrast("keys", "the same values with another index, name or set of categories")
    if has_hashes:
        stayed = hashes[0] == hashes[1]
        are_distinct = len(np.unique(hashes[0])) > 0.9 * a.shape[0]
        if are_distinct and np.isin(hashes[0][~stayed], hashes[1][~stayed]).mean() > 0.05:
            return _other_rows(a, *hashes)
    # A sample is in another order than the whole, and may be longer in one run.
    named = [(_title(x), columns.pair_of(x, y)) for x, y in strips]
    size = min((len(column.values) for _, pair in named for column in pair), default=0)
    named = [(title, (x.at(slice(size)), y.at(slice(size)))) for title, (x, y) in named]
    if a.is_sample == b.is_sample and (found := _in_place(named)):
        return found.after(f"in a sample of {size:,} of {a.shape[0]:,} {_unit(a)}, ")
    if has_hashes:
        count = int((hashes[0] != hashes[1]).sum())
        return Contrast("values", f"other values in {count:,} of {a.shape[0]:,} {_unit(a)}")
    return Contrast("values", "in a part that was too large to keep")


def _index(part: Part) -> list[Any]:
    return [strip.name for strip in part.strips if strip.is_index]


def _unit(part: Part) -> str:
    if part.form == "list":
        return "items"
    return "values" if len(part.shape) == 1 and part.strips[0].name is None else "rows"


def _title(strip: Strip) -> str | None:
    if strip.is_index:
        return "the index"
    return None if strip.name is None else f"column `{name(strip.name)}`"


def _dtype(strip: Strip) -> str:
    return str(np.dtype(strip.dtype)) if strip.dtype[:1] in ("<", ">", "|") else name(strip.dtype)


def _shapes(a: Part, b: Part) -> Contrast:
    if a.form == "list":
        return Contrast("shape", f"another length: {a.shape[0]:,} and {b.shape[0]:,}")
    return Contrast("shape", f"another shape: {a.shape} and {b.shape}")
