"""Tells whether a new seed gives a stream that the program already has."""

from __future__ import annotations

import ast
from collections.abc import Collection

from samebits.edits.change import Change, together
from samebits.edits.editing import mark_as_seed
from samebits.edits.seeding import GENERATORS, seed_of, seedings_of
from samebits.edits.syntax.names import qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import enclosing, source_of, span
from samebits.trace.events import Seeded

GLOBAL = "global "  # begins the stream of a global generator's seeds, before its package
_OWN = "own "


def with_own_seeds_marked(change: Change, program: Program) -> Change:
    """Add marks by which a run also records the seeds that a change leaves as they are."""
    seeds = [
        (seed, GENERATORS[name])
        for call in program.calls
        if (name := qualified(call)) in GENERATORS and (seed := seed_of(call))
    ]
    seeds += [(each.seed, GLOBAL + p) for each in seedings_of(program) for p in each.packages]
    return change + together(
        mark_as_seed(seed, _OWN + stream)
        for seed, stream in seeds
        if not isinstance(seed, ast.Starred) and not _touches(change, seed)
    )


def is_repeated(seeds: Collection[Seeded]) -> bool:
    """Tell whether a new seed came twice in a run. The program may repeat its own."""
    new = [seed for seed in seeds if not seed.stream.startswith(_OWN)]
    return len(set(new)) < len(new)


def is_taken(seeds: Collection[Seeded]) -> bool:
    """Tell whether a new seed is one that the program gave to another generator of its family."""
    seen = set(seeds)
    return any(
        Seeded(_OWN + other, digest) in seen for stream, digest in seen for other in _rivals(stream)
    )


def _rivals(stream: str) -> list[str]:
    """A global generator may get the seed that the program gives it later: it is the same one."""
    if stream.startswith(GLOBAL):
        return [stream.removeprefix(GLOBAL)]
    return [stream, GLOBAL + stream]


def _touches(change: Change, seed: ast.expr) -> bool:
    path, (start, end) = source_of(seed).path, span(enclosing(seed, ast.Call) or seed)
    return any(e.path == path and e.start < end and start < e.end for e in change.splices)
