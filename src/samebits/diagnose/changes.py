"""Which changes in the environment can account for a difference."""

from __future__ import annotations

import os
from math import isclose

from samebits.causes.environment.inside import CAUSE
from samebits.causes.findings import finding_at
from samebits.compare import Comparison
from samebits.compare.alignment import site_key
from samebits.compare.environment import ARGUMENTS, Change
from samebits.compare.losses import differing_losses
from samebits.compare.states import States
from samebits.registry import is_compiled
from samebits.remedies import ANY_HARDWARE, Edit
from samebits.report.fields import Finding
from samebits.report.words import some
from samebits.trace.events import GENERATOR, Fact, Hazard, Scope

_ROUNDING = 1e-3
_UNTESTED = "diff runs no experiment"
_SETS = {
    "OMP_NUM_THREADS": "threads",
    "MKL_NUM_THREADS": "threads",
    "ATEN_CPU_CAPABILITY": "instruction set",
}
_OF_PROCESSOR = "processor", "platform", "instruction set", "MKL_CBWR", "ONEDNN_MAX_CPU_ISA"
_TRY_THE_MODE = (
    "these runs had different processors or instruction sets. PyTorch gives the same bits on all "
    f"of them under `--hardware-invariant`, or after `{ANY_HARDWARE}`"
)
_ORDER: tuple[Scope, ...] = "framework", "setting", "cpu", "gpu", "program", "library", "background"


def ranked(changes: list[Change], comparison: Comparison) -> list[Change]:
    """Sort the changes so that those which can account for the difference come first."""
    likely = _likely(changes, comparison)
    rest = sorted((c for c in changes if c not in likely), key=lambda c: _ORDER.index(c.scope))
    return likely + rest


def finding(changes: list[Change], comparison: Comparison, states: States) -> Finding | None:
    """Blame the likeliest change, unless chance explains the difference as well."""
    difference, likely = comparison.difference, _likely(changes, comparison)
    assert difference is not None
    if not likely or (difference.kind != "kernel" and _may_be_chance(comparison, states)):
        return None
    top = likely[0]
    if difference.kind == "outcome" and (top.name == ARGUMENTS or _is_beyond(top, comparison)):
        return None
    is_edit = top.scope == "program" and top.name.endswith(".py")
    summary = (
        f"{top.name} was edited between the runs"
        if is_edit
        else f"the runs differ in {top.name}: {top.a or 'none'} and {top.b or 'none'}"
    )
    evidence = {
        "kernel": "this can change what an operation makes of equal inputs",
        "outcome": "this can change results, and the traces hold no operations to tell more",
    }.get(difference.kind, "this can change what the program does here")
    if is_edit and (lines := _edited_lines(top.name, comparison)):
        summary += f", at {lines}"
    if setters := [change.name for change in likely if _SETS.get(change.name) == top.name]:
        summary += f", as set by {' and '.join(setters)}"
    if others := [change.name for change in likely[1:] if change.name not in setters]:
        evidence += f"; so can {some(others)}"
    advice = (
        "record both runs with one change at a time, to see which is needed"
        if others
        else "make this the same in both runs, and record them again"
    )
    if difference.kind == "kernel" and _may_race(comparison):
        advice += ". This operation can also race, which `samebits check` would show"
    return finding_at(comparison, CAUSE, summary, f"{evidence}; {_UNTESTED}", Edit(advice))


def notes_on(changes: list[Change], comparison: Comparison) -> list[str]:
    """Recommend hardware invariance if PyTorch ran without it on two kinds of processor."""
    facts = {
        (fact.name, fact.value)
        for process in comparison.a.processes + comparison.b.processes
        for fact in process.all(Fact)
    }
    is_native = ("arithmetic", "native") in facts and ("GPU", "none in use") in facts
    is_moved = any(change.name in _OF_PROCESSOR for change in changes)
    return [_TRY_THE_MODE] if comparison.difference and is_native and is_moved else []


def _edited_lines(name: str, comparison: Comparison) -> str:
    """As the file on this disk has them."""
    path = os.path.realpath(name)
    lines = sorted(line or 0 for file, line in comparison.alignment.edited if file == path)
    return some([f"line {line}" for line in lines])


def _likely(changes: list[Change], comparison: Comparison) -> list[Change]:
    difference, alignment = comparison.difference, comparison.alignment
    if difference is None:
        return []
    spots = [spot for spot in (difference.a, difference.b) if spot]
    if difference.kind == "kernel":
        devices = {spot.form.device for spot in spots}
    else:
        devices = {form.device for spot in spots for form in spot.process.forms} - {""}
    numerical: list[Scope] = ["framework", "setting"]
    numerical = ["gpu", *numerical] if len(devices) > 1 else numerical
    if "cpu" in devices:
        numerical.append("cpu")
    if devices - {"cpu"}:
        numerical.append("gpu")
    is_edited = any(site_key(spot.site)[1:] in alignment.edited for spot in spots)
    by_kind: dict[str, list[Scope]] = {
        "kernel": ["program", *numerical] if is_compiled(spots[0].site.op) else numerical,
        "outcome": ["program", *numerical],
        "paths": ["program"] if is_edited else ["framework", "setting", "program"],
        "arguments": ["program"],
        "choice": ["program"],
        "output": ["program"] * bool(alignment.edited),  # other arguments often only name a run
    }
    scopes = by_kind.get(difference.kind, ["program"] * is_edited)
    # A resumed run always has other arguments.
    candidates = [c for c in changes if not (c.name == ARGUMENTS and alignment.origins)]
    libraries = [spot.site.library or "" for spot in spots if difference.kind != "kernel"]
    inside = [c for c in candidates if any(f"{os.sep}{c.name}{os.sep}" in p for p in libraries)]
    likely = sorted(
        (c for c in candidates if c.scope in scopes), key=lambda c: scopes.index(c.scope)
    )
    if difference.kind in ("outcome", "kernel"):  # arguments often differ only in where to write
        likely.sort(key=lambda change: change.name == ARGUMENTS)
    return list(dict.fromkeys(likely + inside if is_edited else inside + likely))


def _may_be_chance(comparison: Comparison, states: States) -> bool:
    """Whether the runs may just as well differ for lack of a seed."""
    difference = comparison.difference
    assert difference is not None
    if any(
        site_key(s.site)[1:] in comparison.alignment.edited
        for s in (difference.a, difference.b)
        if s
    ):
        return difference.kind in ("draw", "outcome") and bool(states.stray_generators())
    # Without operations, initial weights may have come from a generator that is idle since.
    is_unseeded = difference.kind == "outcome" and states.differs(f"{GENERATOR}:torch")
    return is_unseeded or difference.kind == "draw" or bool(states.stray_generators())


def _is_beyond(change: Change, comparison: Comparison) -> bool:
    """Whether the losses part by more than another order of rounding would make them."""
    first = differing_losses(comparison)[:1]
    return change.scope == "cpu" and any(not isclose(x.a, x.b, rel_tol=_ROUNDING) for x in first)


def _may_race(comparison: Comparison) -> bool:
    assert comparison.difference is not None
    process, _, site = comparison.difference.spot
    return any(h.varies == "yes" and process.sites[h.site] == site for h in process.all(Hazard))
