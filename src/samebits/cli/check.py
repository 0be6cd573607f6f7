"""`samebits check`."""

from __future__ import annotations

from typing import Any

import click

from samebits.cli import checking, output
from samebits.cli.config import Configured


@click.command(cls=Configured, context_settings=output.TAKES_A_COMMAND)
@checking.options
def check(
    json_file: str | None,
    html_file: str | None,
    save_repro: str | None,
    fail_on_hazards: bool,
    verbose: bool,
    **arguments: Any,
) -> int:
    """Run COMMAND several times; report the cause, the line and a fix.

    Exits 0 for identical, 1 for diverged, and 2 when it cannot tell.
    """
    from samebits.registry import can_be_patched
    from samebits.workflows.check import check_command

    request = checking.request_of(arguments, save_repro)
    kept: list[bool] = []
    with check_command(
        request,
        lambda found: kept.append(checking.remember(arguments, found)),
        checking.messages(verbose),
    ) as result:
        report = result.report
        if report.verdict == "diverged" and all(can_be_patched(f.cause) for f in report.findings):
            checking.name_fix(report, arguments, kept[-1])
        status = output.show_result(result, json_file, html_file)
    return checking.status_with_hazards(status, report, request) if fail_on_hazards else status
