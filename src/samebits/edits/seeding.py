"""Finds where the program sets seeds, and which of its variables hold one."""

from __future__ import annotations

import ast
import re
from functools import lru_cache
from typing import NamedTuple

from samebits.edits.editing import argument
from samebits.edits.syntax.names import bindings, last_name, names_at, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import enclosing, function_of, parent, span, text_of

_ALL = "random", "numpy", "torch"
# The packages whose global generators each call seeds.
SEEDERS = {
    "random.seed": ("random",),
    "numpy.random.seed": ("numpy",),
    "torch.manual_seed": ("torch",),
    "torch.random.manual_seed": ("torch",),
    "torch.cuda.manual_seed": (),
    "torch.cuda.manual_seed_all": (),
    "tensorflow.random.set_seed": ("tensorflow",),
    "tensorflow.compat.v1.set_random_seed": ("tensorflow",),
    "tensorflow.keras.utils.set_random_seed": ("random", "numpy", "tensorflow"),
    "keras.utils.set_random_seed": (*_ALL, "tensorflow"),
    "transformers.set_seed": _ALL,
    "accelerate.utils.set_seed": _ALL,
    "lightning.seed_everything": _ALL,
    "lightning.pytorch.seed_everything": _ALL,
    "pytorch_lightning.seed_everything": _ALL,
    "torch_geometric.seed_everything": _ALL,
}
# Each class of generator, and its family: those whose equal seeds give equal streams.
GENERATORS = {
    "random.Random": "random",
    "numpy.random.RandomState": "numpy",
    **dict.fromkeys(
        (
            f"numpy.random.{name}"
            for name in (
                "default_rng",
                "SeedSequence",
                "PCG64",
                "PCG64DXSM",
                "MT19937",
                "Philox",
                "SFC64",
            )
        ),
        "numpy.Generator",
    ),
}
_SEED_NAME = re.compile(r"(?i)(\w+_)?(seed|random_state)(_(val|value|num|number))?")


class Seeding(NamedTuple):
    """A call that seeds global generators."""

    call: ast.Call
    seed: ast.expr
    packages: tuple[str, ...]


@lru_cache(maxsize=1)
def seedings_of(program: Program) -> list[Seeding]:
    """List the calls that give a global generator a seed."""
    calls = ((call, seed_of(call), qualified(call)) for call in program.calls)
    return [
        Seeding(call, seed, SEEDERS[name]) for call, seed, name in calls if name in SEEDERS and seed
    ]


def seed_of(call: ast.Call) -> ast.expr | None:
    """Return the seed that a call of a seeder or of a generator's class is given, unless None."""
    given = (argument(call, name, 0) for name in ("seed", "a", "x", "entropy"))
    seed = next(filter(None, given), None)
    return None if isinstance(seed, ast.Constant) and seed.value is None else seed


def is_seed_name(name: str) -> bool:
    """Tell whether a variable, a key or a keyword is named like a seed."""
    return bool(_SEED_NAME.fullmatch(name))


def is_seed_variable(node: ast.AST) -> bool:
    """Tell whether an expression reads something that is named like a seed, as `args.seed` does."""
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return is_seed_name(str(node.slice.value))
    is_called = getattr(parent(node), "func", None) is node
    return not (is_called or isinstance(node, ast.Call)) and is_seed_name(last_name(node))


def seed_variables(where: ast.AST, program: Program) -> list[str]:
    """List the program's own seeds that can be read at a node, the nearest first."""
    names = [name for name in names_at(where) if _is_variable(name, where)]
    found = [(names.index(name), name) for name in names if is_seed_name(name)]
    found = [(n, name) for n, name in found if not _is_always_none(name, where, program)]
    for node in _seeds_read_by(program):
        root = node
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        if root is not node and last_name(root) in names and _is_shared(node, root, where):
            found.append((names.index(last_name(root)), text_of(node)))
    for option in (o for call in program.calls for o in destinations_of(call) if is_seed_name(o)):
        holders = (name for name in names if _holds_options(name, where, program))
        found += [(names.index(name), f"{name}.{option}") for name in holders]
    return list(dict.fromkeys(text for _, text in sorted(found, key=lambda each: each[0])))


def destinations_of(call: ast.Call) -> list[str]:
    """List the attributes under which an `add_argument` may store its value."""
    if last_name(call) != "add_argument":
        return []
    names = (getattr(each, "value", None) for each in (*call.args, argument(call, "dest")))
    return [name.lstrip("-").replace("-", "_") for name in names if isinstance(name, str)]


def usual_number(program: Program) -> int:
    """Return the number that the program uses as its seed, or 0."""
    seeds = [seeding.seed for seeding in seedings_of(program)]
    seeds += [s for c in program.calls if qualified(c) in GENERATORS and (s := seed_of(c))]
    seeds += [k.value for c in program.calls for k in c.keywords if is_seed_name(k.arg or "")]
    seeds += [node for node in _seeds_read_by(program) if isinstance(node, ast.Name)]
    values = (getattr(each, "value", None) for seed in seeds for each in program.origins_of(seed))
    return next((value for value in values if type(value) is int), 0)


@lru_cache(maxsize=1)
def _seeds_read_by(program: Program) -> list[ast.AST]:
    nodes = (node for source in program.sources.values() for node in source.nodes)
    return [node for node in nodes if is_seed_variable(node) and not qualified(node).count(".") > 1]


def _is_variable(name: str, where: ast.AST) -> bool:
    found = bindings(name, where)
    if any(isinstance(each, ast.alias) for each in found):  # `from random import seed` is none
        return name.isupper() or not is_seed_name(name)
    return all(isinstance(each, ast.Name | ast.arg) for each in found)


def _is_always_none(name: str, where: ast.AST, program: Program) -> bool:
    if any(isinstance(binding, ast.arg) for binding in bindings(name, where)):
        return False  # not every caller is seen
    values = [v for binding in bindings(name, where) for v in program.assigned_to(binding)]
    return bool(values) and all(text_of(value) == "None" for value in values)


def _holds_options(name: str, where: ast.AST, program: Program) -> bool:
    values = (v for binding in bindings(name, where) for v in program.assigned_to(binding))
    return any(last_name(o) == "parse_args" for v in values for o in program.origins_of(v))


def _is_shared(node: ast.AST, root: ast.AST, where: ast.AST) -> bool:
    """Whether an attribute that is used at one node may be there at another."""
    if last_name(root) != "self":
        return True
    owner = enclosing(where, ast.ClassDef)
    is_later = function_of(node) is function_of(where) and span(node)[0] > span(where)[0]
    return enclosing(node, ast.ClassDef) is owner and not is_later
