"""Changes that seed a global generator before its first draw."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.causes.unseeded_rng import GLOBAL
from samebits.edits.change import Change, as_seed, imported
from samebits.edits.editing import argument, insert_after, insert_before, move_before, operand
from samebits.edits.entropy import seed_in_place_of
from samebits.edits.faults import Fault
from samebits.edits.missing_seeds import accept_zero, deciding_seeds, give_default
from samebits.edits.names import last_name, qualified
from samebits.edits.program import Program
from samebits.edits.seeding import SEEDERS, Seeding, seed_variables, seedings_of
from samebits.edits.seeds import rank_terms, seeds_for
from samebits.edits.source import block_of, function_of, parent, source_of, statement_of, text_of
from samebits.edits.start import entry_blocks, first_work_in, put_first, seeds_around

_PACKAGES = {"np": "numpy", "tf": "tensorflow"}
_SIBLINGS = 2  # that are tried
_DROPOUT = (
    "`dropout` at {} is on in evaluation too, and the patch only seeds it: if that is not meant, "
    "pass `training=self.training`"
)


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates: mend the seeding that is there, add to it, or write a new one."""
    calls = program.calls_at(fault.place)
    stays_on = any(
        qualified(call).startswith("torch.nn.functional.dropout")
        and not argument(call, "training", 2)
        for call in calls
    )
    for change in _changes(fault, program, calls):
        yield change.noting(_DROPOUT.format(fault.where)) if stays_on else change


def _changes(fault: Fault, program: Program, calls: list[ast.Call]) -> Iterator[Change]:
    package = fault.clues.source.removeprefix(GLOBAL)
    own = [each for each in seedings_of(program) if package in each.packages]
    draws = [
        call
        for call in calls
        if qualified(call).startswith(package) and qualified(call) not in SEEDERS
    ]
    deciding = [
        seed
        for node in (*draws, *(each.call for each in own))
        for seed in deciding_seeds(node, program)
    ]
    yield from accept_zero(dict.fromkeys(deciding), program)
    yield from give_default(deciding, fault, program, package, is_global=True)
    for call in draws:  # the seed itself may be what is drawn
        yield from seed_in_place_of(call, fault, program)
    first = (*(use.place for use in fault.uses), fault.place)
    way = next(
        (program.way_to(found[0]) for place in first if (found := program.statements_at(place))), []
    )
    for seeding in own:
        yield from _moved_up(seeding, way, program)
    others = [each for each in seedings_of(program) if not _is_late(each, way, program)]
    for seeding in [] if own else sorted(others, key=lambda each: not each.packages)[:_SIBLINGS]:
        yield from _beside(seeding, package, fault, program)
    yield from _new(package, way, fault, program)


def _is_late(seeding: Seeding, way: list[ast.stmt], program: Program) -> bool:
    """Whether the source shows that a seeding comes after the first draw."""
    for statement in program.way_to(seeding.call):
        for draw in way:
            if (
                source_of(draw) is source_of(statement)
                and function_of(draw) is function_of(statement)
                and draw is not statement
            ):
                return draw.lineno < statement.lineno
    return False


def _moved_up(seeding: Seeding, way: list[ast.stmt], program: Program) -> Iterator[Change]:
    """Move the seeds, or the call of a function that sets them, to the start of their block."""
    for statement in program.way_to(seeding.call)[::-1]:
        moved = seeds_around(statement, program) if program.runs_once(statement) else []
        if moved and (target := first_work_in(block_of(statement), moved)):
            yield move_before(moved, target)


def _beside(seeding: Seeding, package: str, fault: Fault, program: Program) -> Iterator[Change]:
    """Add the missing call to those that are there, with the seed that they get."""
    statement, function = statement_of(seeding.call), function_of(seeding.call)
    if not (neighbours := seeds_around(statement, program)):
        return
    seed = text_of(seeding.seed)
    seeds = [f"{operand(seeding.seed)} + {rank}" for rank in rank_terms(seeding.call, fault)]
    is_ranked = any("rank" in text_of(each).lower() for each in program.origins_of(seeding.seed))
    is_set_up = program.runs_once(statement) or "seed" in getattr(function, "name", "").lower()
    guard = parent(statement)
    for text in seeds if seeds and not is_ranked else [seed]:
        text = _call(package, text if is_set_up else as_seed(text, package), fault, is_plain=True)
        if seeding.packages:
            yield insert_after(neighbours[-1] if package == "torch" else statement, text)
        else:  # only CUDA's, perhaps under a test for it
            yield insert_before(
                guard if isinstance(guard, ast.If) and "cuda" in text_of(guard.test) else statement,
                text,
            )


def _new(package: str, way: list[ast.stmt], fault: Fault, program: Program) -> Iterator[Change]:
    """Seed at the start of the script, or of the function at which another process starts."""
    blocks = entry_blocks(way, program)
    is_elsewhere = any(
        "." in use.process and use.process != fault.uses[0].process for use in fault.uses
    )
    handed_on = [
        f.body
        for f in map(function_of, way)
        if f and program.mentions_of(f) and not program.callers_of(f)
    ]
    blocks = [*handed_on[-1:], *blocks] if is_elsewhere else [*blocks, *handed_on[-1:]]
    once = fault._replace(
        uses=tuple(use._replace(place=fault.place or use.place, times=1) for use in fault.uses)
    )
    for block in sorted(
        blocks, key=lambda block: not (is_elsewhere or seed_variables(block[-1], program))
    ):
        for seed in list(
            seeds_for(block[-1], once._replace(number=0), program, package, is_global=True)
        )[: 2 + is_elsewhere]:
            if change := put_first(block, _call(package, seed.text, fault), way):
                yield change + seed.change


def _call(package: str, seed: str, fault: Fault, is_plain: bool = False) -> str:
    """Write the call that seeds a package: the one that the advice names, or its own."""
    name, _, rest = fault.clues.detail.partition("(0")
    first, _, others = name.partition(".")
    name = f"{_PACKAGES.get(first, first)}.{others}"
    if (
        is_plain
        and "torch" in SEEDERS.get(name, ())
        and last_name(ast.parse(name, mode="eval").body) != "set_random_seed"
    ):
        name, rest = next(each for each, seeded in SEEDERS.items() if seeded == (package,)), ")"
    return f"{imported(name)}({seed}{rest}"
