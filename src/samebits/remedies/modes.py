"""Turns remedies into the modes of a run, and those into a command or a line of Python."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import pairwise

from samebits.probe.places import Pin
from samebits.probe.settings import Modes
from samebits.registry import CAUSES, RACY_KERNEL
from samebits.remedies import ANY_HARDWARE, CUDNN, INVARIANT, KERNELS, Call, Remedy
from samebits.remedies.pins import as_text, parse_pins

_EFFECTS = {
    KERNELS: Modes(pins=(Pin(RACY_KERNEL),)),
    CUDNN: Modes(pins=(Pin(RACY_KERNEL),)),
    INVARIANT: Modes(is_batch_invariant=True),
    ANY_HARDWARE: Modes(is_hardware_invariant=True),
}


def effect_of(remedy: Remedy) -> Modes | None:
    """Return the modes that apply a remedy from outside, or None if only its author can."""
    if isinstance(remedy, Pin):
        return Modes(pins=(remedy,))
    return _EFFECTS.get(remedy.statement) if isinstance(remedy, Call) else None


def applied(remedies: Iterable[Remedy], modes: Modes) -> Modes:
    """Add to the modes each remedy that can be applied from outside."""
    return reduce(Modes.adding, filter(None, map(effect_of, remedies)), modes)


def as_options(modes: Modes) -> list[str]:
    """Write modes as the options of `samebits run`."""
    return [
        *["--pin", ",".join(map(as_text, modes.pins))] * bool(modes.pins),
        *["--seed", str(modes.seed)] * bool(modes.seed),
        *["--clock-tick", str(modes.clock_tick)] * bool(modes.clock_tick),
        *["--batch-invariant"] * modes.is_batch_invariant,
        *["--hardware-invariant"] * modes.is_hardware_invariant,
        *["--rehearse-cuda"] * modes.rehearses,
    ]


def of_options(options: Sequence[str]) -> Modes:
    """Read what `as_options` wrote."""
    values = dict(pairwise(options))
    return Modes(
        int(values.get("--seed", 0)),
        parse_pins([values["--pin"]] if "--pin" in values else []),
        "--rehearse-cuda" in options,
        "--batch-invariant" in options,
        float(values.get("--clock-tick", 0)) or None,
        "--hardware-invariant" in options,
    )


def as_python(modes: Modes) -> str | None:
    """Write a fix's modes as one line for the program's start, or None if no calls give them."""
    calls = [None if pin.place else CAUSES[pin.cause].python for pin in modes.pins]
    if not all(calls):
        return None
    longest = sorted(map(str, calls), key=len)[-1:]  # which does all that the shorter ones do
    batch = [INVARIANT] * modes.is_batch_invariant
    hardware = [ANY_HARDWARE] * modes.is_hardware_invariant
    return "; ".join(longest + batch + hardware)
