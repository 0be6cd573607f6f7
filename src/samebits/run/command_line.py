"""A command that the user gave as one string."""

from __future__ import annotations

import re
import shlex
from itertools import takewhile

from samebits.errors import SamebitsError
from samebits.run.experiment import CommandLine
from samebits.run.launch import resolve
from samebits.run.launchers import refuse_other_machines

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_SINGLY_QUOTED, _DOUBLY_QUOTED = r"'[^']*'|\\.", r'"(?:[^"\\]|\\.)*"'


def parse(text: str) -> CommandLine:
    """Read a command as a shell would, and leave it to `sh` if it needs more than quotes.

    Raise SamebitsError if it cannot be run.
    """
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise SamebitsError(f"cannot read the command `{text}`: {str(error).lower()}") from error
    assignments = [word.partition("=") for word in takewhile(_ASSIGNMENT.match, words)]
    refuse_other_machines(words := words[len(assignments) :])
    if _needs_a_shell(text):
        return CommandLine(("sh", "-c", text))
    variables = tuple((name, value) for name, _, value in assignments)
    return CommandLine(tuple(resolve(words)), variables)


def _needs_a_shell(text: str) -> bool:
    quoted = re.findall(f"{_SINGLY_QUOTED}|({_DOUBLY_QUOTED})", text)
    bare = re.sub(f"{_SINGLY_QUOTED}|{_DOUBLY_QUOTED}", "", text)
    return bool(re.search(r"[|&;<>()$`*?~\n]", bare) or re.search(r"[$`]", "".join(quoted)))
