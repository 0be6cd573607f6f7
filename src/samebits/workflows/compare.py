"""A comparison of two variants, each a command or a stored trace."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from samebits.diagnose.journal import Journal, Messages
from samebits.diagnose.sides import Options, Side, Sides
from samebits.diagnose.variants import plan_comparison
from samebits.errors import SamebitsError
from samebits.run.command import Program
from samebits.run.command_line import parse
from samebits.run.experiment import CommandLine, Runner
from samebits.trace.reader import Trace
from samebits.workflows.check import follow, with_protection
from samebits.workflows.result import Result


def side_of(text: str) -> Side:
    """Open a trace's folder, or read a command. Raise SamebitsError if it is neither."""
    if os.path.isdir(text):
        return Trace(Path(text))
    try:
        return parse(text)
    except SamebitsError as error:
        is_one_word = len(text.split()) == 1
        raise SamebitsError(f"there is no trace {text}; " * is_one_word + str(error)) from error


def compare(
    a: Side, b: Side, options: Options, seconds: float | None, messages: Messages
) -> AbstractContextManager[Result]:
    """Compare two sides, with the user's files protected. The traces last until the block ends."""

    def work(runner: Runner, journal: Journal) -> Result:
        answer = follow(plan_comparison(Sides(a, b, options, journal)), runner)
        return Result(answer.report, answer.comparison, journal.entries, sizes=answer.sizes)

    commands = [side for side in (a, b) if isinstance(side, CommandLine)]
    if not commands:
        return nullcontext(work(None, Journal()))  # type: ignore[arg-type]  # nothing is run
    return with_protection(Program(list(commands[0].words), seconds=seconds), messages, work)
