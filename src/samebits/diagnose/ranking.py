"""Puts suspects in the order in which to try them. Only the number of runs depends on it."""

from __future__ import annotations

from collections.abc import Mapping

from samebits.causes.interfaces import Testable
from samebits.causes.suspects import Suspect
from samebits.compare.difference import Difference


def ranked(
    suspects: list[Suspect], difference: Difference, causes: Mapping[str, Testable]
) -> list[Suspect]:
    """Put the likeliest first, and each group together in the order in which it was sighted."""
    sighted = {suspect: nth for nth, suspect in enumerate(suspects)}

    def unlikeliness(suspect: Suspect) -> tuple[int, ...]:
        cause, is_late = suspect.unit.cause, suspect.step > difference.step
        is_usual = difference.kind in causes[cause].usual_signs
        is_near = suspect.is_likely or suspect.is_at(difference) or is_usual
        distance = sighted[suspect] * (1 if is_late else -1)
        order = list(causes).index(cause)
        return not suspect.is_shown, suspect.is_unlikely, is_late, not is_near, order, distance

    groups: dict[object, list[Suspect]] = {}
    for suspect in sorted(suspects, key=unlikeliness):
        groups.setdefault(group_key(suspect), []).append(suspect)
    return [
        suspect
        for group in groups.values()
        for suspect in sorted(group, key=lambda s: (not s.is_shown, sighted[s]))
    ]


def group_key(suspect: Suspect) -> object:
    """Return what is equal for suspects that are one fault."""
    return suspect.unit.cause, suspect.group or suspect.unit
