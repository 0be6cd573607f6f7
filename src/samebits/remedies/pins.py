"""Pins and places as users write them."""

from __future__ import annotations

import os
from collections.abc import Iterable

from samebits.errors import SamebitsError
from samebits.probe.places import Pin, Place
from samebits.registry import CAUSES
from samebits.report.words import at

DEFAULT_PINS = tuple(Pin(name) for name, cause in CAUSES.items() if cause.is_pinned_by_default)
KERNEL_PINS = tuple(pin for pin in DEFAULT_PINS if CAUSES[pin.cause].is_in_a_kernel)


def parse_place(text: str) -> Place:
    """Read `FILE:LINE`."""
    file, _, line = text.rpartition(":")
    if not (file and line.isascii() and line.isdigit() and int(line) > 0):
        raise SamebitsError(f"{text!r} is not a place: write FILE:LINE, as in train.py:26")
    return Place(
        os.path.realpath(file) if os.path.isfile(file) else os.path.normpath(file), int(line)
    )


def parse_pins(lists: Iterable[str]) -> tuple[Pin, ...]:
    """Read the values of `--pin`, each a list with commas."""
    return tuple(_parse_pin(text) for items in lists for text in _split(items))


def as_text(pin: Pin) -> str:
    """Write a pin as `--pin` takes it."""
    return f"{pin.cause}@{at(*pin.place)}" if pin.place else pin.cause


def _split(items: str) -> list[str]:
    """Split at commas, except those inside a file's name."""
    texts: list[str] = []
    for part in items.split(","):
        if texts and "@" in texts[-1] and not texts[-1].rpartition(":")[2].isdigit():
            texts[-1] += f",{part}"
        else:
            texts.append(part.strip())
    return texts


def _parse_pin(text: str) -> Pin:
    cause, has_place, place = text.partition("@")
    valid = {name: known.pins for name, known in CAUSES.items() if known.pins}
    if cause not in valid:
        raise SamebitsError(f"unknown pin {cause!r}: choose from {', '.join(valid)}")
    if not has_place and "everywhere" not in valid[cause]:
        raise SamebitsError(f"{cause} is pinned only at a named line: write {cause}@FILE:LINE")
    if has_place and "at a line" not in valid[cause]:
        raise SamebitsError(
            f"{cause} can only be pinned for the whole program: write it without a place"
        )
    return Pin(cause, parse_place(place) if has_place else None)
