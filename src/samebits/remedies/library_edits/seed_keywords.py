"""Passes a seed to a library's function, or to the call that makes its object."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from samebits.edits.change import Change, together
from samebits.edits.editing import argument, set_keywords
from samebits.edits.faults import Fault, Use
from samebits.edits.seeds.missing import accept_zero, deciding_seeds, give_default
from samebits.edits.seeds.new import Seed, seeds_for
from samebits.edits.syntax.program import Program, loops_around
from samebits.edits.syntax.source import function_of
from samebits.registry import FRAMEWORKS
from samebits.remedies.library_edits import sklearn_names
from samebits.remedies.library_edits.calls import (
    calls_behind,
    lacks,
    name_of,
    package_of,
    receiver_of,
)

KEYWORDS = "seed", "random_state", "rng"  # the likeliest first
GLOBAL = "the global generator of "  # and then the package, as a fault's source
_MOST_CALLS = 4  # beyond which one global seed is the better patch
_TRIED = 3  # seeds for one call, which leaves the search room for the cause's own changes


class Takers(NamedTuple):
    """The functions and classes, or else the methods, that take a seed under one keyword."""

    names: str  # a pattern
    keyword: str
    is_method: bool = False


_SCIPY = (
    "svds|eigsh?|Sobol|Halton|LatinHypercube|PoissonDisk|MultivariateNormalQMC|MultinomialQMC"
    "|differential_evolution|dual_annealing|basinhopping|bootstrap|permutation_test|kmeans2?"
    "|random_array"
)
TAKERS = {
    "sklearn": [Takers(f"{sklearn_names.DRAWING}|{sklearn_names.SELDOM}", "random_state")],
    "pandas": [Takers("sample", "random_state", is_method=True)],
    "datasets": [Takers("shuffle|train_test_split", "seed", is_method=True)],
    "networkx": [Takers(r"(?!draw|spectral_layout)[a-z]\w*", "seed")],
    "scipy": [
        Takers("rvs", "random_state", is_method=True),
        Takers("resample", "seed", is_method=True),
        Takers("random|rand", "random_state"),
        Takers(_SCIPY, "rng"),
        Takers(f"(?!eigs)(?:{_SCIPY})", "seed"),  # before SciPy 1.15
    ],
    "stable_baselines3": [Takers("A2C|DDPG|DQN|PPO|SAC|TD3", "seed")],
}


def known(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes for a library in `TAKERS`."""
    if _is_plain_global(fault) and len({use.place for use in fault.uses}) > 1:
        yield from _at_every_line(fault, program)
        return
    package = next(package for package in fault.clues.packages if package in TAKERS)
    own, calls = program.calls_at(fault.place), _calls_that_may_draw(fault, program)
    for row in TAKERS[package]:
        takers = [call for call in calls if _takes(call, row, package, program)]
        unseeded = [call for call in takers if lacks(call, *KEYWORDS)]
        groups = [[call for call in unseeded if call in own] or unseeded]
        if package == "sklearn":
            groups = sklearn_names.likeliest_first(unseeded)
        elif package == "networkx":  # most of whose functions take no seed
            entered = [call for call in groups[0] if f".{name_of(call)} " in f"{fault.clues.code} "]
            groups = [[call] for call in entered or groups[0]]
        for group in groups:
            yield from seeded(group, row.keyword, fault, program)
        if not unseeded:
            yield from arriving(takers, fault, program)


def guessed(fault: Fault, program: Program) -> Iterator[Change]:
    """Try the usual keywords on a library that has no row and seeds itself from the system."""
    source, package = fault.clues.source, "".join(fault.clues.packages[:1])
    if source.startswith(GLOBAL) or "secrets" in source or fault.clues.detail == "uuid":
        return
    if package in ("", "numpy", *FRAMEWORKS):  # their sources have editors of their own
        return
    calls = [call for call in calls_behind(fault, program) if package_of(call) == package][:1]
    calls += [
        call
        for call in program.calls_at(fault.place)
        if call not in calls and f"{name_of(call)} " in f"{fault.clues.code} "
    ][:1]
    for call in (call for call in calls if lacks(call, *KEYWORDS)):
        written = [keyword for keyword in KEYWORDS if argument(call, keyword)]
        for keyword in written or KEYWORDS:
            yield from islice(seeded([call], keyword, fault, program), 1)
    yield from arriving(calls, fault, program)


def seeded(
    calls: Sequence[ast.Call], keyword: str, fault: Fault, program: Program
) -> Iterator[Change]:
    """Yield changes that pass each of these calls a seed under a keyword."""
    choices = []
    for index, call in enumerate(calls):
        # With the seed of another call of the same function, it would pick the same rows.
        others = [c for c in program.calls if not lacks(c, *KEYWORDS)] + list(calls[:index])
        taken = sum(name_of(other) == name_of(call) for other in others)
        family = "numpy.Generator" if keyword == "rng" else f"{name_of(call)}'s"
        choices.append(seeds_at(call, fault, program, family, taken))
    for seeds in islice(zip(*choices, strict=False), _TRIED):
        yield together(
            set_keywords(call, **{keyword: _as_given(seed, call, fault, program)}) + seed.change
            for call, seed in zip(calls, seeds, strict=True)
        )


def seeds_at(
    node: ast.expr, fault: Fault, program: Program, family: str, taken: int = 0
) -> Iterator[Seed]:
    """Yield seeds for a node that need not be at the fault's line, past `taken` others."""
    uses = fault.uses
    if program.runs_once(node):
        is_handed_out = any(use.role != "main" for use in fault.uses_here)
        is_elsewhere = node not in program.expressions_at(fault.place)
        if is_handed_out and is_elsewhere and package_of(node) != "sklearn":
            return  # each worker would get a copy of one generator
        uses = tuple(Use(u.place, f"rank {u.rank}", "main", u.rank, 1, True) for u in uses)
    fault = fault._replace(uses=uses, number=fault.number + taken)
    for seed in seeds_for(node, fault, program, family):
        # One seed for the global generator is plainer than a new generator of seeds.
        if not (seed.change.splices and _is_plain_global(fault)):
            yield seed


def arriving(calls: Sequence[ast.Call], fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes for calls that are passed a seed variable, which must have been None."""
    seeds = [seed for call in calls for seed in deciding_seeds(call, program)]
    yield from accept_zero(seeds, program)
    yield from give_default(seeds, fault, program)


def _at_every_line(fault: Fault, program: Program) -> Iterator[Change]:
    """Seed each line that draws from a global generator, or leave them all to its one seed."""
    rows = [(row, p) for p in TAKERS for row in TAKERS[p] if row.keyword == "random_state"]
    found: list[ast.Call] = []
    for place in dict.fromkeys(use.place for use in fault.uses):
        calls = _calls_that_may_draw(fault._replace(place=place), program)
        takers = [c for c in calls if any(_takes(c, row, p, program) for row, p in rows)]
        unseeded = [call for call in takers if lacks(call, *KEYWORDS)]
        sure, possible = sklearn_names.likeliest_first(unseeded)
        if not possible:
            return
        found += [call for call in sure or possible if call not in found]
    if len(found) <= _MOST_CALLS:
        repeated = fault._replace(uses=tuple(use._replace(times=2) for use in fault.uses))
        yield from islice(seeded(found, "random_state", repeated, program), 1)


def _calls_that_may_draw(fault: Fault, program: Program) -> list[ast.Call]:
    """A function has drawn by the time it returns. Only an object can draw at a later line."""
    own = program.calls_at(fault.place)
    return [c for c in calls_behind(fault, program) if c in own or name_of(c)[:1].isupper()]


def _takes(call: ast.Call, row: Takers, package: str, program: Program) -> bool:
    if not re.fullmatch(row.names, name_of(call)):
        return False
    return bool(receiver_of(call, program)) if row.is_method else package_of(call) == package


def _as_given(seed: Seed, call: ast.Call, fault: Fault, program: Program) -> str:
    """With a number, an estimator or a splitter would draw the same at each of its uses."""
    if package_of(call) != "sklearn" or not name_of(call)[0].isupper():
        return seed.text
    users = (
        statement
        for place in {use.place for use in fault.uses}
        if call in calls_behind(fault._replace(place=place), program)
        for statement in program.statements_at(place)
    )
    is_reused = any(
        set(loops_around(user)) - set(loops_around(call))
        or (function_of(user) is not function_of(call) and not program.runs_once(user))
        for user in users
    )
    return sklearn_names.as_generator(seed.text) if is_reused else seed.text


def _is_plain_global(fault: Fault) -> bool:
    is_plain = all(use.role == "main" and use.is_on_main_thread for use in fault.uses)
    return is_plain and fault.clues.source.startswith(GLOBAL)
