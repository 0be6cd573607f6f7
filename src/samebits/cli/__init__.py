"""The command line: the only place that turns errors into exit codes.

Commands import what they need when they run, so that `--help` answers at once.
"""

from __future__ import annotations

import signal
import sys
from contextlib import suppress
from typing import NoReturn

import click

from samebits import __version__
from samebits.cli.check import check
from samebits.cli.compare import compare
from samebits.cli.config import Configured, defaults
from samebits.cli.demo import demo
from samebits.cli.diff import diff
from samebits.cli.doctor import doctor
from samebits.cli.fix import fix
from samebits.cli.output import CANNOT_TELL, show, target_of, warn
from samebits.cli.record import record
from samebits.cli.run import run
from samebits.errors import SamebitsError, origin_of


@click.group(
    commands=[check, fix, compare, run, record, diff, demo, doctor],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="samebits")
def samebits() -> None:
    """Find why two runs of a deep-learning program differ, and fix it."""
    from samebits.workspace.recovery import recover

    recover(warn)


def main() -> NoReturn:
    """Run the command line, and exit with its code. No error leaves as a traceback."""
    for name in "SIGTERM", "SIGHUP":
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is not signal.SIG_IGN:
            signal.signal(getattr(signal, name), _interrupt_once)
    try:
        sys.exit(samebits.main(prog_name="samebits", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(CANNOT_TELL)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "samebits"
        reason = f"{error.format_message()} See `{command} --help`."
    except (click.Abort, KeyboardInterrupt):
        reason = "interrupted"
    except (SamebitsError, OSError) as error:
        reason = str(error)
    except Exception as error:
        reason = f"an error inside samebits, please report it: {origin_of(error)}"
    _give_up(reason)


def _interrupt_once(number: int, frame: object) -> NoReturn:
    # `timeout` sends its signal twice, and the second must not cut off the report.
    signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def _give_up(reason: str) -> NoReturn:
    from samebits.report.model import Report
    from samebits.workspace.reports import is_free, write

    # A report of an earlier run must not pass for this one's. Its file may itself be the trouble.
    name, *arguments = sys.argv[1:] or [""]
    command = samebits.commands.get(name, samebits)
    configured = {}
    with suppress(SamebitsError, OSError):
        configured = defaults()[1] if isinstance(command, Configured) else {}
    target = target_of("--html", command, arguments) or configured.get("html_file")
    if target and not target.startswith("-") and is_free(target):
        with suppress(Exception):
            from samebits.workflows.result import Result

            write(target, Result(Report(reason=reason)).page())
    target = target_of("--json", command, arguments) or configured.get("json_file")
    if target == "-" or (target and not target.startswith("-") and is_free(target)):
        with suppress(SamebitsError, OSError):
            sys.exit(show(Report(reason=reason), target, is_aside=command is fix))
    warn(f"error: {reason}")
    sys.exit(CANNOT_TELL)
