"""`samebits record`."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

import click

from samebits.cli.output import TAKES_A_COMMAND, command_argument, rehearse_option, warn
from samebits.cli.run import (
    end_as_it_did,
    hardware_option,
    invariant_option,
    pin_option,
    seed_option,
    tick_option,
)
from samebits.errors import SamebitsError


@click.command(context_settings=TAKES_A_COMMAND)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="TRACE",
    help="The folder to create.",
)
@click.option("--force", is_flag=True, help="Overwrite a trace that is already there.")
@click.option(
    "--job", metavar="NAME", help="Join other machines' recordings of this job in one trace."
)
@click.option(
    "--level",
    type=click.Choice(["ops", "steps"]),
    default="ops",
    help="Every operation (the default), or only the outcomes.",
)
@click.option(
    "--steps",
    type=click.IntRange(1),
    metavar="N",
    help="End the recording, not the program, after this many steps.",
)
@click.option(
    "--portable",
    is_flag=True,
    help="Digest as a GPU does, to compare across devices. Slower on a CPU.",
)
@click.option(
    "--keep-text",
    is_flag=True,
    help="Store the text that is printed and written, for diff to show.",
)
@click.option("--save-repro", metavar="DIR", help="Save one call as a stand-alone script.")
@click.option("--call", metavar="OP@ID", help="Which call to save, as `samebits diff` prints it.")
@seed_option
@pin_option
@tick_option
@invariant_option
@hardware_option
@rehearse_option
@command_argument
def record(
    command: tuple[str, ...],
    output: Path,
    force: bool,
    job: str | None,
    save_repro: str | None,
    call: str | None,
    level: Literal["ops", "steps"],
    steps: int | None,
    seed: str | None,
    pin: tuple[str, ...],
    clock_tick: float | None,
    portable: bool,
    keep_text: bool,
    batch_invariant: bool,
    hardware_invariant: bool,
    rehearse_cuda: bool,
) -> int:
    """Run COMMAND and write a trace for `samebits diff`.

    Nothing is pinned unless --pin or --seed is given; --seed alone pins what `run` would.
    """
    from samebits.arguments import check_seed
    from samebits.probe.settings import Modes, Recording
    from samebits.remedies.pins import DEFAULT_PINS, parse_pins
    from samebits.workflows.record import Destination, record

    if (save_repro is None) != (call is None) or (call and level != "ops"):
        raise SamebitsError(
            "--save-repro and --call go together, at the ops level: `samebits diff` prints them"
        )
    pins = parse_pins(pin) or (() if seed is None else DEFAULT_PINS)
    status, messages = record(
        command,
        Modes(
            check_seed(seed or 0),
            pins,
            rehearse_cuda,
            batch_invariant,
            clock_tick,
            hardware_invariant,
        ),
        Recording(None, level, steps, portable, keeps_text=keep_text),
        Destination(output, force, job, (save_repro, call) if save_repro and call else None),
    )
    for message in messages:
        warn(message)
    return end_as_it_did(status)
