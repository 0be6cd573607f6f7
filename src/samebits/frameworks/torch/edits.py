"""Changes to the source for the sources of chance that are PyTorch's own."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.edits.change import Change, as_seed, imported
from samebits.edits.editing import (
    argument,
    insert_after,
    insert_before,
    remove,
    remove_argument,
    replace,
    set_keywords,
)
from samebits.edits.faults import Editor, Fault
from samebits.edits.seeding import seedings_of
from samebits.edits.seeds.new import seeds_for
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import parent, text_of
from samebits.frameworks.torch.sources import EARLY_REUSE, MISSING_WAIT, RESEEDING, UNORDERED_LOADER

_ALL_STREAMS = "this waits for every stream; `wait_stream` or `record_stream` keeps more overlap"


def _ordered_loader(fault: Fault, program: Program) -> Iterator[Change]:
    """Go back to the default. The argument may reach the loader's line in `**options`."""
    for call in (*program.calls_at(fault.place), *program.calls):
        if value := argument(call, "in_order"):
            is_plain = isinstance(value, ast.Constant) and last_name(call) in ("DataLoader", "dict")
            yield remove_argument(call, value) if is_plain else set_keywords(call, in_order="True")
    for node in (node for source in program.sources.values() for node in source.nodes):
        if isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            yield from (
                replace(v, "True") for k, v in pairs if getattr(k, "value", "") == "in_order"
            )


def _seeded(fault: Fault, program: Program) -> Iterator[Change]:
    """Keep the seed that the global generator has, or else give the generator a new one."""
    uses = fault.uses_here
    is_seeded = any("torch" in each.packages for each in seedings_of(program))
    is_alone = all(use.role == "main" for use in uses) and len({u.process for u in uses}) < 2
    has_own_seed = (is_seeded and is_alone) or {use.role for use in uses} == {"loader"}
    for call in program.calls_at(fault.place):
        name, statement = qualified(call), parent(call)
        if is_global := name in ("torch.seed", "torch.random.seed"):
            seeder = imported("torch.manual_seed")
        elif isinstance(call.func, ast.Attribute) and call.func.attr == "seed" and not call.args:
            seeder = f"{text_of(call.func.value)}.manual_seed"
        else:
            continue
        if is_global and has_own_seed:
            kept = as_seed(f"{imported('torch.initial_seed')}()", "initial seed")
            yield remove(statement) if isinstance(statement, ast.Expr) else replace(call, kept)
        result = "" if isinstance(statement, ast.Expr) else ".initial_seed()"
        for seed in seeds_for(call, fault, program, "torch", is_global and not is_seeded):
            yield replace(call, f"{seeder}({seed.text}){result}") + seed.change


def _waiting(fault: Fault, program: Program) -> Iterator[Change]:
    """The trace tells at which line to wait, but not what the program calls its streams."""
    insert = insert_before if fault.clues.source == MISSING_WAIT.name else insert_after
    for statement in program.statements_at(fault.place)[:1]:
        wait = f"{imported('torch')}.accelerator.synchronize()"
        yield insert(statement, wait).noting(_ALL_STREAMS)


EDITORS: dict[str, Editor] = {
    UNORDERED_LOADER.name: _ordered_loader,
    RESEEDING.name: _seeded,
    MISSING_WAIT.name: _waiting,
    EARLY_REUSE.name: _waiting,
}
