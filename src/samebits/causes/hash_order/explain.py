"""Chooses each run's hash seed, and names the set or the `hash()` call that matters."""

from __future__ import annotations

import os
import secrets

from samebits.causes.explainer import Explainer, Suspect, Wording, sighted
from samebits.causes.hash_order.inside import BY_ADDRESS, CAUSE, HASHES, LIBRARIES, SEED, SETS
from samebits.causes.lab import Case
from samebits.compare.difference import Difference
from samebits.probe.settings import HASH_SEED_VARIABLE, Pin, Settings, Unit
from samebits.registry import is_compiled
from samebits.trace.reader import Trace

_SEED_UNIT = Unit(CAUSE, SEED, None, None)
_VARIABLE = "setting PYTHONHASHSEED works only before Python starts"


def _is_users_choice() -> bool:
    chosen = os.environ.get("PYTHONHASHSEED", "")
    return chosen.isdigit() and chosen != os.environ.get(HASH_SEED_VARIABLE)


class HashOrder(Explainer):
    cause = CAUSE
    is_safe_everywhere = True
    pins_a_place = False
    usual_signs = ("choice",)
    needs_fresh_process = True

    def environment(self, settings: Settings) -> dict[str, str]:
        if _is_users_choice():
            return {}
        if Pin(CAUSE) in settings.pins:
            return {"PYTHONHASHSEED": str(settings.seed)}
        if (CAUSE, SEED) not in settings.held:
            return {}
        # An unusual number, so that a command that sets its own can be told apart.
        seed = 1 + secrets.randbelow(2**31) if _SEED_UNIT in settings.free else 2_718_281_828
        return {"PYTHONHASHSEED": str(seed), HASH_SEED_VARIABLE: str(seed)}

    def sources(self, case: Case) -> set[str]:
        return {SETS, HASHES, SEED}

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        unplaced = [] if _is_users_choice() else [Suspect(_SEED_UNIT, is_catch_all=True)]
        return sighted(CAUSE, baseline) + unplaced

    def is_likely(self, suspect: Suspect, difference: Difference) -> bool:
        is_rebuilt = difference.kind == "arguments" and is_compiled(difference.spot.site.op)
        return is_rebuilt or super().is_likely(suspect, difference)

    def closer_look(self, suspect: Suspect) -> set[str]:
        return {LIBRARIES} if suspect.unit == _SEED_UNIT else set()

    def word(self, suspect: Suspect, case: Case) -> Wording:
        if suspect.unit == _SEED_UNIT:
            return Wording(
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
            return Wording(
                f"this line uses `hash()` of {what}",
                "use a stable hash, such as `zlib.crc32(repr(key).encode())`",
            )
        inside = "the library's set needs " if suspect.library else ""
        if by_address:
            return Wording(
                "this line goes through a set of objects, whose order follows their addresses",
                f"{inside or 'use '}a list, or `dict.fromkeys(...)` to drop duplicates; "
                "PYTHONHASHSEED does not help",
            )
        return Wording(
            "this line goes through a set of strings, whose order changes in each process",
            f"{inside or 'wrap the set in '}`sorted(...)`; {_VARIABLE}",
        )


EXPLAINER = HashOrder()
