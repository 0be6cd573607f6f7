"""Names the argument or the variable that the runs were not given alike."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from samebits.causes.environment.inside import CAUSE, Given
from samebits.causes.findings import Proof, Wording
from samebits.causes.interfaces import LastResort, Testable
from samebits.causes.suspects import Case, Suspect
from samebits.compare import Comparison
from samebits.probe.places import Unit
from samebits.remedies import Edit
from samebits.report.fields import Finding
from samebits.report.words import source_lines
from samebits.trace.events import Launched
from samebits.trace.reader import Trace
from samebits.trace.redaction import command_without_secrets

_UNTESTED = Proof(
    "likely", "nothing else explains the difference, and this could not be held still"
)
_LONGEST_SCRIPT = 20_000


class _Change(NamedTuple):
    given: Given
    script: str | None
    name: str  # as the script would know it
    summary: str
    can_be_held: bool = True


class Environment(Testable, LastResort):
    """Suspects each argument and variable that differs. To hold one is to repeat a value."""

    cause = CAUSE

    def __init__(self) -> None:
        self._changes: dict[str, _Change] = {}  # by source

    def sources(self, case: Case) -> set[str]:
        """Hold what differed in the plain runs."""
        if not case.steering.held:
            self._changes = {each.given.source: each for each in _changes_in(case.comparison)}
        return {source for source, change in self._changes.items() if change.can_be_held}

    def is_invasive(self, source: str) -> bool:
        """Leave them for last, since most name a folder or a port that is to be new."""
        return True

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        """List each at the line that names it, where the script has one."""
        return list(map(_suspect, self._changes.values()))

    def word(self, suspect: Suspect, case: Case) -> Wording:
        """Give both values. There is no pin, since the choice is the wrapper's."""
        edit = Edit("give it the same value in every run, in the script that starts this one")
        return Wording(self._changes[suspect.unit.source].summary, [edit])

    def last_resort(self, case: Case) -> Finding | None:
        """Report a change that was not held while the difference stayed."""
        held = {hold.source for hold in case.steering.held}
        changes = [change for source, change in self._changes.items() if source not in held]
        if not changes or case.difference.kind == "kernel":
            return None
        finding = self.findings([_suspect(changes[0])], case, _UNTESTED)[0]
        return replace(finding, summary="; ".join(change.summary for change in changes[:3]))


def _changes_in(comparison: Comparison) -> Iterator[_Change]:
    a, b = (
        {p.start.name: start for p in trace.processes if (start := p.last(Launched))}
        for trace in (comparison.a, comparison.b)
    )
    for process in (name for name in a if name in b and a[name].script == b[name].script):
        yield from _of_arguments(process, a[process], b[process])
        ours, theirs = a[process].variables, b[process].variables
        for name in ours | theirs:
            if ours.get(name) != theirs.get(name):
                words = (
                    f"{name}={side[name]}" if name in side else "none" for side in (ours, theirs)
                )
                summary = "the runs were given different variables: {} and {}".format(
                    *command_without_secrets(list(words))
                )
                given = Given(process, name, ours.get(name, ""))
                yield _Change(given, a[process].script, name, summary, name in ours)


def _of_arguments(process: str, a: Launched, b: Launched) -> Iterator[_Change]:
    ours, theirs = (command_without_secrets(side.arguments) for side in (a, b))
    summary = "the runs were given different arguments: `{}` and `{}`"
    if len(ours) != len(theirs):
        both = (" ".join(words[1:]) for words in (ours, theirs))
        yield _Change(Given(process, 0, ""), a.script, "argv", summary.format(*both), False)
        return
    for n in range(1, len(ours)):
        if a.arguments[n] != b.arguments[n]:
            start = n - (n > 1 and ours[n - 1].startswith("-") and "=" not in ours[n - 1] + ours[n])
            both = (" ".join(words[start : n + 1]) for words in (ours, theirs))
            name = ours[start].partition("=")[0] if start < n or "=" in ours[n] else "argv"
            yield _Change(Given(process, n, a.arguments[n]), a.script, name, summary.format(*both))


def _suspect(change: _Change) -> Suspect:
    lines = source_lines(change.script, 1, _LONGEST_SCRIPT)
    names = [change.name, *["argv"] * isinstance(change.given.name, int)]
    line = next((n for name in names for n, text in lines.items() if name in text), None)
    return Suspect(Unit(CAUSE, change.given.source, change.script if line else None, line))


EXPLAINER = Environment
