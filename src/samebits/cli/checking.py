"""What `check` and `fix` share: their options, and the record that leads from one to the other."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from samebits.cli import output
from samebits.errors import SamebitsError

if TYPE_CHECKING:
    from samebits.diagnose.journal import Messages
    from samebits.report.model import Report
    from samebits.workflows.check import Request
    from samebits.workflows.last_check import KeptCheck

Arguments = dict[str, Any]  # the command, and the options that decide what a check finds
_SECONDS = 60.0
seconds_option = click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    metavar="S",
    help="Seconds of tensor work in the first run (60).",
)
steps_option = click.option(
    "--steps", type=click.IntRange(1), metavar="N", help="Stop after this many steps."
)
full_option = click.option("--full", is_flag=True, help="Let every run go to its end.")
verbose_option = click.option(
    "-v", "--verbose", is_flag=True, help="Log each run: why it was chosen, and what it showed."
)
_OPTIONS = (
    click.option(
        "--runs",
        type=click.IntRange(2),
        default=2,
        metavar="N",
        help="How many runs must agree (2).",
    ),
    seconds_option,
    steps_option,
    full_option,
    click.option(
        "--vary",
        multiple=True,
        metavar="WHAT",
        help="Also differ in thread-count, fs-order, hardware, batch, or by a restart.",
    ),
    click.option(
        "--resume-with",
        metavar="CMD",
        help="For --vary restart: the command that resumes, if COMMAND does not.",
    ),
    output.rehearse_option,
    click.option("--before", metavar="CMD", help="Run this shell command before every run."),
    click.option(
        "--ignore",
        multiple=True,
        metavar="FILE:LINE",
        help="Differences that start here are intended.",
    ),
    output.ignore_output_option,
    click.option("--quick", is_flag=True, help="Stop at the first difference: no experiments."),
    click.option(
        "--fail-on-hazards",
        is_flag=True,
        help="Exit 1 if anything would vary or raise on CUDA, even when the runs agree.",
    ),
    click.option(
        "--save-repro", metavar="DIR", help="Write a stand-alone script for the guilty operation."
    ),
    verbose_option,
    output.json_option,
    output.html_option,
    output.command_argument,
)


def options(function: Callable[..., int]) -> Callable[..., int]:
    """Give a command the options of a check."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def request_of(arguments: Arguments, save_repro: str | None) -> Request:
    """Turn the arguments into what a workflow takes, or raise SamebitsError."""
    from samebits.arguments import check_repro_folder
    from samebits.diagnose.planner import Options
    from samebits.probe.settings import RESTART, Modes
    from samebits.remedies.pins import parse_place
    from samebits.run.command import Program
    from samebits.run.command_line import parse
    from samebits.run.launch import resolve
    from samebits.run.launchers import refuse_other_machines
    from samebits.workflows.check import Request

    command, steps = arguments["command"], arguments["steps"]
    seconds = seconds_allowed(arguments["seconds"], steps, arguments["full"])
    if save_repro is not None:
        check_repro_folder(save_repro)
    vary, resume_with = _variations(arguments["vary"]), arguments.get("resume_with")
    if resume_with is not None and RESTART not in vary:
        raise SamebitsError("--resume-with needs --vary restart")
    chosen = Options(
        tuple(command),
        arguments["runs"],
        tuple(map(parse_place, arguments["ignore"])),
        vary,
        Modes(rehearses=arguments["rehearse_cuda"]),
        arguments["quick"],
        ignored_outputs=tuple(arguments["ignore_output"]),
        resume_with=None if resume_with is None else parse(resume_with),
    )
    refuse_other_machines(command)
    program = Program(resolve(command), arguments["before"], seconds, steps, RESTART in vary)
    return Request(program, chosen, save_repro)


def seconds_allowed(seconds: float | None, steps: int | None, full: bool) -> float | None:
    """Return how long the first run may work under these options, or raise SamebitsError."""
    if full and (seconds or steps):
        raise SamebitsError("--full cannot be combined with --seconds or --steps")
    if seconds is not None and math.isnan(seconds):
        raise SamebitsError("--seconds must be a number")
    return seconds or (None if full or steps else _SECONDS)


def messages(is_verbose: bool) -> Messages:
    """Send what a workflow has to say to stderr."""
    from samebits.diagnose.journal import Messages

    if is_verbose:
        return Messages(output.warn, output.progress, output.log, output.log)
    return Messages(output.warn, output.progress, output.instead_of_progress)


def remember(arguments: Arguments, findings: KeptCheck | None) -> bool:
    """Keep this as the folder's last check, and tell whether that was done."""
    from samebits.probe import start
    from samebits.trace.redaction import command_without_secrets
    from samebits.workflows import last_check

    if "SAMEBITS_PYTEST" in os.environ or (start.current and start.current.checking):
        return False  # the user did not start it
    last_check.forget()
    others = (arguments.get(key) or "" for key in ("before", "resume_with"))
    words = [*arguments["command"], *" ".join(others).split()]
    if command_without_secrets(words) != words:
        return False
    try:
        last_check.save(last_check.LastCheck(arguments, findings))
    except OSError:
        return False
    return True


def name_fix(report: Report, arguments: Arguments, is_remembered: bool) -> None:
    """Have the report give the command that makes or writes a patch."""
    words = ["samebits", "fix"]
    for parameter in click.get_current_context().command.params:
        value, flag = arguments.get(parameter.name or ""), parameter.opts[-1]
        if value and parameter.name not in ("command", "quick") and value != parameter.default:
            values = value if parameter.multiple else [value]
            words += (
                [flag] if value is True else [word for each in values for word in (flag, str(each))]
            )
    whole = (*words, "--", *arguments["command"])
    before = ("--before", arguments["before"]) * bool(arguments["before"])
    short = (*words[:2], *before) if is_remembered else whole
    report._display = replace(report._display, fix_command=whole, short_fix_command=short)


def status_with_hazards(status: int, report: Report, request: Request) -> int:
    """Return the exit code under `--fail-on-hazards`."""
    from samebits.report.words import count

    ignored = request.options.ignore
    hazards = [
        hazard
        for hazard in report.gpu_hazards
        if not any(p.matches(os.path.realpath(hazard.file or ""), hazard.line) for p in ignored)
    ]
    if status or not hazards:
        return status
    output.warn(
        f"--fail-on-hazards: {count(len(hazards), 'operation')} could vary or raise on CUDA"
    )
    return 1


def _variations(lists: tuple[str, ...]) -> tuple[str, ...]:
    from samebits.probe.settings import BATCH, RESTART
    from samebits.registry import CAUSES

    valid = [name for name, cause in CAUSES.items() if cause.can_vary] + [BATCH, RESTART]
    chosen = tuple(name.strip() for names in lists if names for name in names.split(","))
    for name in chosen:
        if name not in valid:
            raise SamebitsError(f"cannot vary {name!r}: choose from {', '.join(valid)}")
    return chosen
