"""Tells whether a value becomes a seed, and at which expressions."""

from __future__ import annotations

import ast

from samebits.edits.seeding import GENERATORS, SEEDERS, is_seed_name, is_seed_variable
from samebits.edits.syntax.flow import holders_of, receivers_of
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program, default_of
from samebits.edits.syntax.source import (
    Function,
    ancestors,
    function_of,
    parent,
)

_MAKERS = (
    "PRNGKey",
    "key",
    "from_seed",
    *(name.rpartition(".")[2] for name in (*GENERATORS, *SEEDERS)),
)
# What only reshapes such a value, or adds more of its kind. A rank or another seed does neither.
_RESHAPING = (
    *("time.", "datetime.", "os.getpid", "os.urandom", "uuid.", "hashlib.", "zlib.", "math."),
    *("struct.", "sys.maxsize", "int.", "numpy.int", "numpy.uint", "numpy.iinfo"),
)
_BUILTINS = "int", "float", "str", "abs", "round", "hash", "repr", "pow", "sum", "map", "ord"
_DEEPEST = 4  # variables that are followed


def is_seed(value: ast.expr, program: Program) -> bool:
    """Tell whether a value becomes a seed, and is used for nothing else."""
    part = made_only_from(value)
    if _is_used_as_seed(part, program):
        return True
    reads = receivers_of(arithmetic_around(part), program) or []
    return bool(reads) and all(_is_used_as_seed(read, program) for read in reads)


def reaches_a_generator(value: ast.expr, program: Program, depth: int = _DEEPEST) -> bool:
    """Tell whether a value is given to a library as a seed. A name alone may be that of a key."""
    whole = arithmetic_around(made_only_from(value))
    call = parent(above) if isinstance(above := parent(whole), ast.keyword) else above
    if isinstance(call, ast.Call) and not program.definitions_of(call.func):
        return _takes_a_seed(call) or is_seed_name(getattr(above, "arg", None) or "")
    reads = (
        receivers_of(above if isinstance(above, ast.BoolOp) else whole, program) if depth else None
    )
    return any(reaches_a_generator(read, program, depth - 1) for read in reads or ())


def seed_parts(part: ast.expr, program: Program, depth: int = _DEEPEST) -> list[ast.expr]:
    """List the expressions at which a value enters a seed: itself, or reads of its variable."""
    if _is_used_as_seed(part, program):
        return [part]
    reads = receivers_of(arithmetic_around(part), program) if depth else None
    parts = (seed_parts(made_only_from(read), program, depth - 1) for read in reads or ())
    return list(dict.fromkeys(each for found in parts for each in found))


def made_only_from(value: ast.expr) -> ast.expr:
    """Return the largest expression that has nothing in it but this value and constants."""
    own = getattr(value, "id", None)
    while isinstance(above := parent(value), ast.BinOp | ast.Call | ast.Attribute | ast.Subscript):
        if isinstance(above, ast.Call) and _takes_a_seed(above):
            break
        names = (n for n in ast.walk(above) if isinstance(n, ast.Name))
        others = (n for n in names if value not in (n, *ancestors(n)))
        if not all(_only_reshapes(n) or n.id == own for n in others):
            break
        value = above
    return value


def _only_reshapes(name: ast.expr) -> bool:
    while isinstance(above := parent(name), ast.Attribute):
        name = above
    full = qualified(name)
    return full.startswith(_RESHAPING) or full in _BUILTINS


def arithmetic_around(part: ast.expr) -> ast.expr:
    """Return the whole sum or product that an expression is part of."""
    while isinstance(above := parent(part), ast.BinOp) or (
        isinstance(above, ast.Call) and qualified(above) in ("int", "abs", "round")
    ):
        part = above
    return part


def _is_used_as_seed(node: ast.expr, program: Program) -> bool:
    if any(is_seed_name(getattr(h, "arg", "")) for h in holders_of(node, program)):
        return True
    for inner, above in zip([node, *ancestors(node)], ancestors(node), strict=False):
        match above:
            case ast.keyword(str(name)) if is_seed_name(name):
                return True
            case ast.Call() if _takes_a_seed(above):
                return True
            case ast.Dict(keys, values) if inner in values:
                key = next(key for key, value in zip(keys, values, strict=True) if value is inner)
                return is_seed_name(str(getattr(key, "value", "")))
            case ast.arguments() if isinstance(function := parent(above), Function):
                names = (each.arg for each in (*above.args, *above.kwonlyargs))
                return any(is_seed_name(n) and default_of(n, function) is inner for n in names)
            case ast.Assign(targets):
                return any(map(is_seed_variable, targets))
            case ast.AnnAssign(target) | ast.AugAssign(target):
                return is_seed_variable(target)
            case ast.Return():
                return "seed" in getattr(function_of(above), "name", "").lower()
            case ast.stmt():
                break
    return False


def _takes_a_seed(call: ast.Call) -> bool:
    if last_name(call) == "add_argument":
        return any("seed" in str(getattr(each, "value", "")) for each in call.args)
    return last_name(call) in _MAKERS or "seed" in last_name(call).lower()
