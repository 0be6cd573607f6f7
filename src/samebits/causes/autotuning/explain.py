"""Names the line that lets kernels be chosen by timing them."""

from __future__ import annotations

from samebits.causes.autotuning.inside import CAUSE, CUDNN, INDUCTOR, TRITON
from samebits.causes.findings import Wording
from samebits.causes.interfaces import Intermittent, Testable
from samebits.causes.suspects import Case, Suspect, sighted, sighted_in
from samebits.probe.places import Pin
from samebits.registry import framework_of, is_compiled
from samebits.remedies import Edit, Remedy
from samebits.report.words import at, some
from samebits.trace.reader import Trace

SLOWER = "kernels that are not chosen by timing can be slower"
_SUMMARIES = {
    CUDNN: "`cudnn.benchmark` picks cuDNN's algorithms by timing, and each gives its own bits",
    TRITON: "this Triton kernel's configuration is chosen by timing, and each gives its own bits",
    INDUCTOR: "the compiler chooses among kernels by timing them whenever its cache is empty",
}
_REMEDIES: dict[str, list[Remedy]] = {
    CUDNN: [Edit("set `torch.backends.cudnn.benchmark = False`")],
    TRITON: [Edit("give `triton.autotune` one configuration, or call `samebits.deterministic()`")],
    INDUCTOR: [Edit("set `torch._inductor.config.deterministic = True` before compiling")],
}


class Autotuning(Testable, Intermittent):
    """Suspects each line that turns a tuner on."""

    cause = CAUSE
    usual_signs = ("kernel",)
    distorts = True
    is_up_to_scheduler = True

    def sources(self, case: Case) -> set[str]:
        """Hold the tuners that can have chosen the kernel that gave two results."""
        op = case.difference.spot.site.op
        if case.difference.kind != "kernel":
            return set()
        reach = {
            CUDNN: "convolution" in op or is_compiled(op),
            TRITON: framework_of(op) is None or is_compiled(op),
            INDUCTOR: is_compiled(op),
        }
        return {s.unit.source for s in sighted_in(CAUSE, case) if reach[s.unit.source]}

    def leaves_to_chance(self, run: Trace) -> bool:
        """Tell whether a tuner is still on. It often picks one kernel twice."""
        return bool(sighted(CAUSE, run))

    def word(self, suspect: Suspect, case: Case) -> Wording:
        """Advise turning the timing off."""
        source = suspect.unit.source
        return Wording(_SUMMARIES[source], [*_REMEDIES[source], Pin(CAUSE)], SLOWER)

    def doubt(self, run: Trace) -> str | None:
        """Warn of the tuners that have timed anything. The forecast has cuDNN's."""
        lines = [at(*s.unit[2:]) for s in sighted(CAUSE, run) if s.unit.source != CUDNN]
        if not lines:
            return None
        return f"kernels are chosen by timing at {some(lines)}, so another run may pick others"


EXPLAINER = Autotuning
