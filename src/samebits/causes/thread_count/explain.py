"""Gives runs different numbers of cores under `--vary thread-count`."""

from __future__ import annotations

import os

from samebits.causes.findings import Wording
from samebits.causes.interfaces import Launch, SetAtLaunch, Testable
from samebits.causes.suspects import Case, Suspect
from samebits.causes.thread_count import pools
from samebits.causes.thread_count.inside import CAUSE, CORES_VARIABLE, PINNED_THREADS, SOURCE
from samebits.probe.places import Pin, Unit
from samebits.probe.settings import Modes, Steering
from samebits.remedies import Edit
from samebits.trace.reader import Trace

_UNIT = Unit(CAUSE, SOURCE, None, None)
_VARIABLES = (CORES_VARIABLE, *pools.VARIABLES)
_CHOOSE = "choose one number for all machines, {}, and take no other setting from the core count"
_IN_TORCH = "as in `torch.set_num_threads(4)`"
_ELSEWHERE = "by the library's own setting or a variable such as `OMP_NUM_THREADS=4`"


class ThreadCount(Testable, SetAtLaunch):
    """Has one suspect, the number of threads of the whole program."""

    cause = CAUSE
    usual_signs = ("kernel",)

    def launch(self, modes: Modes, steering: Steering) -> Launch:
        """Set the variables from which libraries size their pools of threads."""
        is_held = (CAUSE, SOURCE) in steering.held and _UNIT not in steering.free
        if Pin(CAUSE) in modes.pins or is_held:
            return Launch(dict.fromkeys(_VARIABLES, str(PINNED_THREADS)))
        if CAUSE not in steering.vary:
            return Launch({})
        count = 1 if steering.variant == 1 else max(2, _cores())
        return Launch(dict.fromkeys(_VARIABLES, str(count)))

    def sources(self, case: Case) -> set[str]:
        """Hold the number only where the check itself varies it."""
        return {SOURCE} if CAUSE in case.steering.vary else set()

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        """List the one suspect, which has no line. Its detail tells a patch whose pool it is."""
        return [Suspect(_UNIT, detail=case.difference.spot.site.op)]

    def word(self, suspect: Suspect, case: Case) -> Wording:
        """Advise a fixed number."""
        site = case.difference.spot.site
        is_torchs = site.op.startswith(("aten::", "torch.")) and site.kind != "arrival"
        return Wording(
            "the result here depends on the number of threads or cores",
            [Edit(_CHOOSE.format(_IN_TORCH if is_torchs else _ELSEWHERE)), Pin(CAUSE)],
            "the thread-count pin uses one thread; a fixed number in your code keeps the speed",
        )


def _cores() -> int:
    if (chosen := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


EXPLAINER = ThreadCount
