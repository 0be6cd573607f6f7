"""The search for a patch: try each fault's candidates, meet the faults behind, and trim."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from samebits.causes.editors import changes_for
from samebits.diagnose.evidence import Evidence, evidence_of, number_after
from samebits.diagnose.journal import Journal
from samebits.diagnose.plan import plan_check
from samebits.diagnose.planner import Options, Plan
from samebits.diagnose.proof import SEED_IS_TAKEN, Flaw, PatchRuns, planner_for
from samebits.edits.change import Change, together
from samebits.edits.faults import Fault
from samebits.edits.patch.applying import BadChangeError, Patch
from samebits.edits.syntax.program import Program
from samebits.errors import origin_of
from samebits.report.fields import UNKNOWN, Finding
from samebits.report.words import count, short_path
from samebits.trace import sources

_MOST_CANDIDATES = 8  # for one fault
_MOST_CHECKS = 6  # of patched programs, each of which takes as many runs as the first check
_FAR = 1_000_000  # from any seed that a program gets by counting
_WHY_FAR = "a new seed is far from the program's own, since it uses the nearer one as well"


class Proved(NamedTuple):
    """A patch that has been proved, as the files' bytes before and after it."""

    old: dict[str, bytes]
    new: dict[str, bytes]
    notes: tuple[str, ...]
    runs: int  # that agreed
    uncovered: tuple[Finding, ...]  # behind the check's own findings


class NoPatchError(Exception):
    """Says why no patch could be proved."""


def plan_patch(
    evidence: Evidence, program: Program, options: Options, journal: Journal
) -> Plan[Proved]:
    """Ask for the runs that prove a patch for all of a check's faults, or raise NoPatchError."""
    return _Search(evidence, program, options, journal).prove()


def candidates_for(fault: Fault, program: Program) -> list[Change]:
    """List the changes to try for a fault: those that give Python, and each result once."""
    found: dict[object, Change] = {}
    for change in islice(changes_for(fault, program), 10 * _MOST_CANDIDATES):
        try:
            patch = Patch(change, program.sources)
        except BadChangeError:
            continue
        if patch.new != patch.old:
            found.setdefault(tuple(patch.new.items()), change)
    return list(found.values())[:_MOST_CANDIDATES]


class _Search:
    def __init__(
        self, evidence: Evidence, program: Program, options: Options, journal: Journal
    ) -> None:
        self._conditions, self._program = evidence.conditions, program
        self._options, self._journal = options, journal
        self._faults = evidence.faults
        self._left: dict[Fault, list[Change]] = {}  # the first is the one that is being tried
        self._uncovered: dict[Fault, Finding] = {}
        self._flaws: dict[Change, Flaw | None] = {}
        self._runs: dict[Change, int] = {}  # that had to agree
        self._moved_far: set[Fault] = set()
        self._checks = 0

    def prove(self) -> Plan[Proved]:
        if not self._faults:
            raise NoPatchError("the check found no cause to mend")
        for fault in self._faults:
            self._add(fault)
        if len(self._faults) == 1:
            yield from self._try_each(self._faults[0])
        while flaw := (yield from self._flaw_of(self._chosen())):
            blamed = yield from (self._unmended(flaw) if flaw.is_difference else self._harmful())
            for fault in blamed:
                self._drop_candidate(fault, flaw)
        needed = self._chosen()
        for change in list(needed):
            rest = [other for other in needed if other != change]
            if rest and not (yield from self._is_needed(change, rest)):
                needed = rest
        patch = self._patch(needed)
        uncovered = tuple(
            f for fault, f in self._uncovered.items() if self._left[fault][0] in needed
        )
        return Proved(patch.old, patch.new, patch.notes, self._runs[together(needed)], uncovered)

    def _add(self, fault: Fault) -> None:
        try:
            self._left[fault] = candidates_for(fault, self._program)
        except Exception as error:  # the diagnosis and the pin are still worth having
            raise NoPatchError(
                f"an error inside samebits, please report it: {origin_of(error)}"
            ) from error
        if not self._left[fault]:
            raise NoPatchError(self._why_no_edit(fault))

    def _try_each(self, fault: Fault) -> Plan[None]:
        """Two runs for each candidate cost less than a check that asks why the first one failed."""
        for change in self._left[fault]:
            if (flaw := (yield from self._flaw_of([change]))) is None:
                self._left[fault] = [change]
                return
            if self._moves_far(fault, flaw):
                return (yield from self._try_each(fault))
            if flaw.behind and _key(fault) not in self._keys_behind(flaw, change):
                del self._left[fault][
                    : self._left[fault].index(change)
                ]  # this one has done its part
                return

    def _moves_far(self, fault: Fault, flaw: Flaw) -> bool:
        """If a seed was taken, begin the fault's candidates again with distant seeds, once."""
        if flaw != SEED_IS_TAKEN or fault in self._moved_far:
            return False
        self._moved_far.add(fault)
        near = candidates_for(fault, self._program)
        far = candidates_for(fault._replace(seed_offset=_FAR), self._program)
        self._left[fault] = [each if each in near else each.noting(_WHY_FAR) for each in far]
        return True

    def _keys_behind(self, flaw: Flaw, change: Change) -> set[object]:
        return {_key(_in_original(fault, self._patch([change]))) for fault, _ in flaw.behind}

    def _is_needed(self, change: Change, rest: list[Change]) -> Plan[bool]:
        faults = [fault for fault, changes in self._left.items() if changes[0] == change]
        proof = self._proof(rest)
        if (seen := proof.unforced(faults)) and (yield from proof.still_has(seen)):
            return True
        return (yield from self._flaw_of(rest)) is not None

    def _chosen(self) -> list[Change]:
        return list(dict.fromkeys(changes[0] for changes in self._left.values()))

    def _patch(self, changes: Iterable[Change]) -> Patch:
        return Patch(together(changes), self._program.sources)

    def _proof(self, changes: Iterable[Change]) -> PatchRuns:
        return PatchRuns(
            together(changes), self._program, self._conditions, self._options, self._journal
        )

    def _flaw_of(self, changes: list[Change]) -> Plan[Flaw | None]:
        if (whole := together(changes)) not in self._flaws:
            try:
                patch = self._patch(changes)
            except BadChangeError as error:
                return Flaw(str(error))
            self._journal.announce("trying", patch.new_lines())
            proof = self._proof(changes)
            self._flaws[whole] = yield from proof.find_flaw(self._left)
            self._runs[whole] = proof.runs
        return self._flaws[whole]

    def _harmful(self) -> Plan[list[Fault]]:
        """Find whose change breaks the program. If none does alone, blame the last."""
        *others, last = self._left
        for fault in others:
            if (yield from self._proof(self._left[fault][:1]).find_harm([])):
                return [fault]
        return [last]

    def _unmended(self, flaw: Flaw) -> Plan[list[Fault]]:
        """Return the faults that the patched program still has, and add any new ones."""
        patch = self._patch(self._chosen())
        known, remaining = {_key(fault): fault for fault in self._left}, []
        for found, finding in flaw.behind or (yield from self._check(patch)):
            fault = _in_original(found, patch)
            if _key(fault) in known:
                remaining.append(known[_key(fault)])
            elif fault.cause != UNKNOWN:
                fault = fault._replace(number=number_after(self._left, fault.cause))
                file, line = fault.place or (None, None)
                self._uncovered[fault] = replace(finding, file=short_path(file), line=line)
                self._add(fault)
        is_stuck = not remaining and together(self._chosen()) in self._flaws
        return list(self._left)[-1:] if is_stuck else list(dict.fromkeys(remaining))

    def _check(self, patch: Patch) -> Plan[list[tuple[Fault, Finding]]]:
        """Check the patched program, and ask for as many runs as its new faults need."""
        self._checks += 1
        if self._checks > _MOST_CHECKS:
            raise NoPatchError(
                f"the runs still differed after {count(len(self._flaws), 'attempt')}"
            )
        planner = planner_for(patch, self._options, self._journal)
        with sources.substituted(patch.new):
            report = yield from plan_check(planner)
        evidence = evidence_of(planner, report)
        found = {_key(_in_original(f, patch)) for f in evidence.faults if f.cause != UNKNOWN}
        if found - set(map(_key, self._left)):
            runs = max(self._conditions.runs, evidence.conditions.runs)
            self._conditions = self._conditions._replace(runs=runs)
        return list(zip(evidence.faults, report.findings, strict=True))

    def _drop_candidate(self, fault: Fault, flaw: Flaw) -> None:
        if not self._moves_far(fault, flaw):
            del self._left[fault][0]
        if not self._left[fault]:
            raise NoPatchError(
                f"with the last edit that was tried for {self._name(fault)}, {flaw.words}"
            )

    def _why_no_edit(self, fault: Fault) -> str:
        path = sources.file_of(fault.place.file) if fault.place else None
        if path in self._program.unreadable:
            return f"{short_path(path)} could not be parsed: {self._program.unreadable[path]}"
        if path and path not in self._program.sources:
            return f"{short_path(path)} is not a file of yours that can be edited"
        return f"samebits knows no edit for {self._name(fault)}"

    def _name(self, fault: Fault) -> str:
        behind = ", which showed once the rest was mended" * (fault in self._uncovered)
        return f"{fault.cause} at {fault.where}{behind}"


def _key(fault: Fault) -> object:
    return fault.cause, fault.place


def _in_original(fault: Fault, patch: Patch) -> Fault:
    return fault._replace(
        place=fault.place and patch.original(fault.place),
        clues=fault.clues._replace(also=tuple(map(patch.original, fault.clues.also))),
        uses=tuple(use._replace(place=patch.original(use.place)) for use in fault.uses),
    )
