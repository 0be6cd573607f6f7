"""Results go to stdout, and everything else to stderr."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from samebits.errors import SamebitsError
from samebits.workspace import reports

if TYPE_CHECKING:
    from rich.text import Text

    from samebits.report.model import Report
    from samebits.workflows.result import Result

CANNOT_TELL = 2
_EXIT_CODES = {"identical": 0, "diverged": 1, "inconclusive": CANNOT_TELL}

TAKES_A_COMMAND = {"allow_interspersed_args": False}
command_argument = click.argument("command", nargs=-1, type=click.UNPROCESSED)
rehearse_option = click.option(
    "--rehearse-cuda", is_flag=True, help="Make the CPU vary and refuse as CUDA would."
)
ignore_output_option = click.option(
    "--ignore-output",
    multiple=True,
    metavar="GLOB",
    help="Do not compare these files; with -, the printed text.",
)


def _check_target(
    context: click.Context, parameter: click.Parameter, target: str | None
) -> str | None:
    """Refuse now rather than after the runs."""
    if target == "-" and parameter.name == "html_file":
        raise SamebitsError("--html needs the name of a file")
    if target and target != "-":
        reports.check_target(target)
    return target


json_option = click.option(
    "--json",
    "json_file",
    metavar="FILE",
    callback=_check_target,
    help="Also write the report as JSON; with -, print only that.",
)


html_option = click.option(
    "--html",
    "html_file",
    metavar="FILE",
    callback=_check_target,
    help="Also write the report as one HTML file that works offline.",
)


def target_of(option: str, command: click.Command, arguments: Sequence[str]) -> str | None:
    """Find where `--json` or `--html` points, for a failure before or during parsing."""
    options = [p for p in command.params if isinstance(p, click.Option) and not p.is_flag]
    with_values = {name for known in options for name in known.opts}
    runs_a_program = command.context_settings == TAKES_A_COMMAND
    words = iter(arguments if option in with_values else ())
    for word in words:
        if word == "--" or (runs_a_program and not word.startswith("-")):
            break  # the rest is the program's, and so are the files that it names
        name, equals, attached = word.partition("=")
        value = attached if equals or name not in with_values else next(words, None)
        if name == option:
            return value
    return None


def show(report: Report, json_file: str | None, is_aside: bool = False) -> int:
    """Print the report, on stderr if it `is_aside`, write any JSON, and return its exit code."""
    from samebits.report.terminal import render

    if json_file != "-" or report.reason:
        _print(render(report), is_result=json_file != "-" and not is_aside)
    _write_json(report, json_file)
    return _EXIT_CODES[report.verdict]


def show_result(result: Result, json_file: str | None, html_file: str | None) -> int:
    """Write the page if it is wanted, and then show the report."""
    if html_file:
        reports.write(html_file, result.page())
    return show(result.report, json_file)


def show_fix(result: Result, json_file: str | None, html_file: str | None) -> int:
    """Print the patch as the result, and the report beside it. Return the exit code of `fix`."""
    from samebits.report import terminal

    report = result.report
    if html_file:
        reports.write(html_file, result.page())
    _print(terminal.render(report), is_result=False)
    _write_json(report, json_file)
    if not (report.fix and report.fix.patch):
        return _EXIT_CODES[report.verdict]
    if json_file != "-" and not sys.stdout.isatty():
        sys.stdout.buffer.write(report.fix.patch.encode(errors="surrogateescape"))
        sys.stdout.flush()
    elif json_file != "-" and not report._display.cell_diffs:
        _print(terminal.diff(report.fix.patch), is_result=True)
    _print(terminal.next_step(report), is_result=False)
    return 0


def _print(text: Text, is_result: bool) -> None:
    from rich.console import Console

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    colours: Any = None if os.environ.get("NO_COLOR") else "auto"
    Console(color_system=colours, stderr=not is_result).print(text, soft_wrap=True)


def _write_json(report: Report, json_file: str | None) -> None:
    text = json.dumps(report.to_dict(), indent=2) + "\n"
    if json_file == "-":
        sys.stdout.write(text)
    elif json_file:
        reports.write(json_file, text)


def log(line: str) -> None:
    """Print a line of `-v`. Parts of it are the program's text."""
    from samebits.report.words import printable

    progress("")
    click.echo(printable(line), err=True)


def warn(message: str) -> None:
    """Print a message that is no part of the result."""
    progress("")
    click.echo(f"samebits: {message}", err=True)


def instead_of_progress(message: str) -> None:
    """Print a message where there is no terminal to show the progress."""
    if not sys.stderr.isatty():
        warn(message)


def progress(message: str) -> None:
    """Show one line that rewrites itself, on a terminal only. An empty message clears it."""
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns - 1
        sys.stderr.write(f"\r{message[:width]:{width}}" + ("" if message else "\r"))
        sys.stderr.flush()
