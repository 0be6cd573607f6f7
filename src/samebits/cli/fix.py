"""`samebits fix`."""

from __future__ import annotations

import json
import shlex
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from samebits.cli import checking, output
from samebits.cli.config import LIMITS, Configured
from samebits.errors import SamebitsError

if TYPE_CHECKING:
    from samebits.workflows.last_check import KeptCheck


@click.command(cls=Configured, context_settings=output.TAKES_A_COMMAND)
@click.option("--write", is_flag=True, help="Apply the patch, and keep a copy of each file.")
@checking.options
def fix(
    write: bool,
    json_file: str | None,
    html_file: str | None,
    save_repro: str | None,
    fail_on_hazards: bool,
    verbose: bool,
    **arguments: Any,
) -> int:
    """Print a patch with which COMMAND was seen to repeat.

    Without COMMAND, go on from this folder's last check. Exits 0 with a patch or nothing to fix,
    1 when a difference remains, and 2 when it cannot tell.
    """
    from samebits.workflows.fix import fix_command

    earlier = None
    if not arguments["command"]:
        arguments, earlier = _from_last_check(arguments)
    request = checking.request_of(arguments, save_repro)
    kept = [earlier is not None]
    with fix_command(
        request,
        None if save_repro else earlier,
        write,
        lambda found: kept.append(checking.remember(arguments, found)),
        checking.messages(verbose),
    ) as result:
        report = result.report
        if report.fix and report.fix.patch:
            checking.name_fix(report, arguments, kept[-1])
        status = output.show_fix(result, json_file, html_file)
    return checking.status_with_hazards(status, report, request) if fail_on_hazards else status


def _from_last_check(given: checking.Arguments) -> tuple[checking.Arguments, KeptCheck | None]:
    """Return its arguments with those given now on top, and its findings if that changes none."""
    from samebits.report.words import printable
    from samebits.workflows import last_check

    if (last := last_check.load()) is None:
        raise SamebitsError(
            "no command was given, and no check is known in this folder; for example: "
            "samebits fix -- python train.py"
        )
    if (before := last.arguments.get("before")) and not given["before"]:
        raise SamebitsError(  # what it changes is not undone, so it never runs unasked
            f"the last check here had --before {printable(shlex.quote(before))}: give that again"
        )
    source_of = click.get_current_context().get_parameter_source
    chosen = {k: v for k, v in given.items() if v and source_of(k) is ParameterSource.COMMANDLINE}
    replaced = {"quick", "before", *(LIMITS if LIMITS & chosen.keys() else ())}
    kept = {key: value for key, value in last.arguments.items() if key in given.keys() - replaced}
    arguments = json.loads(json.dumps(given | kept | chosen))
    output.warn(
        f"going on from the last check here, of {printable(shlex.join(arguments['command']))}"
    )
    return arguments, last.findings if arguments == last.arguments else None
