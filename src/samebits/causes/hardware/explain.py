"""Gives runs different instruction sets under `--vary hardware`."""

from __future__ import annotations

import os
import platform

from samebits.causes.findings import Wording
from samebits.causes.interfaces import Launch, SetAtLaunch, Testable
from samebits.causes.suspects import Case, Suspect
from samebits.errors import SamebitsError
from samebits.probe.places import Unit
from samebits.probe.settings import Modes, Steering
from samebits.remedies import ANY_HARDWARE, Call, Edit
from samebits.trace.reader import Trace

CAUSE, SOURCE = "hardware", "instructions"
IN_TORCH = "torch"  # a suspect's detail, where the mode can cure it

_UNIT = Unit(CAUSE, SOURCE, None, None)
# Each library then takes the paths that it would on a processor without AVX.
_OLD_PROCESSOR = {
    "ATEN_CPU_CAPABILITY": "default",
    "MKL_CBWR": "COMPATIBLE",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "OPENBLAS_CORETYPE": "Nehalem",
    "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR AVX512_SKX AVX512F AVX2 FMA3",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4,-AVX512F",
}
_ONLY_ON_X86 = "`--vary hardware` needs an x86-64 processor: elsewhere there is nothing to vary"
_ALREADY_OLD = (
    "`--vary hardware` has nothing to vary while ATEN_CPU_CAPABILITY is `default`: unset it"
)
_OUTSIDE = (
    f"compute this with PyTorch, under `{ANY_HARDWARE}`, or compute it once and load it from a file"
)


class Hardware(Testable, SetAtLaunch):
    """Has one suspect, the instruction set of the whole program."""

    cause = CAUSE
    usual_signs = ("kernel",)

    def launch(self, modes: Modes, steering: Steering) -> Launch:
        """Give the later variants an old processor's instructions, unless they are held."""
        if CAUSE not in steering.vary:
            return Launch({})
        if platform.machine() not in ("x86_64", "AMD64"):
            raise SamebitsError(_ONLY_ON_X86)
        if os.environ.get("ATEN_CPU_CAPABILITY") == "default":
            raise SamebitsError(_ALREADY_OLD)
        is_held = (CAUSE, SOURCE) in steering.held and _UNIT not in steering.free
        return Launch(_OLD_PROCESSOR if steering.variant and not is_held else {})

    def sources(self, case: Case) -> set[str]:
        """Hold the instruction set only where the check itself varies it."""
        return {SOURCE} if CAUSE in case.steering.vary else set()

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        """List the one suspect, which has no line."""
        site = case.difference.spot.site
        is_torchs = site.op.startswith(("aten::", "torch.")) and site.kind != "arrival"
        is_torchs &= case.difference.kind != "arguments"
        return [Suspect(_UNIT, detail=IN_TORCH * is_torchs)]

    def word(self, suspect: Suspect, case: Case) -> Wording:
        """Advise the mode, which covers only what PyTorch computes."""
        return Wording(
            "the result here depends on the processor's instruction set",
            [Call(ANY_HARDWARE) if suspect.detail == IN_TORCH else Edit(_OUTSIDE)],
        )


EXPLAINER = Hardware
