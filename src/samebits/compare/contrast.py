"""Says how two values differ, from their snapshots."""

from __future__ import annotations

from typing import Any

import numpy as np

from samebits.compare.contrasts import columns, tables
from samebits.compare.contrasts.words import Contrast, in_one_run, name, quoted
from samebits.trace import snapshots
from samebits.trace.snapshots import Part, Strip

__all__ = ["Contrast", "describe"]

Found = tuple[str, Contrast]  # the path to the first part that differs, and how it does

_GENERATORS = ("Generator", "Random", "RandomState")
_PLAIN = ("bool", "bytes", "complex", "float", "int", "str")
_UNKNOWN = Contrast("values", "other contents")


def describe(a: bytes, b: bytes) -> Contrast | None:
    """Say how two snapshots differ, or return None if they show no difference."""
    one, other = snapshots.decode(a), snapshots.decode(b)
    if one.digest == other.digest and one.orderless == other.orderless:
        return None
    with np.errstate(all="ignore"):
        path, contrast = _parts(one, other)
    return contrast.after(f"in `{path.removeprefix('.')}`, ") if path else contrast


def _parts(a: Part, b: Part) -> Found:
    if a.kind != b.kind:
        return "", Contrast("type", f"another type: {name(a.kind)} and {name(b.kind)}")
    if a.form != b.form or a.form == "unread":
        return "", _UNKNOWN
    if a.kind in _GENERATORS and a.form == "object":
        return "", Contrast("values", "another state of the generator")
    if a.form == "scalar" and a.kind not in _PLAIN:  # such as a date, which is kept as a text
        return "", Contrast("values", "another path" if a.kind == "Path" else "another value")
    if a.form == "scalar":
        return "", _cells(a.strips[0].cells[0], b.strips[0].cells[0])
    if a.form == "table":
        return "", tables.contrast_of(a, b)
    if a.form == "set":
        return "", _other_keys("members", a, b) or _UNKNOWN
    return _lists(a, b) if a.form == "list" else _mappings(a, b)


def _cells(a: Any, b: Any) -> Contrast:
    if isinstance(a, tuple) or isinstance(b, tuple):
        return _UNKNOWN
    if type(a) is not type(b):
        return Contrast("type", f"another type: {type(a).__name__} and {type(b).__name__}")
    if isinstance(a, (str, bytes)):
        return _texts(a, b)
    found = columns.contrast_of(*columns.pair_of(Strip([a]), Strip([b])))
    if found and found.kind == "last bits":
        return found
    return Contrast("values", f"another value: {quoted(a)} and {quoted(b)}")


def _texts(a: Any, b: Any) -> Contrast:
    """Say how two texts differ without quoting them, since either may be a secret."""
    if isinstance(a, str):
        for what, split in (("lines", str.splitlines), ("words", str.split)):
            if split(a) != split(b) and sorted(split(a)) == sorted(split(b)):
                return Contrast("order", f"the same {len(split(a)):,} {what} in another order")
    start = next((i for i in range(len(a)) if a[i : i + 1] != b[i : i + 1]), len(a)) + 1
    what = "text, from character" if isinstance(a, str) else "bytes, from byte"
    return Contrast("values", f"other {what} {start:,} on")


def _lists(a: Part, b: Part) -> Found:
    one, other = a.strips[0].cells, b.strips[0].cells
    if a.shape == b.shape and not (a.is_sample or b.is_sample or _differing(one, other)):
        return "", Contrast("type", "the same items with other types")
    whole = tables.contrast_of(a, b)
    if whole.kind in ("order", "rows", "shape") or a.is_sample or b.is_sample:
        return "", whole
    places = _differing(one, other)
    if len(places) == 1 or (places[0] in a.inner and places[0] in b.inner):
        return _inside(f"[{places[0]}]", a, places[0], b, places[0])
    return "", whole


def _mappings(a: Part, b: Part) -> Found:
    what = "keys" if a.form == "dict" else "attributes"
    if a.is_sample or b.is_sample:
        if a.shape != b.shape:
            words = f"another number of {what}: {a.shape[0]:,} and {b.shape[0]:,}"
            return "", Contrast("keys", words)
        return "", _sampled_entries(a, b)
    if found := _other_keys(what, a, b):
        return "", found
    keys, others = (columns.identities(part.strips[0].cells) for part in (a, b))
    if keys == others:
        order = list(range(len(keys)))
    elif len(places := {key: place for place, key in enumerate(others)}) == len(others):
        order = [places[key] for key in keys]
    else:  # keys that look alike, such as bare objects
        return "", _UNKNOWN
    one, other = a.strips[1].cells, [b.strips[1].cells[place] for place in order]
    if not (changed := _differing(one, other)):
        if keys == others or a.form == "object":
            return "", Contrast("type", "the same values with other types")
        return "", Contrast("order", "the same keys in another order")
    first, key = changed[0], a.strips[0].cells[changed[0]]
    if a.form == "object":
        return _inside(f".{name(key)}" if key else "", a, first, b, order[first])
    if len(changed) == 1 or type(one[first]) is tuple:
        return _inside(f"[{quoted(key)}]", a, first, b, order[first])
    found = columns.contrast_of(*columns.pair_of(Strip(one), Strip(other)))
    if found is None or found.kind != "last bits":
        words = f"the same keys with other values: {len(changed):,} of {len(keys):,}"
        return "", Contrast("values", words)
    if keys == others:
        return "", found
    return "", Contrast("order", f"the same keys in another order, and {found.words}")


def _sampled_entries(a: Part, b: Part) -> Contrast:
    size = min(len(part.strips[0].cells) for part in (a, b))
    sample = f"in a sample of {size:,} of {a.shape[0]:,} entries, "
    keys, values = (
        columns.contrast_of(*columns.pair_of(Strip(x.cells[:size]), Strip(y.cells[:size])))
        for x, y in zip(a.strips, b.strips, strict=True)
    )
    if a.is_sample != b.is_sample:
        return _UNKNOWN
    if keys:
        return Contrast("keys", f"{sample}other keys or another order")
    return values.after(sample) if values else _UNKNOWN


def _other_keys(what: str, a: Part, b: Part) -> Contrast | None:
    one, other = (
        dict(zip(columns.identities(cells), cells, strict=True))
        for cells in (a.strips[0].cells, b.strips[0].cells)
    )
    if not (lone := one.keys() ^ other.keys()):
        return None
    both = one | other
    return Contrast("keys", in_one_run(what, len(lone), len(both), quoted(both[min(lone)])))


def _differing(one: list[Any], other: list[Any]) -> list[int]:
    pairs = zip(columns.identities(one), columns.identities(other), strict=True)
    return [place for place, (x, y) in enumerate(pairs) if x != y]


def _inside(step: str, a: Part, here: int, b: Part, there: int) -> Found:
    if here not in a.inner or there not in b.inner:
        return step, _cells(a.strips[-1].cells[here], b.strips[-1].cells[there])
    if a.inner[here].digest == b.inner[there].digest:
        return step, _UNKNOWN
    path, contrast = _parts(a.inner[here], b.inner[there])
    return step + path, contrast
