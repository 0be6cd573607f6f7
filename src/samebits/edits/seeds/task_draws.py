"""Finds a task's draws from global generators, and seeds these anew for each task of a process."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator

from samebits.edits.change import Change, as_seed, imported
from samebits.edits.editing import argument, indent
from samebits.edits.faults import Fault
from samebits.edits.parameters import Task, at_top, free_name
from samebits.edits.pools.jobs import calls_in, reached_from
from samebits.edits.pools.passing import Passed, hand_down
from samebits.edits.pools.tasks import Base, seeds_by_task
from samebits.edits.seeding import SEEDERS
from samebits.edits.seeds.new import own_seeds, rank_terms
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import Function, source_of

_DRAWS = {
    "random": re.compile(r"random\.(?!seed|[gs]etstate)[a-z_]+"),
    "numpy": re.compile(r"numpy\.random\.(?!seed|[gs]et_state|default_rng)[a-z_]+"),
    "torch": re.compile(r"torch\.(rand(n|int|perm)?(_like)?|normal|bernoulli|multinomial|poisson)"),
}


def global_draws(task: Task, program: Program) -> dict[str, list[ast.Call]]:
    """Map each package to the calls by which a task and its helpers draw from its generator.

    The length of a pause is no result, so such draws are left out.
    """
    calls = dict.fromkeys(call for each in reached_from(task, program) for call in calls_in(each))
    pauses = {each for call in calls if last_name(call) == "sleep" for each in calls_in(call)}
    plain = [call for call in calls if call not in pauses and not argument(call, "generator")]
    found = {
        package: [call for call in plain if pattern.fullmatch(qualified(call))]
        for package, pattern in _DRAWS.items()
    }
    return {package: draws for package, draws in found.items() if draws}


def first_task_seed(fault: Fault, program: Program) -> Base:
    """Start just above the program's seed, so that no task repeats the main stream."""

    def base(where: ast.AST) -> str:
        seed = own_seeds(where, program)[0]
        ranks = (f" + 1_000_003 * {rank}" for rank in rank_terms(where, fault))
        return (str(int(seed) + 1) if seed.isdecimal() else f"{seed} + 1") + next(ranks, "")

    return base


def entry_of(task: Task, program: Program) -> Function | None:
    """Return the function with which a task begins: itself, or one that only its lambda calls."""
    if not isinstance(task, ast.Lambda):
        return task
    called = [function for call in calls_in(task) for function in program.definitions_of(call.func)]
    return called[0] if len(called) == 1 == len(program.mentions_of(called[0])) else None


def entry_seeds(
    task: Task,
    entry: Function,
    fault: Fault,
    program: Program,
    is_for_all: bool = True,
    draw: str = "",
) -> Iterator[Passed]:
    """Yield seeds that differ by task, as the function with which it begins can read them."""
    name = free_name([task, entry], "seed", "task_seed")
    base = first_task_seed(fault, program)
    for seed in seeds_by_task(task, name, program, base, is_for_all, draw):
        if entry is task:
            yield seed
        else:
            calls: dict[Task, list[ast.Call]] = {entry: program.callers_of(entry)}
            yield Passed(name, seed.change + hand_down(name, "None", calls, seed.text), True)


def reseed_each_task(
    task: Task, packages: Iterable[str], fault: Fault, program: Program
) -> Iterator[Change]:
    """Yield changes that seed these global generators, and others in use, as a task begins.

    Threads share those generators, so this is only for a pool of processes.
    """
    wanted = {*packages, *global_draws(task, program)}
    seeders = {seeded[0]: name for name, seeded in reversed(SEEDERS.items()) if len(seeded) == 1}
    names = [seeders[package] for package in sorted(wanted & seeders.keys())]
    if not (names and (entry := entry_of(task, program))):
        return
    for seed in entry_seeds(task, entry, fault, program, is_for_all=False):
        lines = "\n".join(f"{imported(each)}({as_seed(seed.text, each)})" for each in names)
        if seed.is_optional:
            lines = f"if {seed.text} is not None:\n" + textwrap.indent(
                lines, indent(source_of(entry))
            )
        yield at_top(entry, lines) + seed.change
