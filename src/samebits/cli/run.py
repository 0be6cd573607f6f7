"""`samebits run`."""

from __future__ import annotations

import os
import signal
from typing import TYPE_CHECKING

import click

from samebits.cli.output import TAKES_A_COMMAND, command_argument, rehearse_option, warn

if TYPE_CHECKING:
    from samebits.probe.settings import Settings

seed_option = click.option(
    "--seed", metavar="N", help="The seed behind everything that a pin seeds (0)."
)
invariant_option = click.option(
    "--batch-invariant", is_flag=True, help="Make a sample's result the same in every batch."
)
pin_option = click.option(
    "--pin",
    multiple=True,
    metavar="PIN,...",
    help="A cause to pin, as in hash-order or clock@train.py:26.",
)


@click.command(context_settings=TAKES_A_COMMAND)
@seed_option
@pin_option
@invariant_option
@rehearse_option
@command_argument
def run(
    command: tuple[str, ...],
    seed: str | None,
    pin: tuple[str, ...],
    batch_invariant: bool,
    rehearse_cuda: bool,
) -> int:
    """Run COMMAND with causes pinned; without --pin, all that are safe everywhere."""
    from samebits.arguments import check_seed
    from samebits.diagnose.pins import parse_pins, safe_pins
    from samebits.probe.settings import Settings

    pins = parse_pins(pin) or safe_pins()
    status = pass_through(
        command,
        Settings(
            seed=check_seed(seed or 0),
            pins=pins,
            rehearses=rehearse_cuda,
            is_batch_invariant=batch_invariant,
        ),
    )
    return end_as_it_did(status)


def pass_through(command: tuple[str, ...], settings: Settings) -> int:
    from samebits.diagnose import foreground
    from samebits.diagnose.launch import resolve

    status, warnings = foreground.run(resolve(command), settings)
    for warning in warnings:
        warn(f"warning: {warning}")
    return status


def end_as_it_did(status: int) -> int:
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status
