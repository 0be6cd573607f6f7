"""`samebits record`."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Literal

import click

from samebits.cli.output import TAKES_A_COMMAND, command_argument, rehearse_option, warn
from samebits.cli.run import end_as_it_did, invariant_option, pass_through, pin_option, seed_option
from samebits.errors import SamebitsError

_NO_SUCH_CALL = "this run made no such call on the same inputs"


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
@click.option("--save-repro", metavar="DIR", help="Save one call as a stand-alone script.")
@click.option("--call", metavar="OP@ID", help="Which call to save, as `samebits diff` prints it.")
@seed_option
@pin_option
@invariant_option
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
    portable: bool,
    batch_invariant: bool,
    rehearse_cuda: bool,
) -> int:
    """Run COMMAND and write a trace for `samebits diff`.

    Nothing is pinned unless --pin or --seed is given; --seed alone pins what `run` would.
    """
    from samebits.arguments import check_repro_folder, check_seed
    from samebits.diagnose.destination import make_trace_folder
    from samebits.diagnose.launch import resolve
    from samebits.diagnose.launchers import share_of
    from samebits.diagnose.pins import parse_pins, safe_pins
    from samebits.diagnose.repro import deliver, parse_call
    from samebits.probe.settings import Settings

    if (save_repro is None) != (call is None) or (call and level != "ops"):
        raise SamebitsError(
            "--save-repro and --call go together, at the ops level: `samebits diff` prints them"
        )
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
    with tempfile.TemporaryDirectory(prefix="samebits-") as scratch:
        if save_repro and call:
            check_repro_folder(save_repro)
            settings = settings._replace(capture=parse_call(call, scratch))
        share = share_of(command, job)
        folder = make_trace_folder(output, force, share)
        status = pass_through(command, settings._replace(trace=folder, holds_all_tasks=not share))
        if save_repro:
            try:
                warn(f"saved {deliver(scratch, save_repro, _NO_SUCH_CALL)}")
            except SamebitsError as error:
                warn(f"warning: {error}")
    return end_as_it_did(status)
