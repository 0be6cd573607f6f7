"""Pins and places as users write them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from samebits.causes.explainer import explainer_of, explainers
from samebits.errors import SamebitsError
from samebits.probe.settings import Pin, Place
from samebits.report.words import at


def parse_place(text: str) -> Place:
    file, _, line = text.rpartition(":")
    if not (file and line.isascii() and line.isdigit() and int(line) > 0):
        raise SamebitsError(f"{text!r} is not a place: write FILE:LINE, as in train.py:26")
    return Place(
        os.path.realpath(file) if os.path.isfile(file) else os.path.normpath(file), int(line)
    )


def parse_pins(lists: Iterable[str]) -> tuple[Pin, ...]:
    return tuple(_parse_pin(text) for items in lists for text in _split(items))


def safe_pins() -> tuple[Pin, ...]:
    return tuple(Pin(explainer.cause) for explainer in explainers() if explainer.is_safe_everywhere)


def as_text(pin: Pin) -> str:
    return f"{pin.cause}@{at(*pin.place)}" if pin.place else pin.cause


def as_python(pins: Sequence[Pin]) -> str | None:
    """The one call that applies all these pins, if there is one. A longer call does more."""
    calls = [None if pin.place else explainer_of(pin.cause).python for pin in pins]
    return max(map(str, calls), key=len) if all(calls) else None


def _split(items: str) -> list[str]:
    """At commas, except those inside a file's name."""
    texts: list[str] = []
    for part in items.split(","):
        if texts and "@" in texts[-1] and not texts[-1].rpartition(":")[2].isdigit():
            texts[-1] += f",{part}"
        else:
            texts.append(part.strip())
    return texts


def _parse_pin(text: str) -> Pin:
    cause, has_place, place = text.partition("@")
    valid = {e.cause: e for e in explainers() if e.pins_whole or e.pins_a_place}
    if cause not in valid:
        raise SamebitsError(f"unknown pin {cause!r}: choose from {', '.join(valid)}")
    if not has_place and not valid[cause].pins_whole:
        raise SamebitsError(f"{cause} is pinned only at a named line: write {cause}@FILE:LINE")
    if has_place and not valid[cause].pins_a_place:
        raise SamebitsError(
            f"{cause} can only be pinned for the whole program: write it without a place"
        )
    return Pin(cause, parse_place(place) if has_place else None)
