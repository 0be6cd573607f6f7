"""Chooses the remedies for an operation that races."""

from __future__ import annotations

from samebits.causes.racy_kernel.inside import CAUSE
from samebits.compare.alignment import site_key
from samebits.probe.places import Pin, Unit
from samebits.registry import framework_of, is_compiled
from samebits.remedies import KERNELS, Call, Edit, Remedy
from samebits.trace.events import Hazard, Phase
from samebits.trace.reader import Trace

REPLACE = Call(KERNELS, "at the start, which replaces this kernel")
FOR_A_COLLECTIVE = Edit(
    "if the call is asynchronous, wait for it before its tensors are read or changed. Otherwise "
    "fix its order of adding: keep each rank on the same device, and under NCCL set NCCL_ALGO and "
    "NCCL_PROTO"
)
_FLAG = Call("torch.use_deterministic_algorithms(True, warn_only=True)")
_GATHER = Edit(
    "write `x.index_select(0, index)` for `x[index]`, whose backward adds in a fixed order"
)
_UNIQUE = Edit("make the indices unique, or add with `index_add`")
_FOREIGN = Edit(
    "it is not one of PyTorch's own: look for a deterministic mode in its library, or replace it"
)


def remedies_for(unit: Unit, phase: Phase | None, run: Trace) -> list[Remedy]:
    """List the remedies for the operation at one line, the cheapest first."""
    op, framework = unit.source, framework_of(unit.source)
    if framework and framework.switch:
        # Where only a whole call varies, its operations may race with each other.
        if is_compiled(op) and (pin := framework.serial_pin):
            in_turn = f", and have it run one operation at a time, as the {pin} pin does"
            return [Edit(framework.switch + in_turn), Pin(CAUSE), Pin(pin)]
        return [Edit(framework.switch), Pin(CAUSE)]
    if "attention" in op or _needs_replacing(unit, run):
        return [REPLACE, Pin(CAUSE)]
    if framework is None:
        return [_FOREIGN, Pin(CAUSE)]
    if "index_put" in op:
        return [_GATHER if phase == "backward" else _UNIQUE, _FLAG, Pin(CAUSE)]
    return [_FLAG, Pin(CAUSE)]


def switch_of(op: str) -> str | None:
    """Return the advice of a framework whose kernels can be made to repeat only all at once."""
    framework = framework_of(op)
    return framework.switch if framework else None


def _needs_replacing(unit: Unit, run: Trace) -> bool:
    """Whether PyTorch's own flag would refuse this call, leave it as it is, or make it slow."""
    return any(
        hazard.replaced
        for process in run.processes
        for hazard in process.all(Hazard)
        if site_key(process.sites[hazard.site])[1:] == unit[2:]
    )
