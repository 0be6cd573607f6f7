"""`samebits record`."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

import click

from samebits.cli.output import TAKES_A_COMMAND, command_argument, rehearse_option
from samebits.cli.run import invariant_option, pass_through, pin_option, seed_option


@click.command(context_settings=TAKES_A_COMMAND)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="TRACE",
    help="The folder to create.",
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
@seed_option
@pin_option
@invariant_option
@rehearse_option
@command_argument
def record(
    command: tuple[str, ...],
    output: Path,
    level: Literal["ops", "steps"],
    steps: int | None,
    seed: str | None,
    pin: tuple[str, ...],
    portable: bool,
    batch_invariant: bool,
    rehearse_cuda: bool,
) -> int:
    """Run COMMAND and write a trace for `samebits diff`.

    Nothing is pinned unless --pin or --seed is given; --seed alone pins what `run` would.
    """
    from samebits.diagnose.foreground import make_trace_folder
    from samebits.diagnose.launch import resolve
    from samebits.diagnose.pins import parse_pins, safe_pins
    from samebits.probe.settings import Settings, check_seed

    pins = parse_pins(pin) or (() if seed is None else safe_pins())
    settings = Settings(
        level=level,
        steps=steps,
        seed=check_seed(seed or 0),
        pins=pins,
        is_batch_invariant=batch_invariant,
        rehearses=rehearse_cuda,
        is_portable=portable,
    )
    resolve(command)  # before a folder is made for nothing
    return pass_through(command, settings._replace(trace=make_trace_folder(output)))
