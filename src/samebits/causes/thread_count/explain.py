"""Gives runs different numbers of cores under `--vary thread-count`."""

from __future__ import annotations

import os

from samebits.causes.explainer import Explainer, Suspect, Wording
from samebits.causes.lab import Case
from samebits.causes.thread_count.inside import CAUSE, CORES_VARIABLE, PINNED_THREADS, SOURCE
from samebits.probe.settings import Pin, Settings, Unit
from samebits.trace.reader import Trace

_UNIT = Unit(CAUSE, SOURCE, None, None)
_VARIABLES = (CORES_VARIABLE, "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class ThreadCount(Explainer):
    cause = CAUSE
    pins_a_place = False
    can_vary = True
    repro_trial = "threads"
    usual_signs = ("kernel",)
    needs_fresh_process = True

    def environment(self, settings: Settings) -> dict[str, str]:
        is_held = (CAUSE, SOURCE) in settings.held and _UNIT not in settings.free
        if Pin(CAUSE) in settings.pins or is_held:
            return dict.fromkeys(_VARIABLES, str(PINNED_THREADS))
        if CAUSE not in settings.vary:
            return {}
        return dict.fromkeys(_VARIABLES, "1" if settings.variant == 1 else str(max(2, _cores())))

    def sources(self, case: Case) -> set[str]:
        return {SOURCE} if CAUSE in case.settings.vary else set()

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        return [Suspect(_UNIT)]

    def caveat(self, suspect: Suspect) -> str | None:
        return "the thread-count pin uses one thread; a fixed number in your code keeps the speed"

    def word(self, suspect: Suspect, case: Case) -> Wording:
        return Wording(
            "the result here depends on the number of threads or cores",
            "choose one number for all machines, as in `torch.set_num_threads(4)`, and take no "
            "other setting from the core count",
        )


def _cores() -> int:
    if (chosen := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


EXPLAINER = ThreadCount()
