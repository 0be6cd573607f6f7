"""`samebits compare`."""

from __future__ import annotations

import click

from samebits.cli import checking, output
from samebits.cli.config import Configured


@click.command(cls=Configured)
@click.argument("a")
@click.argument("b")
@click.option("--allow-rounding", is_flag=True, help="Exit 0 if the difference is only rounding.")
@checking.seconds_option
@checking.steps_option
@checking.full_option
@output.ignore_output_option
@checking.verbose_option
@output.json_option
@output.html_option
def compare(
    a: str,
    b: str,
    allow_rounding: bool,
    seconds: float | None,
    steps: int | None,
    full: bool,
    ignore_output: tuple[str, ...],
    verbose: bool,
    json_file: str | None,
    html_file: str | None,
) -> int:
    """Tell whether two variants differ by rounding or for real, and where.

    A and B are each a command in quotes, or a folder that `samebits record` wrote.

    Exits 0 for identical, 1 for diverged, and 2 when it cannot tell.
    """
    from samebits.diagnose.sides import Options
    from samebits.workflows.compare import compare, side_of

    seconds = checking.seconds_allowed(seconds, steps, full)
    options, messages = Options(steps, ignore_output), checking.messages(verbose)
    with compare(side_of(a), side_of(b), options, seconds, messages) as result:
        status = output.show_result(result, json_file, html_file)
    magnitude = result.report.magnitude
    return 0 if allow_rounding and magnitude and magnitude.kind == "rounding" else status
