"""What the sides print and write, which has digests and no sizes."""

from __future__ import annotations

from samebits.compare import Comparison
from samebits.compare.alignment import SAME, site_key
from samebits.compare.outputs import OutputMatcher, OutputMismatch
from samebits.compare.sizes.gaps import Gaps
from samebits.compare.written import Written, outputs_of
from samebits.trace.reader import Trace


def differing_outputs(comparison: Comparison) -> list[OutputMismatch]:
    """Return the first difference of each printed line, file and variable that has one."""
    sides = comparison.a, comparison.b
    return OutputMatcher(*sides, comparison.alignment, comparison.ignored_outputs).mismatches()


def unmoved_by_noise(gaps: Gaps, comparison: Comparison) -> Written | None:
    """Find a final result that differs between the sides, and that noise leaves as it is."""
    if gaps.noisy is None:
        return None
    side, trace = gaps.noisy.side, gaps.sides[gaps.noisy.side].trace
    of_noise = OutputMatcher(trace, gaps.noisy.sizes.trace, SAME, ()).mismatches()
    moved = {(each.a.name, site_key(each.a.site)) for each in of_noise if each.a}
    for mismatch in differing_outputs(comparison):
        own = (mismatch.a, mismatch.b)[side]
        is_final = own and mismatch.step == trace.steps and _is_a_result(own, trace)
        if (
            own
            and is_final
            and all(mismatch.pieces)
            and (own.name, site_key(own.site)) not in moved
        ):
            return own
    return None


def _is_a_result(written: Written, trace: Trace) -> bool:
    """What comes before any work is often the settings, which differ of course."""
    output = written.output
    if output.author != "user" or output.form == "variable":
        return False
    if trace.steps or output.form != "stream":
        return bool(trace.steps or output.reads)
    streams = (each for each in outputs_of(trace) if each.output.form == "stream")
    return max(written.order) == max(n for each in streams for n in each.order)
