"""`samebits check`."""

from __future__ import annotations

import math
import os

import click

from samebits.cli import output
from samebits.errors import SamebitsError

_SECONDS = 60.0


@click.command(context_settings=output.TAKES_A_COMMAND)
@click.option(
    "--runs", type=click.IntRange(2), default=2, metavar="N", help="How many runs must agree (2)."
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    metavar="S",
    help="Seconds of tensor work in the first run (60).",
)
@click.option("--steps", type=click.IntRange(1), metavar="N", help="Stop after this many steps.")
@click.option("--full", is_flag=True, help="Let every run go to its end.")
@click.option(
    "--vary",
    multiple=True,
    metavar="WHAT",
    help="Also differ in thread-count, fs-order or batch, as another machine or batch would.",
)
@output.rehearse_option
@click.option("--before", metavar="CMD", help="Run this shell command before every run.")
@click.option(
    "--ignore", multiple=True, metavar="FILE:LINE", help="Differences that start here are intended."
)
@output.ignore_output_option
@click.option("--quick", is_flag=True, help="Stop at the first difference: no experiments.")
@click.option(
    "--fail-on-hazards",
    is_flag=True,
    help="Exit 1 if anything would vary or raise on CUDA, even when the runs agree.",
)
@click.option(
    "--save-repro", metavar="DIR", help="Write a stand-alone script for the guilty operation."
)
@click.option(
    "-v", "--verbose", is_flag=True, help="Log each run: why it was chosen, and what it showed."
)
@output.json_option
@output.html_option
@output.command_argument
def check(
    command: tuple[str, ...],
    json_file: str | None,
    html_file: str | None,
    save_repro: str | None,
    runs: int,
    seconds: float | None,
    steps: int | None,
    full: bool,
    vary: tuple[str, ...],
    before: str | None,
    ignore: tuple[str, ...],
    ignore_output: tuple[str, ...],
    quick: bool,
    rehearse_cuda: bool,
    fail_on_hazards: bool,
    verbose: bool,
) -> int:
    """Run COMMAND several times; report the cause, the line and a fix.

    Exits 0 for identical, 1 for diverged, and 2 when it cannot tell.
    """
    from samebits.arguments import check_repro_folder
    from samebits.diagnose.planner import Options
    from samebits.probe.settings import Modes
    from samebits.remedies.pins import parse_place
    from samebits.report.words import count
    from samebits.run.command import Program
    from samebits.run.launch import resolve
    from samebits.run.launchers import refuse_other_machines
    from samebits.workflows.check import Messages, check_command

    if full and (seconds or steps):
        raise SamebitsError("--full cannot be combined with --seconds or --steps")
    if seconds is not None and math.isnan(seconds):
        raise SamebitsError("--seconds must be a number")
    if save_repro is not None:
        check_repro_folder(save_repro)
    ignored, modes = tuple(map(parse_place, ignore)), Modes(rehearses=rehearse_cuda)
    options = Options(command, runs, ignored, _variations(vary), modes, quick, None, ignore_output)
    refuse_other_machines(command)
    seconds = seconds or (None if full or steps else _SECONDS)
    program = Program(resolve(command), before, seconds, steps)

    messages = Messages(output.warn, output.progress, output.log if verbose else lambda line: None)
    with check_command(program, options, save_repro, messages) as result:
        status = output.show_result(result, json_file, html_file)
    hazards = [
        hazard
        for hazard in result.report.gpu_hazards
        if not any(p.matches(os.path.realpath(hazard.file or ""), hazard.line) for p in ignored)
    ]
    if fail_on_hazards and status == 0 and hazards:
        output.warn(
            f"--fail-on-hazards: {count(len(hazards), 'operation')} could vary or raise on CUDA"
        )
        return 1
    return status


def _variations(lists: tuple[str, ...]) -> tuple[str, ...]:
    from samebits.probe.settings import BATCH
    from samebits.registry import CAUSES

    valid = [name for name, cause in CAUSES.items() if cause.can_vary] + [BATCH]
    chosen = tuple(name.strip() for names in lists for name in names.split(","))
    for name in chosen:
        if name not in valid:
            raise SamebitsError(f"cannot vary {name!r}: choose from {', '.join(valid)}")
    return chosen
