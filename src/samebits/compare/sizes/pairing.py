"""Decides which series of one run means the same as which of the other.

Values count for more than names, which change with a refactoring and shift in a `Sequential`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from samebits.compare.alignment import site_key
from samebits.compare.sizes.series import Point, RunSizes, Series
from samebits.trace import sketch

Pair = tuple[Series, Series]

_CLOSE = 0.2  # unrelated values are 1.4 apart


def pair_series(a: RunSizes, b: RunSizes) -> list[Pair]:
    """Pair all series but those of gradients and updates, which go with their `initial` one."""
    pairs = [
        pair
        for pair in _paired(a, b, a.of_kind("initial"), b.of_kind("initial"), _name, True)
        if not _is_rearranged(*pair)
    ]
    for kinds in ["data"], ["output", "prediction"], ["kept"]:
        ours, theirs = a.of_kind(*kinds), b.of_kind(*kinds)  # type: ignore[arg-type]
        pairs += _paired(a, b, ours, theirs, _name, kinds != ["data"])
    return pairs + list(_paired(a, b, a.of_kind("read"), b.of_kind("read"), _place, False))


def _name(series: Series) -> Hashable:
    """Return a name without the class of the model, or the variable that holds it."""
    return series.name.partition(".")[2].removeprefix("module.") or series.name.partition(":")[2]


def _place(series: Series) -> Hashable:
    return site_key(series.first.site)


def _paired(
    a: RunSizes,
    b: RunSizes,
    ours: Sequence[Series],
    theirs: Sequence[Series],
    name_of: Callable[[Series], Hashable],
    may_go_by_order: bool,
) -> Iterator[Pair]:
    groups: dict[object, tuple[list[Series], list[Series]]] = defaultdict(lambda: ([], []))
    for side, all_series in enumerate((ours, theirs)):
        for series in all_series:
            groups[series.shape, "(no grad)" in series.name][side].append(series)
    for xs, ys in groups.values():
        if not (xs and ys):
            continue
        is_close = _are_close([x.first for x in xs], [y.first for y in ys])
        # Many parameters begin as ones or zeros.
        slopes = [[_first_gradient(run, s) for s in side] for run, side in ((a, xs), (b, ys))]
        is_like, is_named = _are_close(*slopes), _are_equal(xs, ys, name_of)
        is_same = _are_equal(xs, ys, lambda series: series.name)
        is_fit = is_close | is_named | (may_go_by_order and len(xs) == len(ys))
        apart = abs(np.arange(len(xs))[:, None] - np.arange(len(ys)))
        # A line's reads are its own, even where another line reads nearly the same.
        surest = is_named if name_of is _place else is_close
        ranks = [apart, ~is_same, ~is_named, ~is_like, ~is_close, ~surest]
        yield from _best_first(xs, ys, np.lexsort([rank.ravel() for rank in ranks]), is_fit)


def _best_first(
    xs: list[Series], ys: list[Series], order: NDArray[np.intp], is_fit: NDArray[np.bool_]
) -> Iterator[Pair]:
    free_x, free_y = set(range(len(xs))), set(range(len(ys)))
    for index in order[is_fit.ravel()[order]].tolist():
        x, y = divmod(index, len(ys))
        if x in free_x and y in free_y:
            free_x.remove(x)
            free_y.remove(y)
            yield xs[x], ys[y]
        if not (free_x and free_y):
            return


def _first_gradient(run: RunSizes, series: Series) -> Point | None:
    return next(iter(run.related(series, "gradient").values()), None)


def _are_equal(
    xs: list[Series], ys: list[Series], key: Callable[[Series], Hashable]
) -> NDArray[np.bool_]:
    numbers: dict[Hashable, int] = {}
    x, y = ([numbers.setdefault(key(s), len(numbers)) for s in side] for side in (xs, ys))
    return np.equal.outer(x, y)


def _are_close(xs: Sequence[Point | None], ys: Sequence[Point | None]) -> NDArray[np.bool_]:
    x, y = (
        np.array([p.sketch.values if p else [math.nan] * sketch.SIZE for p in side])
        for side in (xs, ys)
    )
    squares = (x**2).sum(1)[:, None] + (y**2).sum(1)
    return squares - 2 * x @ y.T <= _CLOSE**2 * squares / 2  # type: ignore[no-any-return]


def _is_rearranged(x: Series, y: Series) -> bool:
    """Tell whether two parameters hold the same values in another order, as a transpose does."""
    ours, theirs = x.first.sketch, y.first.sketch
    is_as_long = math.isclose(ours.squares, theirs.squares, rel_tol=1e-11)
    return is_as_long and not _are_close([x.first], [y.first])[0, 0]
