"""Works out what the page draws of the gaps and the noise."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from samebits.compare.sizes.judgement import Measured
from samebits.report.figures import Layer, Sizes

_LAYERS = 60


def sizes_of(measured: Sequence[Measured], shown: Measured) -> Sizes:
    """Gather the usual gap and noise of each step, and those of each layer in the shown one."""
    stages = {each.gap.stage for each in measured}
    stage = "gradient" if "gradient" in stages else shown.gap.stage
    by_step = defaultdict(list)
    for each in measured:
        if each.gap.stage == stage:
            by_step[each.gap.step].append(each)
    gaps = {step: median(each.gap.gap for each in group) for step, group in by_step.items()}
    noise = {step: median(each.noise for each in group) for step, group in by_step.items()}
    here = [m for m in measured if m.gap.step == shown.gap.step or m is shown]
    here = [m for m in here if m.gap.stage not in ("initial", "data") or m.level]
    first = max(min(here.index(shown) - _LAYERS // 3, len(here) - _LAYERS), 0)
    layers = [
        Layer(m.gap.stage, m.gap.label, m.gap.gap, m.noise, m is shown)
        for m in here[first : first + _LAYERS]
    ]
    return Sizes(stage, gaps, noise, shown.gap.step, layers, len(here) - len(layers))
