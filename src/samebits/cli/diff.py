"""`samebits diff`."""

from __future__ import annotations

import click

from samebits.cli.output import json_option, show


@click.command()
@click.argument("trace_a")
@click.argument("trace_b")
@json_option
def diff(trace_a: str, trace_b: str, json_file: str | None) -> int:
    """Compare two traces that `samebits record` wrote."""
    from samebits.api.diff import diff as compare_traces

    return show(compare_traces(trace_a, trace_b), json_file)
