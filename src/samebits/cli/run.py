"""`samebits run`."""

from __future__ import annotations

import math
import os
import signal

import click

from samebits.cli.output import TAKES_A_COMMAND, command_argument, rehearse_option, warn

seed_option = click.option(
    "--seed", metavar="N", help="The seed behind everything that a pin seeds (0)."
)
invariant_option = click.option(
    "--batch-invariant", is_flag=True, help="Make a sample's result the same in every batch."
)
hardware_option = click.option(
    "--hardware-invariant", is_flag=True, help="Give the same bits on every processor."
)
tick_option = click.option(
    "--clock-tick",
    type=click.FloatRange(1e-9, 86400),
    callback=lambda context, option, value: _refuse_nan(value),
    metavar="S",
    help="Seconds that a pinned clock advances at each reading (0.01).",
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
@tick_option
@invariant_option
@hardware_option
@rehearse_option
@command_argument
def run(
    command: tuple[str, ...],
    seed: str | None,
    pin: tuple[str, ...],
    clock_tick: float | None,
    batch_invariant: bool,
    hardware_invariant: bool,
    rehearse_cuda: bool,
) -> int:
    """Run COMMAND with causes pinned; without --pin, all that are safe everywhere."""
    from samebits.arguments import check_seed
    from samebits.probe.settings import Modes, Settings
    from samebits.remedies.pins import DEFAULT_PINS, parse_pins
    from samebits.run import foreground
    from samebits.run.launch import resolve

    pins = parse_pins(pin) or DEFAULT_PINS
    modes = Modes(
        check_seed(seed or 0), pins, rehearse_cuda, batch_invariant, clock_tick, hardware_invariant
    )
    status, warnings = foreground.run(resolve(command), Settings(modes=modes))
    for warning in warnings:
        warn(f"warning: {warning}")
    return end_as_it_did(status)


def _refuse_nan(tick: float | None) -> float | None:
    if tick is not None and math.isnan(tick):
        raise click.BadParameter("it must be a number")
    return tick


def end_as_it_did(status: int) -> int:
    """Return the program's exit status, or die of the signal that it died of."""
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status
