"""Changes that seed a generator where it is made, or put a seed in the place of entropy."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice

from samebits.causes.unseeded_rng import (
    COMPILED,
    GLOBAL,
    IN_TASK,
    global_edits,
    numba_edits,
    task_edits,
)
from samebits.causes.unseeded_rng.inside import SECRETS, SYSTEM, SYSTEM_IN_LIBRARY
from samebits.edits.change import Change, imported, together, variables_in
from samebits.edits.editing import add_arguments, mark_as_seed, remove, replace, wrap
from samebits.edits.faults import Fault
from samebits.edits.seeding import GENERATORS, SEEDERS, seed_of, seedings_of
from samebits.edits.seeds.entropy import seed_in_place_of
from samebits.edits.seeds.initializers import in_place_of_worker_seeds
from samebits.edits.seeds.missing import accept_zero, deciding_seeds, give_default
from samebits.edits.seeds.new import new_generator, seeds_for
from samebits.edits.seeds.parts import reaches_a_generator
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import parent, text_of

_ENTROPY = "urandom", "getrandom", "uuid4", "SystemRandom"
_IDS = (
    "the ids made at {} are now the same in every run, so they no longer tell two runs' records "
    "apart, and must not serve as secrets"
)


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates, the best first. What `secrets` draws is never made predictable."""
    source, calls = fault.clues.source, program.calls_at(fault.place)
    yield from in_place_of_worker_seeds(fault, program) if source != SECRETS else ()
    if source in COMPILED:
        yield from numba_edits.changes(fault, program)
    elif source.startswith(GLOBAL):
        editor = task_edits if fault.clues.detail == IN_TASK else global_edits
        yield from editor.changes(fault, program)
    elif source in (SYSTEM, SYSTEM_IN_LIBRARY):
        for call in calls:
            yield from _without_entropy(call, fault, program)
    elif source != SECRETS:
        unseeded = [call for call in calls if _may_take_entropy(call)]
        alone = [
            [*_seeded(c, fault._replace(number=fault.number + n), program)]
            for n, c in enumerate(unseeded)
        ]
        bare = [each for call, each in zip(unseeded, alone, strict=True) if not seed_of(call)]
        if len(bare) > 1:
            yield from (together(each) for each in zip(*bare, strict=False))
        yield from (change for each in alone for change in each)
        yield from _seeded_factories(calls, fault, program)


def _may_take_entropy(call: ast.Call) -> bool:
    """Whether a call makes or reseeds a generator, with a seed that may be None."""
    name, seed = qualified(call), seed_of(call)
    is_seeding = name in GENERATORS or name in SEEDERS or (last_name(call) == "seed" and not name)
    is_given = isinstance(seed, ast.Constant | ast.BinOp | ast.List) or (
        seed and qualified(seed) in GENERATORS
    )
    return is_seeding and not is_given


def _seeded(call: ast.Call, fault: Fault, program: Program) -> Iterator[Change]:
    name, seed, deciding = qualified(call), seed_of(call), deciding_seeds(call, program)
    family, is_global = GENERATORS.get(name) or "".join(SEEDERS.get(name, ())[:1]), name in SEEDERS
    yield from accept_zero(deciding, program)
    watched = mark_as_seed(seed, f"given {fault.where}") if seed and not is_global else Change()
    for change in give_default(deciding, fault, program, family, is_global):
        yield change + watched
    if seed is None and fault.is_in_one_thread:
        yield from _without_new_stream(call, family, fault, program)
    for new in seeds_for(call, fault, program, family, is_global):
        if seed is None:
            none = next(iter([*call.args, *(keyword.value for keyword in call.keywords)]), None)
            yield (replace(none, new.text) if none else add_arguments(call, new.text)) + new.change
        elif isinstance(seed, ast.BoolOp) and text_of(seed.values[-1]) == "None":
            yield replace(seed.values[-1], new.text) + new.change
        elif isinstance(seed, ast.Name | ast.Attribute) and not _reads(new.text, seed):
            yield wrap(seed, f"{new.text} if {text_of(seed)} is None else ", "") + new.change


def _reads(code: str, seed: ast.expr) -> bool:
    return text_of(seed) in (variables_in(code) if isinstance(seed, ast.Name) else code)


def _without_new_stream(
    call: ast.Call, family: str, fault: Fault, program: Program
) -> Iterator[Change]:
    """Let the earlier seed hold, or make one generator in place of one for each use."""
    name, above = qualified(call), parent(call)
    if name in SEEDERS and isinstance(above, ast.Expr):
        # After a seed that is set again and again, this call is what keeps the draws apart.
        earlier = [each.call for each in seedings_of(program) if family in each.packages]
        yield from [remove(above)] * (bool(earlier) and all(map(program.runs_once, earlier)))
    is_drawn_from = isinstance(above, ast.Attribute) and last_name(call) != "SeedSequence"
    if name in GENERATORS and is_drawn_from and any(use.times > 1 for use in fault.uses_here):
        for generator, change in islice(
            new_generator(call, fault, program, name, "rng", "generator"), 1
        ):
            yield replace(call, generator) + change


def _seeded_factories(calls: list[ast.Call], fault: Fault, program: Program) -> Iterator[Change]:
    """A class that is handed over as a factory is called at a line that does not name it."""
    every = (keyword for call in program.calls for keyword in call.keywords)
    factories = [keyword.value for keyword in every if keyword.arg == "default_factory"]
    repeated = fault._replace(uses=tuple(use._replace(times=2) for use in fault.uses), number=0)
    for factory in [] if any(map(_may_take_entropy, calls)) else factories:
        if not isinstance(factory, ast.Call) and (family := GENERATORS.get(qualified(factory))):
            for seed in seeds_for(factory, repeated, program, family):
                yield wrap(factory, "lambda: ", f"({seed.text})") + seed.change


def _without_entropy(call: ast.Call, fault: Fault, program: Program) -> Iterator[Change]:
    """Other uses of the system's entropy than seeds and ids may be keys, and are left alone."""
    owners = program.origins_of(getattr(call.func, "value", call))
    if not any(last_name(each) in _ENTROPY for each in (call, *owners)):
        return
    if reaches_a_generator(call, program):
        yield from seed_in_place_of(call, fault, program)
    if qualified(call) == "uuid.uuid4" and fault.is_in_one_thread:  # forks would share its stream
        for generator, change in new_generator(call, fault, program, "random.Random", "id_rng"):
            made = f"{imported('uuid.UUID')}(int={generator}.getrandbits(128), version=4)"
            yield (replace(call, made) + change).noting(_IDS.format(fault.where))
