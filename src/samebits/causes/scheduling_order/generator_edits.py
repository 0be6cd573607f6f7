"""Changes that give each task a generator of its own in place of one that the tasks share."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from samebits.edits.change import Change, as_seed, imported
from samebits.edits.editing import add_arguments, argument, replace
from samebits.edits.faults import Fault
from samebits.edits.parameters import Task, at_top, free_name
from samebits.edits.pools.jobs import calls_in, jobs_of, origins_in, reached_from
from samebits.edits.pools.passing import Passed, calls_leading_to, hand_down
from samebits.edits.seeds.task_draws import entry_of, entry_seeds, global_draws
from samebits.edits.syntax.names import bindings, last_name, qualified
from samebits.edits.syntax.program import Program, loops_around
from samebits.edits.syntax.source import ancestors, enclosing, text_of

_PYTHON, _LEGACY, _NUMPY = "random.Random", "numpy.random.RandomState", "numpy.random.default_rng"
# What `np.random` and a `Generator` both have, with the same arguments.
_IN_BOTH = {
    *("beta", "binomial", "choice", "dirichlet", "exponential", "gamma", "laplace", "lognormal"),
    *("normal", "permutation", "poisson", "random", "shuffle", "standard_normal", "uniform"),
}
_TORCH_FACTORIES = "rand", "randn", "randint", "randperm"  # whose device can be seen
_SEED_FROM = {_PYTHON: "getrandbits(64)", _LEGACY: "randint(2**31)", _NUMPY: "integers(2**62)"}


class _Shared(NamedTuple):
    """A generator that tasks share."""

    draws: list[ast.Call]
    maker: str  # of one like it, with `{}` for the seed
    name: str  # by which other callers go on sharing it
    is_global: bool = True  # so that a helper can have it as a default
    is_keyword: bool = False  # a draw takes it as `generator`, and is no method of it
    first_seed: str = ""  # a draw from it, as it can be written where the tasks are submitted


def own_generators(task: Task, fault: Fault, program: Program) -> Iterator[Passed]:
    """Yield changes after which a task draws only from generators that are made for it.

    Each comes with the task's seed, if the task itself can read one.
    """
    if (given := _made_at_submission(task, program)).splices:
        yield Passed("", given)
        return
    if not (entry := entry_of(task, program)):
        return
    shared = [*_global_generators(task, program), *_private_generators(task, program)]
    if not 0 < len(shared) == len({each.maker for each in shared}):
        return  # two generators of one kind would have equal streams
    named: dict[str, _Shared] = {}
    change = Change()
    for each in shared:
        helpers = calls_leading_to(each.draws, entry, program)
        is_in_lambda = entry is not task and any(task in ancestors(call) for call in each.draws)
        if is_in_lambda or (helpers and not each.is_global):
            return
        wishes = (*["generator"] * each.is_keyword, "rng", "task_rng", "own_rng", "other_rng")
        name = free_name([entry, *helpers], *(wish for wish in wishes if wish not in named))
        named[name] = each
        change += hand_down(name, each.name, helpers)
        change = sum((_drawn_from(name, call, each) for call in each.draws), change)
    draw = next((each.first_seed for each in shared if each.first_seed), "")
    for seed in entry_seeds(task, entry, fault, program, draw=draw):
        lines = "\n".join(_made(name, each, seed) for name, each in named.items())
        yield Passed(seed.text * (entry is task), at_top(entry, lines) + change + seed.change)


def _made(name: str, shared: _Shared, seed: Passed) -> str:
    made = shared.maker.format(as_seed(seed.text, f"task {name}"))
    return f"{name} = " + f"{shared.name} if {seed.text} is None else " * seed.is_optional + made


def _global_generators(task: Task, program: Program) -> Iterator[_Shared]:
    for package, draws in global_draws(task, program).items():
        methods = {qualified(call).rpartition(".")[2] for call in draws}
        if package == "random":
            yield _Shared(draws, imported(_PYTHON) + "({})", imported("random"))
        elif package == "numpy":
            maker = _NUMPY if methods <= _IN_BOTH else _LEGACY
            yield _Shared(draws, imported(maker) + "({})", imported("numpy.random"))
        elif methods <= {*_TORCH_FACTORIES} and not any(argument(c, "device") for c in draws):
            yield _Shared(
                draws, imported("torch.Generator") + "().manual_seed({})", "None", is_keyword=True
            )


def _private_generators(task: Task, program: Program) -> Iterator[_Shared]:
    reached = reached_from(task, program)
    job = next(job for job in jobs_of(program) if job.task is task)
    found: dict[ast.expr, dict[ast.Call, ast.expr]] = {}
    for call in (call for each in reached for call in calls_in(each)):
        if isinstance(call.func, ast.Attribute):
            made = _maker_among(origins_in(job, call.func.value, program))
            if made and set(reached).isdisjoint(ancestors(made)):
                found.setdefault(made, {})[call] = call.func.value
    for made, draws in found.items():
        if "seed" not in map(last_name, draws):
            used, kind = next(iter(draws.values())), qualified(made)
            draw = f"{text_of(used)}.{_SEED_FROM[kind]}" * _is_in_reach(used, job.call)
            maker = imported(kind) + "({})"
            yield _Shared(list(draws), maker, text_of(used), is_global=False, first_seed=draw)


def _is_in_reach(variable: ast.expr, where: ast.AST) -> bool:
    while isinstance(variable, ast.Attribute):
        variable = variable.value
    if (name := last_name(variable)) == "self":
        return enclosing(variable, ast.ClassDef) is enclosing(where, ast.ClassDef)
    return bindings(name, variable) == bindings(name, where)


def _made_at_submission(task: Task, program: Program) -> Change:
    """Where each task is handed the same generator, hand it a new one that is seeded from that."""
    change = Change()
    for job in (job for job in jobs_of(program) if job.task is task and not job.is_map):
        for value in (*job.arguments, *(each.value for each in job.call.keywords)):
            if (
                isinstance(value, ast.Name | ast.Attribute)
                and (made := _maker_among(program.origins_of(value)))
                and job.loop not in loops_around(made)
            ):
                seed = as_seed(f"{text_of(value)}.{_SEED_FROM[qualified(made)]}", "task")
                change += replace(value, f"{imported(qualified(made))}({seed})")
    return change


def _maker_among(origins: list[ast.expr]) -> ast.expr | None:
    calls = (each for each in origins if isinstance(each, ast.Call))
    return next((call for call in calls if qualified(call) in _SEED_FROM), None)


def _drawn_from(name: str, call: ast.Call, shared: _Shared) -> Change:
    if shared.is_keyword:
        return add_arguments(call, f"generator={name}")
    if isinstance(call.func, ast.Attribute):
        return replace(call.func.value, name)
    return replace(call.func, f"{name}.{qualified(call).rpartition('.')[2]}")
