"""Chooses each run's hash seed, and names the set or the `hash()` call that matters."""

from __future__ import annotations

import os
import secrets
from dataclasses import replace

from samebits.causes.findings import Wording
from samebits.causes.hash_order.inside import (
    BY_ADDRESS,
    CAUSE,
    HASH_SEED_VARIABLE,
    HASHES,
    LIBRARIES,
    SEED,
    SETS,
)
from samebits.causes.interfaces import Launch, SetAtLaunch, Testable
from samebits.causes.suspects import Case, Suspect, sighted
from samebits.probe.places import Pin, Unit
from samebits.probe.settings import Modes, Steering
from samebits.registry import is_compiled
from samebits.remedies import Edit
from samebits.trace.reader import Trace

# It stands for all that depends on the seed at lines that were not sighted.
_SEED = Suspect(Unit(CAUSE, SEED, None, None), is_unlikely=True, more_to_hold=(LIBRARIES,))
_VARIABLE = "setting PYTHONHASHSEED works only before Python starts"


class HashOrder(Testable, SetAtLaunch):
    """Suspects each line that goes through a set or calls `hash()`, and the seed itself."""

    cause = CAUSE
    usual_signs = ("choice",)
    repeats_when_free = agrees_when_held = True  # a small set has few orders
    is_sighted_in_plain_runs = False
    is_freed_by_pin = True  # since the held seed is the pin's

    def launch(self, modes: Modes, steering: Steering) -> Launch:
        """Choose the hash seed, unless the user has."""
        if _is_users_choice():
            return Launch({})
        if Pin(CAUSE) in modes.pins:
            return Launch({"PYTHONHASHSEED": str(modes.seed)})
        if (CAUSE, SEED) not in steering.held:
            return Launch({})
        # An unusual way to write it, so that a command that sets its own can be told apart.
        seed = (
            str(1 + secrets.randbelow(2**31)) if _SEED.unit in steering.free else f"0{modes.seed}"
        )
        return Launch({"PYTHONHASHSEED": seed, HASH_SEED_VARIABLE: seed})

    def sources(self, case: Case) -> set[str]:
        """Hold them all, since sets are sighted only while they are held."""
        return {SETS, HASHES, SEED}

    def sources_to_force(self, guilty: str) -> set[str]:
        """Force every set and hash, since a small set often comes out alike."""
        return {SETS, HASHES}

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        """Favour them where a compiled function was built differently in each run."""
        difference = case.difference
        is_rebuilt = difference.kind == "arguments" and is_compiled(difference.spot.site.op)
        found = sighted(CAUSE, baseline) + ([] if _is_users_choice() else [_SEED])
        return [replace(suspect, is_likely=is_rebuilt) for suspect in found]

    def word(self, suspect: Suspect, case: Case) -> Wording:
        """Tell a set from `hash()`, and salted strings from addresses."""
        summary, edit = _words(suspect)
        return Wording(summary, [Edit(edit), Pin(CAUSE)])


def _is_users_choice() -> bool:
    chosen = os.environ.get("PYTHONHASHSEED", "")
    return chosen.isdigit() and chosen != os.environ.get(HASH_SEED_VARIABLE)


def _words(suspect: Suspect) -> tuple[str, str]:
    if suspect.unit == _SEED.unit:
        return (
            "the hash seed reaches this line; the set or `hash()` behind it was not found",
            f"look for one in what feeds this line, or set the seed in the shell: {_VARIABLE}",
        )
    by_address = suspect.detail == BY_ADDRESS
    if suspect.unit.source == HASHES:
        what = (
            "an object, which is its address"
            if by_address
            else "a string, which Python salts anew in each process"
        )
        return (
            f"this line uses `hash()` of {what}",
            "use a stable hash, such as `zlib.crc32(repr(key).encode())`",
        )
    inside = "the library's set needs " if suspect.library else ""
    if by_address:
        return (
            "this line goes through a set of objects, whose order follows their addresses",
            f"{inside or 'use '}a list, or `dict.fromkeys(...)` to drop duplicates; "
            "PYTHONHASHSEED does not help",
        )
    return (
        "this line goes through a set of strings, whose order changes in each process",
        f"{inside or 'wrap the set in '}`sorted(...)`; {_VARIABLE}",
    )


EXPLAINER = HashOrder
