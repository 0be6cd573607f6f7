"""Finds where a run saved its state, by what left the framework between two steps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from samebits.compare.written import outputs_of
from samebits.trace.events import SAVE, Outcome, Site
from samebits.trace.process import Process
from samebits.trace.reader import Trace


class Checkpoint(NamedTuple):
    """A point between two steps at which a run saved tensors."""

    step: int  # so many were finished
    process: Process  # that took them
    site: Site
    has_parameters: bool  # rather than only other tensors, as far as digests show


def checkpoints_of(run: Trace) -> list[Checkpoint]:
    """List the first of each kind of checkpoint, those with parameters first.

    A kind is a set of lines with the number of tensors that each saves. So the best weights and the
    whole state are two kinds, although a trainer saves both from one line.
    """
    firsts: dict[object, Checkpoint] = {}
    for process in run.processes:
        for step, reads in enumerate(reads_between_steps(process)) if process.steps else ():
            if step and (saves := saves_among(reads, process, step)):
                kind = frozenset(process.sites[o.site][:5] for o in saves), _tensors(saves, process)
                holds = any(_holds_a_parameter(o, process, step) for o in saves)
                site = process.sites[saves[0].site]
                firsts.setdefault(kind, Checkpoint(step, process, site, holds))
    return sorted(firsts.values(), key=lambda each: (not each.has_parameters, each.step))


def saves_in_the_background(run: Trace) -> bool:
    """Tell whether anything but the training's own thread writes files that are more than text."""
    return any(
        not (written.output.is_on_main_thread and written.output.process and written.process.steps)
        for written in outputs_of(run)
        if written.output.form == "keys"
    )


def reads_between_steps(process: Process) -> Iterator[list[Outcome]]:
    """Yield what was read before the first step, then after each."""
    reads: list[Outcome] = []
    for outcome in process.outcomes:
        if outcome.optimizer is None:
            reads.append(outcome)
        else:
            yield reads
            reads = []
    yield reads


def saves_among(reads: list[Outcome], process: Process, step: int) -> list[Outcome]:
    """Choose the reads after so many steps that save tensors, or else hand out parameters."""
    saves = [outcome for outcome in reads if process.sites[outcome.site].op == SAVE]
    return saves or [outcome for outcome in reads if _holds_a_parameter(outcome, process, step)]


def _holds_a_parameter(outcome: Outcome, process: Process, step: int) -> bool:
    if not (process.row_count and step):
        return False
    return not _digests(outcome, process).isdisjoint(_digests(process.steps[step - 1], process))


def _digests(outcome: Outcome, process: Process) -> set[int]:
    return set(process.rows.digest[process.rows.inputs(outcome.at - 1)].tolist())


def _tensors(saves: list[Outcome], process: Process) -> int:
    if not process.row_count:
        return len(saves)
    return sum(len(process.rows.inputs(outcome.at - 1)) for outcome in saves)
