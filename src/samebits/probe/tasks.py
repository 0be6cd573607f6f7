"""What a launcher's variables tell a process of its place in a job."""

from __future__ import annotations

import os
from collections.abc import Iterable

_RANKS = "RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "LOCAL_RANK"
# A task's number and the number of tasks. Slurm's second is set in a job step alone.
SCHEDULED = (
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
)
ANY_LAUNCHER = (("RANK", "WORLD_SIZE"), *SCHEDULED)


def rank_from_environment() -> int:
    """Return the rank that a launcher's variables give this process, or 0."""
    return next((number(name) for name in _RANKS if os.environ.get(name, "").isdecimal()), 0)


def one_of_several(variables: Iterable[tuple[str, str]]) -> tuple[int, int] | None:
    """Return this task's number and the number of tasks, or None unless there are several.

    `variables` are the pairs of names to try, in order.
    """
    found = ((number(task), number(size)) for task, size in variables if task in os.environ)
    return next((pair for pair in found if pair[1] > 1), None)


def number(variable: str) -> int:
    """Return an environment variable's value as a whole number, or 0 if it is not one."""
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0
