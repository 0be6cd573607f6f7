"""`samebits diff`."""

from __future__ import annotations

import click

from samebits.cli.config import Configured
from samebits.cli.output import html_option, ignore_output_option, json_option, show_result


@click.command(cls=Configured)
@click.argument("trace_a")
@click.argument("trace_b")
@ignore_output_option
@json_option
@html_option
def diff(
    trace_a: str,
    trace_b: str,
    ignore_output: tuple[str, ...],
    json_file: str | None,
    html_file: str | None,
) -> int:
    """Compare two traces that `samebits record` wrote.

    Exits 0 for identical, 1 for diverged, and 2 when it cannot tell.
    """
    from samebits.workflows.diff import diff

    return show_result(diff(trace_a, trace_b, ignore_output), json_file, html_file)
