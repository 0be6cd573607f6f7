"""What a command and its environment tell of a job that goes beyond this machine."""

from __future__ import annotations

import os
import platform
import re
import shlex
import shutil
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from samebits.errors import SamebitsError
from samebits.probe.signals import FAILED
from samebits.probe.tasks import ANY_LAUNCHER, number, one_of_several
from samebits.trace.events import Node

_SUBMITTERS = "sbatch", "qsub", "bsub"
_SPREADERS = "srun", "mpirun", "mpiexec"
_NODES, _NODE_RANK = ("nnodes", "num-machines"), ("node-rank", "machine-rank")
_JOBS = "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE"
_RESTARTS = "SLURM_RESTART_COUNT", "TORCHELASTIC_RESTART_COUNT"
_RECIPE = """Record the job twice, and compare the recordings.
In the job's script, put samebits before each machine's own launcher:
  samebits record -o /shared/run-a --steps 50 -- torchrun ... train.py
Run it again with -o /shared/run-b. Then, on any machine:
  samebits diff /shared/run-a /shared/run-b"""
_OTHER_MACHINES = f"check cannot follow a job to other machines. {_RECIPE}"


class Share(NamedTuple):
    """One recording's part in a job."""

    node: Node
    name: str
    is_numbered: bool  # or else it is named after its machine, which others may share
    may_come_late: bool  # after others have finished, since no rendezvous need hold them up


def refuse_submitting(command: Sequence[str]) -> None:
    """Raise if the command hands a job to a scheduler, as `sbatch` does."""
    if (program := os.path.basename(command[0])) in _SUBMITTERS:
        raise SamebitsError(_about_submitting(program))


def refuse_other_machines(command: Sequence[str]) -> None:
    """Raise if the command would run on other machines too.

    A check must start, cut and restart every rank itself.
    """
    program = os.path.basename("".join(command[:1]))
    if _node_counts(command)[0] > 1 or program in _remote_launchers():
        raise SamebitsError(_OTHER_MACHINES)


def block_submitting(control: str) -> dict[str, str]:
    """Return variables under which a script's own call of a scheduler ends the check instead."""
    folder = Path(control, "bin")
    reasons = {program: _about_submitting(program) for program in _SUBMITTERS}
    reasons |= dict.fromkeys(_remote_launchers(), _OTHER_MACHINES)
    for program in filter(shutil.which, reasons):
        word = shlex.quote(os.path.join(control, program + FAILED))
        folder.mkdir(exist_ok=True)
        (folder / program).write_text(
            f"#!/bin/sh\necho {shlex.quote(reasons[program])} > {word}\nexit 1\n"
        )
        (folder / program).chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"} if folder.exists() else {}


def is_refusal(problem: str) -> bool:
    """Tell whether a run's problem is that samebits refused its call of a scheduler."""
    return _RECIPE in problem


def may_spread(command: Sequence[str]) -> bool:
    """Tell whether it may start processes on machines that do not see our temporary files."""
    return os.path.basename(command[0]) in _SPREADERS or "SLURM_JOB_ID" in os.environ


def share_of(command: Sequence[str], job: str | None) -> Share | None:
    """Return this recording's part in a larger job, or None if the command is all of its job."""
    task, tasks = one_of_several(ANY_LAUNCHER) or (None, 1)
    least, most = _node_counts(command)
    is_agent = most > 1 and os.path.basename(command[0]) not in _SPREADERS
    if not (job or tasks > 1 or is_agent):
        return None
    scheduled = next(filter(None, map(os.environ.get, _JOBS)), None)
    node = Node(
        job or _option(command, "rdzv-id") or scheduled or "job",
        sum(map(number, _RESTARTS)),
        *((least, None) if is_agent else (tasks, task)),
    )
    index = _option(command, *_NODE_RANK) if task is None else str(task)
    name = re.sub(r"[^\w.-]", "_", f"{node.job[:80]}.{node.restart}.{index or platform.node()}")
    return Share(node, name, is_numbered=index is not None, may_come_late=not is_agent)


def _remote_launchers() -> list[str]:
    return [] if os.environ.get("SLURM_JOB_NUM_NODES") == "1" else ["srun"]


def _about_submitting(program: str) -> str:
    return f"{program} runs its job later and elsewhere, so nothing was submitted. {_RECIPE}"


def _node_counts(command: Sequence[str]) -> tuple[int, int]:
    """Return the least and the most machines that are asked for, since torchrun takes a range."""
    given = _option(command, *_NODES) or os.environ.get("PET_NNODES", "")
    counts = [int(count) for count in given.split(":") if count.isdecimal()] or [1]
    return counts[0], counts[-1]


def _option(command: Sequence[str], *names: str) -> str | None:
    """Return the value of a launcher's option. What follows the script is the script's own."""
    for word, following in pairwise([*command, ""]):
        name, equals, value = word.partition("=")
        if name.startswith("--") and name[2:].replace("_", "-") in names:
            return value if equals else following
        if word.endswith(".py"):
            break
    return None
