"""The factor between two runs' raw gradients that each takes out again before its update.

A program may divide by the number of micro-batches before the backward pass or after it, and may
scale a loss in float16. If it does not take the factor out, its updates show that.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from samebits.compare.sizes.pairing import Pair
from samebits.compare.sizes.series import RunSizes
from samebits.trace import sketch
from samebits.trace.events import PASSES


def scales_between(a: RunSizes, b: RunSizes, pairs: Sequence[Pair]) -> dict[int, float]:
    """Return the factor that takes the first run's gradients to the second's, by step."""
    found: dict[int, list[tuple[float, float]]] = defaultdict(list)
    for x, y in (pair for pair in pairs if pair[0].kind == "initial"):
        ours, theirs = a.related(x, "gradient"), b.related(y, "gradient")
        for step in ours.keys() & theirs.keys():
            p, q = ours[step], theirs[step]
            lengths = sketch.length(p.sketch.values), sketch.length(q.sketch.values)
            if PASSES in (p.site.op, q.site.op) and all(lengths):
                found[step].append((lengths[1] / lengths[0], q.sketch.elements / p.sketch.elements))
    may_scale = sketch.HALVES["float16"] in (a.eps, b.eps)
    return {
        step: _nearest(*sorted(each)[len(each) // 2], may_scale) for step, each in found.items()
    }


def _nearest(ratio: float, passes: float, may_scale: bool) -> float:
    choices = [1.0, passes]
    if may_scale:
        choices += [each * 2 ** round(math.log2(ratio / each)) for each in choices]
    return min(choices, key=lambda each: abs(math.log(ratio / each)))
