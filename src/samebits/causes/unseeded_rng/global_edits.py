"""Changes that seed a global generator before its first draw."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice, product

from samebits.causes.unseeded_rng import GLOBAL
from samebits.edits.change import Change, as_seed, imported
from samebits.edits.editing import argument, insert_after, insert_before, move_before, operand
from samebits.edits.faults import Fault
from samebits.edits.seeding import SEEDERS, Seeding, seed_variables, seedings_of
from samebits.edits.seeds.entropy import seed_in_place_of
from samebits.edits.seeds.missing import accept_zero, deciding_seeds, give_default
from samebits.edits.seeds.new import rank_terms, seeds_for
from samebits.edits.start import Block, entry_blocks, first_work_in, put_first, seeds_around
from samebits.edits.syntax.names import qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import (
    block_of,
    function_of,
    parent,
    source_of,
    statement_of,
    text_of,
)
from samebits.registry import FRAMEWORKS

_PACKAGES = {"np": "numpy", "tf": "tensorflow"}
_TRIED = 2  # of the places for a seed, and of the seeds for a place
_DROPOUT = (
    "`dropout` at {} is on in evaluation too, and the patch only seeds it: if that is not meant, "
    "pass `training=self.training`"
)


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates: mend the seeding that is there, add to it, or write a new one."""
    package, calls = fault.clues.source.removeprefix(GLOBAL), program.calls_at(fault.place)
    places = (*(use.place for use in fault.uses), fault.place)
    firsts = (found[0] for place in places if (found := program.statements_at(place)))
    way = program.way_to(first) if (first := next(firsts, None)) else []  # to the first draw
    own = [each for each in seedings_of(program) if package in each.packages]
    draws = [c for c in calls if qualified(c).startswith(package) and qualified(c) not in SEEDERS]
    candidates = [*_mended(own, draws, fault, program)]
    # Beside a seed that is set again, as for each evaluation, the draws would start again too.
    once = [each for each in seedings_of(program) if program.runs_once(each.call)]
    early = [each for each in once if not _is_late(each, way, program)]
    for seeding in [] if own else sorted(early, key=lambda each: not each.packages)[:_TRIED]:
        candidates += _beside(seeding, package, fault, program)
    candidates += _new(package, way, fault, program)
    is_always_on = any(
        qualified(call).startswith("torch.nn.functional.dropout")
        and not argument(call, "training", 2)
        for call in calls
    )
    for change in candidates:
        yield change.noting(_DROPOUT.format(fault.where)) if is_always_on else change


def _mended(
    own: list[Seeding], draws: list[ast.Call], fault: Fault, program: Program
) -> Iterator[Change]:
    """The program's own seeding may be skipped, be given a random seed, or come too late."""
    nodes = (*draws, *(each.call for each in own))
    deciding = list(dict.fromkeys(s for node in nodes for s in deciding_seeds(node, program)))
    yield from accept_zero(deciding, program)
    yield from give_default(deciding, fault, program, is_global=True)
    for call in draws:
        yield from seed_in_place_of(call, fault, program)
    movable = own if program.facts.ranks == 1 else []  # a rank may be added to the seed on the way
    for statement in (s for seeding in movable for s in program.way_to(seeding.call)[::-1]):
        moved = seeds_around(statement, program) if program.runs_once(statement) else []
        if moved and (target := first_work_in(block_of(statement), moved)):
            yield move_before(moved, target)


def _is_late(seeding: Seeding, way: list[ast.stmt], program: Program) -> bool:
    """Whether the source shows that a seeding comes after the first draw."""
    for statement, draw in product(program.way_to(seeding.call), way):
        is_in_one_body = function_of(draw) is function_of(statement)
        if is_in_one_body and source_of(draw) is source_of(statement) and draw is not statement:
            return draw.lineno < statement.lineno
    return False


def _beside(seeding: Seeding, package: str, fault: Fault, program: Program) -> Iterator[Change]:
    """Add the missing call to those that are there, with the seed that they get."""
    statement = statement_of(seeding.call)
    if not (neighbours := seeds_around(statement, program)):
        return
    has_rank = any("rank" in text_of(each).lower() for each in program.origins_of(seeding.seed))
    ranks = [] if has_rank else rank_terms(seeding.call, fault)
    seeds = [f"{operand(seeding.seed)} + {rank}" for rank in ranks] or [text_of(seeding.seed)]
    is_safe = len({use.process for use in fault.uses if use.role != "loader"}) < 2
    test = parent(statement)
    for seed in seeds:
        text = _call(_seeder(package, fault, True), seed if is_safe else as_seed(seed, package))
        if seeding.packages:
            yield insert_after(neighbours[-1] if package == "torch" else statement, text)
        elif isinstance(test, ast.If) and "cuda" in text_of(test.test):
            yield insert_before(test, text)
        else:
            yield insert_before(statement, text)


def _new(package: str, way: list[ast.stmt], fault: Fault, program: Program) -> Iterator[Change]:
    """Seed at the start of the script, or of the function at which another process starts."""
    functions = (function for function in map(function_of, way) if function)
    targets = [f.body for f in functions if program.mentions_of(f) and not program.callers_of(f)]
    blocks = sorted(entry_blocks(way, program), key=lambda b: not seed_variables(b[-1], program))
    uses = [
        u._replace(place=fault.place or u.place, times=1) for u in fault.uses if u.role != "loader"
    ]
    firsts = {use.rank: use for use in reversed(uses)}  # the script's own process, in each rank
    places = [(block, fault._replace(uses=tuple(firsts.values()), number=0)) for block in blocks]
    in_children = [(block, fault._replace(uses=tuple(uses))) for block in targets[-1:]]
    is_in_a_child = any("." in use.process for use in fault.uses_here)
    for block, once in [*in_children, *places] if is_in_a_child else [*places, *in_children]:
        yield from islice(_first_in(block, package, way, once, program), _TRIED)


def _first_in(
    block: Block, package: str, way: list[ast.stmt], fault: Fault, program: Program
) -> Iterator[Change]:
    seeder = _seeder(package, fault, False)
    family = package if len(SEEDERS.get(seeder.partition("(")[0], ())) == 1 else ""
    for seed in seeds_for(block[-1], fault, program, family, is_global=True):
        if change := put_first(block, _call(seeder, seed.text), way):
            yield change + seed.change


def _seeder(package: str, fault: Fault, is_one_of_several: bool) -> str:
    """Return the call that the advice names, with its full name and `{}` for the seed."""
    first, _, rest = fault.clues.detail.replace("(0", "({}").partition(".")
    if is_one_of_several and first not in (*FRAMEWORKS, *_PACKAGES):  # a trainer's, which sets all
        return next(f"{name}({{}})" for name, seeded in SEEDERS.items() if seeded == (package,))
    return f"{_PACKAGES.get(first, first)}.{rest}"


def _call(seeder: str, seed: str) -> str:
    name, _, arguments = seeder.partition("(")
    return f"{imported(name)}({arguments.format(seed)}"
