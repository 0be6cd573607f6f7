"""Changes that seed a generator where it is made, or put a seed in the place of entropy."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.causes.unseeded_rng import (
    COMPILED,
    GLOBAL,
    IN_TASK,
    global_edits,
    numba_edits,
    task_edits,
)
from samebits.causes.unseeded_rng.inside import SECRETS, SYSTEM, SYSTEM_IN_LIBRARY
from samebits.edits.change import Change, imported
from samebits.edits.editing import add_arguments, mark_as_seed, remove, replace, wrap
from samebits.edits.entropy import seed_in_place_of
from samebits.edits.faults import Fault
from samebits.edits.missing_seeds import accept_zero, deciding_seeds, give_default
from samebits.edits.names import last_name, qualified
from samebits.edits.program import Program
from samebits.edits.seeding import GENERATORS, SEEDERS, seed_of, seedings_of
from samebits.edits.seeds import new_generator, seeds_for
from samebits.edits.source import parent, text_of

_ENTROPY = "urandom", "getrandom", "uuid4", "SystemRandom"
_IDS = (
    "the ids made at {} are now the same in every run, so they no longer tell two runs' records "
    "apart, and must not serve as secrets"
)


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates, the best first. What `secrets` draws is never made predictable."""
    source, calls = fault.clues.source, program.calls_at(fault.place)
    if source in COMPILED:
        yield from numba_edits.changes(fault, program)
    elif source.startswith(GLOBAL):
        yield from (task_edits if fault.clues.detail == IN_TASK else global_edits).changes(
            fault, program
        )
    elif source in (SYSTEM, SYSTEM_IN_LIBRARY):
        for call in calls:
            yield from _without_entropy(call, fault, program)
    elif source != SECRETS:
        for call in calls:
            yield from _seeded(call, fault, program)
        for function in program.expressions_at(fault.place) + _factories(calls, program):
            yield from _seeded_factory(function, fault, program)


def _seeded(call: ast.Call, fault: Fault, program: Program) -> Iterator[Change]:
    """Give a seed to a call that makes a generator or reseeds one."""
    name, seed = qualified(call), seed_of(call)
    is_global = name in SEEDERS
    family = GENERATORS.get(name) or "".join(SEEDERS.get(name, ())[:1])
    is_reseeding = is_global or (last_name(call) == "seed" and not name)
    if (
        not (family or is_reseeding)
        or isinstance(seed, ast.Constant)
        or qualified(seed or call.func) in GENERATORS.keys() - {name}
    ):
        return
    deciding = deciding_seeds(call, program)
    watched = (
        mark_as_seed(seed, f"{fault.cause} {fault.number} given")
        if seed and not is_global
        else Change()
    )
    yield from accept_zero(deciding, program)
    yield from (
        each + watched for each in give_default(deciding, fault, program, family, is_global)
    )
    is_seeded = any(family in each.packages for each in seedings_of(program))
    is_alone = (
        all(use.role == "main" for use in fault.uses_here)
        and len({u.process for u in fault.uses_here}) < 2
    )
    if (
        is_global
        and is_seeded
        and is_alone
        and not seed
        and isinstance(statement := parent(call), ast.Expr)
    ):
        yield remove(statement)  # the earlier seed then holds
    given = next(iter([*call.args, *(keyword.value for keyword in call.keywords)]), None)
    for new in seeds_for(call, fault, program, family, is_global):
        if seed:
            yield wrap(seed, f"{new.text} if {text_of(seed)} is None else ", "") + new.change
        else:
            yield (
                replace(given, new.text) if given else add_arguments(call, new.text)
            ) + new.change


def _factories(calls: list[ast.Call], program: Program) -> list[ast.expr]:
    """List the `default_factory`s, which run at the line that makes their object."""
    return [
        k.value
        for call in program.calls
        for k in call.keywords
        if k.arg == "default_factory" and calls
    ]


def _seeded_factory(function: ast.expr, fault: Fault, program: Program) -> Iterator[Change]:
    if (
        isinstance(parent(function), ast.keyword)
        and not isinstance(function, ast.Call)
        and (family := GENERATORS.get(qualified(function)))
    ):
        for seed in seeds_for(function, fault, program, family):
            yield wrap(function, "lambda: ", f"({seed.text})") + seed.change


def _without_entropy(call: ast.Call, fault: Fault, program: Program) -> Iterator[Change]:
    """Other uses of the system's entropy than seeds and ids may be keys, and are left alone."""
    makers = [
        o for o in program.origins_of(getattr(call.func, "value", call)) if last_name(o) in _ENTROPY
    ]
    if last_name(call) not in _ENTROPY and not makers:
        return
    yield from seed_in_place_of(call, fault, program)
    if qualified(call) == "uuid.uuid4":
        for generator, change in new_generator(call, fault, program, "id_rng"):
            made = f"{imported('uuid.UUID')}(int={generator}.getrandbits(128), version=4)"
            yield (replace(call, made) + change).noting(_IDS.format(fault.where))
