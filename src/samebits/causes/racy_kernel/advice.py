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
_UNIQUE = Edit("make the indices unique")
_WITHOUT_CUDNN = Edit(
    "set `torch.backends.cudnn.enabled = False` at the start, which is slower: PyTorch's flag "
    "does not reach cuDNN's recurrent layers"
)
_ANOTHER_WAY = Edit("neither PyTorch's flag nor samebits makes this repeat: compute it another way")
_RECURRENT = "rnn", "lstm", "gru"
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
    hazards = _hazards_at(unit, run)
    is_beyond_help = any(
        name == op and not hazard.replaced and hazard.under_flag != "fixed"
        for name, hazard in hazards
    )
    if framework and is_beyond_help:
        return [
            _WITHOUT_CUDNN if any(kind in op for kind in _RECURRENT) else _ANOTHER_WAY,
            Pin(CAUSE),
        ]
    # PyTorch's own flag would refuse these, leave them as they are, or make them slow.
    if "attention" in op or any(hazard.replaced for _, hazard in hazards):
        return [REPLACE, Pin(CAUSE)]
    if framework is None:
        return [_FOREIGN, Pin(CAUSE)]
    # No other way to write `x[index]` is advised: each has a backward pass that races on CUDA.
    if "index_put" in op and phase != "backward":
        return [_UNIQUE, _FLAG, Pin(CAUSE)]
    return [_FLAG, Pin(CAUSE)]


def switch_of(op: str) -> str | None:
    """Return the advice of a framework whose kernels can be made to repeat only all at once."""
    framework = framework_of(op)
    return framework.switch if framework else None


def _hazards_at(unit: Unit, run: Trace) -> list[tuple[str, Hazard]]:
    """List what the forecast says of the unit's line, with the name of each operation."""
    return [
        (process.sites[hazard.site].op, hazard)
        for process in run.processes
        for hazard in process.all(Hazard)
        if site_key(process.sites[hazard.site])[1:] == unit[2:]
    ]
