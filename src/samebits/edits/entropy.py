"""Puts a seed in the place of a value that differs in each run, such as the time."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.edits.change import Change
from samebits.edits.editing import mark_as_seed, replace
from samebits.edits.faults import Fault
from samebits.edits.missing_seeds import accept_zero, deciding_seeds, give_default
from samebits.edits.names import last_name, qualified
from samebits.edits.program import Program
from samebits.edits.seeding import GENERATORS, SEEDERS, is_seed_name, is_seed_variable, usual_number
from samebits.edits.seeds import own_seeds, seeds_for
from samebits.edits.source import ancestors, enclosing, function_of, parent

_MAKERS = (
    "PRNGKey",
    "key",
    "from_seed",
    *(name.rpartition(".")[2] for name in (*GENERATORS, *SEEDERS)),
)


def seed_in_place_of(value: ast.expr, fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes for a call whose result becomes a seed. For any other, yield none."""
    part = _made_only_from(value)
    if (whole := _seed_around(part, program)) is None:
        return
    deciding = deciding_seeds(value, program)
    yield from accept_zero(deciding, program)
    yield from give_default(deciding, fault, program, is_global=True)
    taker = qualified(enclosing(whole, ast.Call) or whole)
    family, is_global = (
        GENERATORS.get(taker) or "".join(SEEDERS.get(taker, ())[:1]),
        taker not in GENERATORS,
    )
    if getattr(parent(whole), "arg", None) == "default":  # of an option, which has one value
        yield replace(part, str(usual_number(program)))
    if whole is not part and not any(use.role == "loader" for use in fault.uses_here):
        # The rest, such as an index or a rank, may keep the streams apart.
        watched = mark_as_seed(whole, family or f"{fault.cause} {fault.number}")
        yield from (replace(part, seed) + watched for seed in own_seeds(part, program))
    for seed in seeds_for(whole, fault, program, family, is_global):
        yield replace(whole, seed.text) + seed.change


def _made_only_from(value: ast.expr) -> ast.expr:
    """Return the largest expression that has nothing in it but this value and constants."""
    while isinstance(above := parent(value), ast.BinOp | ast.Call | ast.Attribute | ast.Subscript):
        if isinstance(above, ast.Call) and _takes_a_seed(above):
            break
        names = (
            n for n in ast.walk(above) if isinstance(n, ast.Name) and value not in ancestors(n)
        )
        if not all(map(qualified, names)):
            break
        value = above
    return value


def _seed_around(part: ast.expr, program: Program) -> ast.expr | None:
    """Return the arithmetic that this is part of, if its result is used as a seed."""
    whole = part
    while isinstance(above := parent(whole), ast.BinOp) or (
        isinstance(above, ast.Call) and qualified(above) in ("int", "abs", "round")
    ):
        whole = above
    return whole if _is_used_as_seed(whole, program) else None


def _is_used_as_seed(node: ast.AST, program: Program) -> bool:
    for above in ancestors(node):
        if isinstance(above, ast.keyword) and is_seed_name(above.arg or ""):
            return True
        if isinstance(above, ast.Call) and _takes_a_seed(above):
            return True
        if isinstance(above, ast.Dict) and node in above.values:
            return is_seed_name(str(getattr(above.keys[above.values.index(node)], "value", "")))
        if isinstance(above, ast.Assign | ast.AnnAssign):
            if any(
                map(is_seed_variable, getattr(above, "targets", None) or [vars(above)["target"]])
            ):
                return True
            seeds = (a for call in program.calls if _takes_a_seed(call) for a in call.args)
            names = (
                n for a in seeds for n in ast.walk(a) if isinstance(n, ast.Name | ast.Attribute)
            )
            return any(above.value in program.origins_of(name) for name in names)
        if isinstance(above, ast.Return):
            return "seed" in getattr(function_of(above), "name", "").lower()
        if isinstance(above, ast.stmt):
            break
    return False


def _takes_a_seed(call: ast.Call) -> bool:
    if last_name(call) == "add_argument":
        return any("seed" in str(getattr(each, "value", "")) for each in call.args)
    return last_name(call) in _MAKERS or "seed" in last_name(call).lower()
