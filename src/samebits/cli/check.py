"""`samebits check`."""

from __future__ import annotations

import math

import click

from samebits.cli.output import (
    TAKES_A_COMMAND,
    command_argument,
    html_option,
    json_option,
    progress,
    rehearse_option,
    show,
    warn,
    write_page,
)
from samebits.errors import SamebitsError

_SECONDS = 60.0


@click.command(context_settings=TAKES_A_COMMAND)
@click.option(
    "--runs", type=click.IntRange(2), default=2, metavar="N", help="How many runs must agree (2)."
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    metavar="S",
    help="Seconds of tensor work in the first run (60).",
)
@click.option(
    "--steps", type=click.IntRange(1), metavar="N", help="Stop after this many optimizer steps."
)
@click.option("--full", is_flag=True, help="Let every run go to its end.")
@click.option(
    "--vary",
    multiple=True,
    metavar="WHAT",
    help="Also differ in thread-count, fs-order or batch, as another machine or batch would.",
)
@rehearse_option
@click.option("--before", metavar="CMD", help="Run this shell command before every run.")
@click.option(
    "--ignore", multiple=True, metavar="FILE:LINE", help="Differences that start here are intended."
)
@click.option("--quick", is_flag=True, help="Stop at the first difference: no experiments.")
@click.option(
    "--fail-on-hazards",
    is_flag=True,
    help="Exit 1 if anything would vary or raise on CUDA, even when the runs agree.",
)
@click.option(
    "--save-repro", metavar="DIR", help="Write a stand-alone script for the guilty operation."
)
@json_option
@html_option
@command_argument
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
    quick: bool,
    rehearse_cuda: bool,
    fail_on_hazards: bool,
) -> int:
    """Run COMMAND several times; report the cause, the line and a fix.

    Exits 0 for identical, 1 for diverged, and 2 when it cannot tell.
    """
    from samebits.arguments import check_repro_folder
    from samebits.diagnose import check as diagnose
    from samebits.diagnose.lab import Extent, opened
    from samebits.diagnose.launch import resolve
    from samebits.diagnose.launchers import refuse_other_machines
    from samebits.diagnose.pins import parse_place
    from samebits.probe.settings import Settings
    from samebits.report.words import count

    if full and (seconds or steps):
        raise SamebitsError("--full cannot be combined with --seconds or --steps")
    if seconds is not None and math.isnan(seconds):
        raise SamebitsError("--seconds must be a number")
    if save_repro is not None:
        check_repro_folder(save_repro)
    options = diagnose.Options(runs, tuple(map(parse_place, ignore)), quick, save_repro)
    extent = Extent(seconds or (None if full or steps else _SECONDS), steps)

    conditions = Settings(vary=_variations(vary), rehearses=rehearse_cuda)
    refuse_other_machines(command)
    with opened(resolve(command), extent, conditions, before, progress, warn) as lab:
        report = diagnose.check(lab, options, command)
        report.runs_launched = lab.runs
        report.notes += lab.workspace.summary()
        if html_file:  # while the traces are there
            write_page(html_file, report, lab.journal.deciding, lab.journal.experiments)
        progress("")
        status = show(report, json_file)
    if (
        fail_on_hazards
        and status == 0
        and (hazards := diagnose.unintended_hazards(report, options))
    ):
        warn(f"--fail-on-hazards: {count(len(hazards), 'operation')} could vary or raise on CUDA")
        return 1
    return status


def _variations(lists: tuple[str, ...]) -> tuple[str, ...]:
    from samebits.causes.explainer import explainers
    from samebits.probe.settings import BATCH

    valid = [explainer.cause for explainer in explainers() if explainer.can_vary] + [BATCH]
    chosen = tuple(name.strip() for names in lists for name in names.split(","))
    for name in chosen:
        if name not in valid:
            raise SamebitsError(f"cannot vary {name!r}: choose from {', '.join(valid)}")
    return chosen
