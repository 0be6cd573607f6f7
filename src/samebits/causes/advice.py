"""Fits a cause's advice to the library that a line called, and to the process that ran it."""

from __future__ import annotations

from samebits.causes.suspects import Case, Suspect, suspect_of
from samebits.remedies.libraries import advice_for
from samebits.trace.events import Sighting

_SEEDS = {
    "loader": "; in this DataLoader worker, seed from `torch.initial_seed() % 2**32`, so that each "
    "worker keeps its own stream",
    "pool": "; in this worker, seed from the task's index, so that each task keeps its own stream",
}


def library_advice(suspect: Suspect) -> str | None:
    """Return the advice of the library that the user called."""
    return advice_for(suspect.unit.cause, suspect.called, suspect.entered)


def seed_in_worker(suspect: Suspect, case: Case) -> str:
    """Return what to add to the advice to use a fixed seed, where workers would all share it."""
    roles = (
        process.role
        for process in case.comparison.a.processes
        for sighting in process.all(Sighting)
        if suspect_of(sighting, process.sites[sighting.site]).unit == suspect.unit
    )
    return next((_SEEDS[role] for role in roles if role in _SEEDS), "")
