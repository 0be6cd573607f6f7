"""`check --vary restart`: kill a run after a checkpoint, resume it, and compare."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import NamedTuple

from samebits.causes.findings import finding_at
from samebits.compare import Comparison, compare, edits, resume
from samebits.compare.alignment import SAME, Alignment
from samebits.compare.checkpoints import Checkpoint, checkpoints_of, saves_in_the_background
from samebits.compare.environment import changes_between
from samebits.compare.states import States, has_lost_a_schedule
from samebits.diagnose import changes as environment
from samebits.diagnose.describe import report_of
from samebits.diagnose.ignoring import why_hidden
from samebits.diagnose.planner import InputChangedError, Plan, Planner
from samebits.diagnose.unrestored import CAUSE, seam_of, unrestored
from samebits.errors import TraceError
from samebits.probe.settings import Limits, Mark
from samebits.remedies import Edit
from samebits.report.fields import UNKNOWN, Finding
from samebits.report.model import Report
from samebits.report.words import at, count
from samebits.run.experiment import Experiment, Kill, RunError
from samebits.trace.events import BY_HAND, Site
from samebits.trace.process import Process
from samebits.trace.reader import Trace

_MOST_KINDS = 3  # of checkpoints that are tried, since a resume may not use the best weights
_NOT_TRIED = (
    "no restart was tried, since the program differs even without one: check again when it repeats"
)
_NO_STEP = (
    "no restart can be tried, since the program took no training step: if it found a finished "
    "checkpoint, move that away"
)
_GO_FURTHER = "allow it more --seconds or --steps, or have it save sooner"
_LIBRARYS_SUM = (
    "a library does not restore a running sum, such as that of the logged loss, so what it reads "
    "at {} differs and was left out"
)
_CUT_ELSEWHERE = (
    "warning: the runs were cut at different steps, so buffers and averaged weights may not have "
    "been compared: use --full"
)
_SCHEDULE = (
    "the learning-rate scheduler does not go on where it was, and the runs were cut before that "
    "could show: save and load `scheduler.state_dict()`, or use --full"
)
_OF_A_NUMBER = "item", "__float__"  # reads


class _Restart(NamedTuple):
    comparison: Comparison  # of the whole run with the resumed one
    notes: list[str]


class _NotResumedError(Exception):
    """Says why a restart from one checkpoint has left nothing to compare."""


def vary_restart(
    planner: Planner, report: Report, diagnose: Callable[[Comparison], Plan[Report]]
) -> Plan[Report]:
    """Restart a program whose plain runs gave this report, and return the report of it all.

    `diagnose` explains two runs that differ without any restart.
    """
    if report.verdict != "identical" or planner.first is None:
        report.notes += [_NOT_TRIED] * (report.verdict == "diverged")
        return report
    whole, failures = planner.first.a, []
    found = checkpoints_of(whole)
    usable = [each for each in found if each.step < len(each.process.steps)]
    for checkpoint in usable[:_MOST_KINDS]:
        try:
            killed = yield from _kill(planner, whole, checkpoint)
            if killed.verdict != "identical":
                report = yield from diagnose(killed)
                report.notes += [_NOT_TRIED] * (report.verdict == "diverged")
                return report
            comparison, notes = yield from _resume(planner, whole, checkpoint)
        except (_NotResumedError, RunError, TraceError) as error:
            failures.append(str(error))
            continue
        except InputChangedError:  # the caller names the file
            return Report()
        planner.deciding = comparison
        restarted = _report_of(planner, comparison, checkpoint)
        restarted.notes = list(dict.fromkeys(restarted.notes + notes + report.notes))
        return restarted
    report.verdict, report.complete = "inconclusive", False
    # The end of a crashed run's output is the most telling, and has to come last.
    report.reason = max(failures, key=lambda why: "\n" in why, default=_why_none(whole, found))
    report.notes.insert(0, "the runs that were not interrupted agree")
    return report


def _why_none(whole: Trace, found: list[Checkpoint]) -> str:
    if not whole.steps:
        return _NO_STEP
    steps = count(whole.steps, "step")
    if whole.cut:
        return f"no restart can be tried, since no checkpoint came within {steps}: {_GO_FURTHER}"
    what = "saves its state only after the last" if found else "saves no checkpoint during any"
    return f"no restart can be tried, since the program {what} of its {steps}"


def _kill(planner: Planner, whole: Trace, checkpoint: Checkpoint) -> Plan[Comparison]:
    """Run into the step after the checkpoint, by which all its files are written."""
    # An update by hand is noticed late, so that run halts at the backward pass before it.
    is_by_hand = checkpoint.process.steps[checkpoint.step].optimizer == BY_HAND
    mark = Mark(checkpoint.step + (not is_by_hand), 0)
    experiment = Experiment(
        f"killing a run after its checkpoint at step {checkpoint.step}",
        planner.modes,
        planner.steering,
        limits=tuple((process.start.name, mark) for process in _trainers(whole, checkpoint)),
        kill=Kill(waits_for_writers=saves_in_the_background(whole)),
    )
    killed = yield from planner.carry_out(experiment, "--vary restart asks for it")
    if not killed.cut:
        raise _NotResumedError(f"the program ended before it could be killed {_after(checkpoint)}")
    return planner.compare(whole, killed)


def _resume(planner: Planner, whole: Trace, checkpoint: Checkpoint) -> Plan[_Restart]:
    command = planner.options.resume_with
    experiment = Experiment(
        f"the restart {_after(checkpoint)}",
        planner.modes,
        planner.steering._replace(variant=1),
        limits=_rest_of(whole, checkpoint),
        resumes=True,
        command=command,
    )
    resumed = yield from planner.carry_out(experiment, "it must go on as the whole run did")
    # Another command may run another script.
    alignment = edits.line_up(whole, resumed)[0] if command else SAME
    alignment = resume.line_up(whole, resumed, alignment, checkpoint.step)
    if not alignment.origins:
        planner.journal.conclude("it did not resume")
        raise _NotResumedError(_why_not_resumed(planner, resumed, checkpoint))
    ends_alike = not whole.cut or alignment.resumed_at == checkpoint.step
    return _compared(planner, whole, resumed, replace(alignment, has_outputs=ends_alike))


def _compared(planner: Planner, whole: Trace, resumed: Trace, alignment: Alignment) -> _Restart:
    """Compare the runs, without the sums that a library keeps for its log and does not save."""
    options, notes = planner.options, []
    while True:
        comparison = compare(whole, resumed, options.ignore, (), alignment, options.ignored_outputs)
        if (site := _read_of_a_librarys_sum(comparison)) is None:
            break
        notes.append(_LIBRARYS_SUM.format(site.library))
        shared = {
            process: [o for o in outcomes if o.optimizer or process.sites[o.site][:5] != site[:5]]
            for process, outcomes in alignment.shared.items()
        }
        if shared == alignment.shared:
            break
        alignment = replace(alignment, shared=shared)
    if comparison.verdict == "identical":
        is_early = whole.cut and has_lost_a_schedule(comparison)
        comparison = replace(comparison, reason=_SCHEDULE if is_early else why_hidden(comparison))
    planner.journal.compared(comparison)
    return _Restart(comparison, notes)


def _read_of_a_librarys_sum(comparison: Comparison) -> Site | None:
    """Return the read that differs, if a library makes it of a number that it keeps by itself."""
    if (difference := comparison.difference) is None or not (seam := seam_of(comparison)):
        return None
    read, root = difference.outcome_site, difference.spot.site
    if read.op not in _OF_A_NUMBER or not read.library or not (kept := seam.carried):
        return None
    is_the_root = kept.site.library is not None and kept.site.library == root.library
    return read if is_the_root and prod(kept.form.shape) == 1 else None


def _trainers(whole: Trace, checkpoint: Checkpoint) -> list[Process]:
    """Return the process that saved the checkpoint, and its like in each other rank."""
    ranks = [[p for p in ranked if p.steps] for ranked in whole.ranks.values()]
    position = next(own.index(checkpoint.process) for own in ranks if checkpoint.process in own)
    return [process for own in ranks for process in own[position : position + 1]]


def _rest_of(whole: Trace, checkpoint: Checkpoint) -> Limits:
    """Return the limits at which a resumed run has come as far as a whole one that was cut."""
    lasts = {p.start.name: p.outcomes[-1] for p in _trainers(whole, checkpoint) if whole.cut}
    return tuple((name, Mark(o.steps - checkpoint.step, o.reads)) for name, o in lasts.items())


def _after(checkpoint: Checkpoint) -> str:
    place = at(checkpoint.site.file, checkpoint.site.line)
    return f"after the checkpoint of step {checkpoint.step} ({place})"


def _why_not_resumed(planner: Planner, resumed: Trace, checkpoint: Checkpoint) -> str:
    what = "trained from step 0 again" if resumed.steps else "took no training step"
    advice = (
        "does the command of --resume-with load that checkpoint, and train in the same way?"
        if planner.options.resume_with
        else "if another command resumes the program, give that with --resume-with"
    )
    return f"the restart {_after(checkpoint)} {what}, so no resume was compared: {advice}"


def _report_of(planner: Planner, comparison: Comparison, checkpoint: Checkpoint) -> Report:
    report = report_of(comparison, planner.ignored.lines)
    report.notes.insert(
        0,
        f"the first run was not interrupted; the second went on from one that was killed "
        f"{_after(checkpoint)}",
    )
    if comparison.difference:
        report.findings = _findings(comparison)
    elif not comparison.alignment.has_outputs:
        report.notes.append(_CUT_ELSEWHERE)
    return report


def _findings(comparison: Comparison) -> list[Finding]:
    assert comparison.difference is not None
    states, is_kernel = States(comparison), comparison.difference.kind == "kernel"
    changes = environment.ranked(changes_between(comparison.a, comparison.b), comparison)
    blamed = environment.finding(changes, comparison, states) if is_kernel else None
    findings = unrestored(comparison, states, has_other_cause=bool(blamed))
    if findings or blamed:
        return [*findings, blamed] if blamed else findings
    evidence = "runs that are not interrupted agree, and no state that samebits follows was lost"
    if is_kernel:
        summary = "this operation computes otherwise after a restart"
        advice = "see whether loading changes a setting, or the layout of a tensor in memory"
        return [finding_at(comparison, UNKNOWN, summary, evidence, Edit(advice))]
    summary = "something that this line depends on was not restored"
    advice = "save and restore what it uses, such as a counter, a best score or a generator"
    return [finding_at(comparison, CAUSE, summary, evidence, Edit(advice))]
