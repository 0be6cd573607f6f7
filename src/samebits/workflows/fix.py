"""A fix: a check or its evidence, the search for a patch, and then the user's files if they ask."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from samebits.diagnose.journal import Journal, Messages
from samebits.diagnose.patching import NoPatchError, Proved, plan_patch
from samebits.edits.patch.diffs import as_diff, cell_diffs, root_of
from samebits.edits.syntax.program import Program
from samebits.errors import SamebitsError
from samebits.report.fields import Fix
from samebits.report.model import Report
from samebits.report.words import short_path, some
from samebits.run.command import CommandRunner
from samebits.trace.sources import substituted
from samebits.workflows.check import Request, check, findings_of, follow, with_protection
from samebits.workflows.last_check import KeptCheck
from samebits.workflows.result import Result
from samebits.workspace.patching import changed_among, write_all

_LARGEST = 16 << 20  # bytes of a script; a notebook's outputs may take any number
Keep = Callable[[KeptCheck | None], object]  # remembers them for the next `samebits fix`


@contextmanager
def fix_command(
    request: Request, earlier: KeptCheck | None, writes: bool, keep: Keep, messages: Messages
) -> Iterator[Result]:
    """Prove a patch for a command, from an earlier check's findings if they still hold."""
    replaced: dict[str, bytes] = {}

    def work(runner: CommandRunner, journal: Journal) -> Result:
        if findings := _if_still_true(earlier, writes, messages):
            result, runner.reach = Result(deepcopy(findings.report)), findings.reach
        else:
            result = check(runner, request.options, journal, request.repro)
            keep(findings := findings_of(result, runner))
        report = result.report
        if findings and report.verdict == "diverged":
            proved = findings.proved or _prove(findings, request, runner, journal, report)
            if proved:
                keep(findings._replace(proved=proved))
                _add_patch(report, proved)
            if proved and writes:
                report._display = replace(
                    report._display, originals=str(write_all(proved.old, proved.new))
                )
                report.notes.append(_written(proved, report._display.originals or ""))
                replaced.update(proved.old)
                keep(None)
        report.runs_launched = len(journal.entries)
        return result._replace(runs=journal.entries)

    # The report shows the lines that were at fault, and not what has been written over them.
    with with_protection(request.program, messages, work) as result, substituted(replaced):
        yield result


def _if_still_true(earlier: KeptCheck | None, writes: bool, messages: Messages) -> KeptCheck | None:
    if earlier is None:
        return None
    files = earlier.changed_files()
    if writes and earlier.proved:  # the user has seen that patch, and asks for no other
        _refuse(files + changed_among(earlier.proved.old), "since the patch was proved")
        return earlier
    if changed := [*map(_named, files), *earlier.changed_variables()]:
        messages.warn(
            f"{some(changed)} changed since the last check, so the program is checked again"
        )
    return None if changed else earlier


def _prove(
    findings: KeptCheck, request: Request, runner: CommandRunner, journal: Journal, report: Report
) -> Proved | None:
    evidence, files = findings.evidence, {}
    for path in map(Path, evidence.facts.files):
        with suppress(OSError):
            if path.is_file() and (path.suffix == ".ipynb" or path.stat().st_size < _LARGEST):
                files[str(path)] = path.read_bytes()
    try:
        proved = follow(
            plan_patch(evidence, Program(files, evidence.facts), request.options, journal), runner
        )
    except NoPatchError as error:
        report.notes.append(f"no patch was proved: {error}")
        return None
    except KeyboardInterrupt:
        report.notes.append("no patch was proved: interrupted")
        return None
    _refuse(changed_among(files), "while the patch was proved")
    return proved


def _refuse(changed: list[str], when: str) -> None:
    if names := some(list(map(_named, changed))):
        raise SamebitsError(
            f"{names} changed {when}, and nothing was written: run `samebits fix` again"
        )


def _named(path: str) -> str:
    return short_path(path) or path


def _add_patch(report: Report, proved: Proved) -> None:
    here = os.path.realpath(".")
    root = root_of(proved.old, here)
    report.fix = report.fix or Fix(None, None, verified=True)
    report.fix.patch = as_diff(proved.old, proved.new, root).decode(errors="surrogateescape")
    of_pins = {finding._clues.cost for finding in report.findings}
    report.findings += proved.uncovered
    kept = (note for note in report.notes if note not in of_pins)
    # The check's own fix is a pin, whose failure must not be read as that of the patch.
    report.notes = [re.sub("^the fix ", "the check's pin ", note) for note in kept]
    report.notes += proved.notes
    report.notes += [f"the patch's paths begin at {root}: apply it there"] * (root != here)
    cells = "\n".join(cell_diffs(proved.old, proved.new, root))
    report._display = replace(report._display, proving_runs=proved.runs, cell_diffs=cells)


def _written(proved: Proved, originals: str) -> str:
    names = ", ".join(map(_named, proved.new))
    return f"the patch is written to {names}; what was there before is kept in {originals}"
