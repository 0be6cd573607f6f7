"""Puts a seed in the place of a value that differs in each run, such as the time."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.edits.change import Change, imported, together
from samebits.edits.editing import insert_after, mark_as_seed, operand, remove, replace, wrap
from samebits.edits.faults import Fault
from samebits.edits.seeding import GENERATORS, SEEDERS, is_seed_variable, usual_number
from samebits.edits.seeds.missing import accept_zero, deciding_seeds, give_default
from samebits.edits.seeds.new import own_seeds, seeds_for
from samebits.edits.seeds.parts import arithmetic_around, made_only_from, seed_parts
from samebits.edits.syntax.flow import receivers_of
from samebits.edits.syntax.names import last_name, qualified, unused_name
from samebits.edits.syntax.program import Program, loops_around
from samebits.edits.syntax.source import (
    ancestors,
    enclosing,
    function_of,
    parent,
    source_of,
    statement_of,
    text_of,
)


def seed_in_place_of(value: ast.expr, fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes for a call whose result becomes a seed. For any other, yield none.

    A variable that also serves another end, as a timestamp that names the run, keeps its value.
    """
    part = made_only_from(value)
    if not (places := seed_parts(part, program)):
        return
    deciding = [seed for each in (value, *places) for seed in deciding_seeds(each, program)]
    yield from accept_zero(deciding, program)
    yield from give_default(deciding, fault, program, is_global=True)
    reads = receivers_of(part, program) or []
    statement = statement_of(part)
    is_spent = all(made_only_from(read) in places for read in reads)  # it serves nothing else
    is_unused = is_spent and isinstance(statement, ast.Assign) and statement.value is part
    unused = remove(statement) if is_unused else Change()
    if places == [part] or (is_spent and set(map(_without_arithmetic, places)) == set(reads)):
        yield from _replaced(part, fault, program)
    elif len(places) == 1 and _runs_as_often(places[0], part):
        yield from (each + unused for each in _replaced(places[0], fault, program))
    else:
        yield from _beside(statement, places, fault, program)


def _replaced(part: ast.expr, fault: Fault, program: Program) -> Iterator[Change]:
    whole = arithmetic_around(part)
    taker = qualified(enclosing(whole, ast.Call) or whole)
    family = GENERATORS.get(taker) or "".join(SEEDERS.get(taker, ())[:1])
    if getattr(parent(whole), "arg", None) == "default":  # of an option, which has one value
        yield replace(part, str(usual_number(program)))
    # The rest of the arithmetic, such as an index or a rank, may keep the streams apart.
    watched = mark_as_seed(whole, family or f"{fault.cause} {fault.number}")
    if whole is not part and not any(use.role == "loader" for use in fault.uses_here):
        yield from (each + watched for each in _within(part, whole, program))
    elif any("rank" in last_name(each).lower() for each in ast.walk(whole)):
        kept = replace(part, f"{imported('torch.initial_seed')}()") + wrap(whole, "(", ") % 2**32")
        yield kept + watched
    for seed in seeds_for(whole, fault, program, family, taker not in GENERATORS):
        yield replace(whole, seed.text) + seed.change


def _within(part: ast.expr, whole: ast.expr, program: Program) -> list[Change]:
    """Put the program's seed in one term of a seed, or drop the term if it would add nothing."""
    seeds = own_seeds(part, program)
    match above := parent(part):
        case ast.BinOp(left, ast.Add() | ast.BitXor(), right):
            rest = right if left is part else left
            if seeds == ["0"] or any(map(is_seed_variable, ast.walk(rest))):
                return [replace(above, text_of(rest) if above is whole else operand(rest))]
    return [replace(part, seed) for seed in seeds]


def _beside(
    stamp: ast.stmt, places: list[ast.expr], fault: Fault, program: Program
) -> Iterator[Change]:
    """Set a seed next to a timestamp. Seeds that were equal stay so, and so do their offsets."""
    stamps = [_without_arithmetic(each) for each in places]
    source, function = source_of(stamp), function_of(stamp)
    if all(source_of(e) is source and function in (None, *ancestors(e)) for e in stamps):
        name = unused_name(source, "seed", "run_seed")
        used = together(replace(each, name) for each in stamps)
        for seed in seeds_for(stamp, fault, program, is_global=True):
            yield insert_after(stamp, f"{name} = {seed.text}") + seed.change + used
    elif sum(use.times for use in fault.uses_here) == 1:
        yield together(replace(each, str(usual_number(program))) for each in stamps)


def _runs_as_often(one: ast.expr, other: ast.expr) -> bool:
    return function_of(one) is function_of(other) and loops_around(one) == loops_around(other)


def _without_arithmetic(part: ast.expr) -> ast.expr:
    while isinstance(part, ast.BinOp) and isinstance(part.op, ast.Add | ast.Sub | ast.Mod):
        part = part.right if isinstance(part.left, ast.Constant) else part.left
    return part
