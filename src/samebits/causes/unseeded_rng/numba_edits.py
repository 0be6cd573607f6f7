"""Changes that seed numba's generators, which only compiled code can reach."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from itertools import islice

from samebits.causes.unseeded_rng import NUMBA_THREADS
from samebits.edits.change import Change, imported, together
from samebits.edits.editing import indent, insert_after, insert_before, operand
from samebits.edits.faults import Fault
from samebits.edits.seeding import SEEDERS, seedings_of
from samebits.edits.seeds.new import own_seeds, rank_terms, seeds_for
from samebits.edits.start import seeds_around
from samebits.edits.syntax.names import qualified, unused_name
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import Function, ancestors, function_of, source_of, statement_of
from samebits.remedies.library_edits.calls import package_of
from samebits.remedies.library_edits.jitted import called_from, reached_by, serial_versions

_MODULES = "numpy.random", "random"  # numba has a generator for each
_TRIED = 2
_EACH_TURN = "each turn of the `prange` loop now seeds a generator, which slows a short turn"
_SERIAL = "the compiled code that {} calls now runs on one thread, which is slower"


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates, the best first."""
    functions = reached_by(fault, program)
    if fault.clues.source != NUMBA_THREADS:
        yield from _seeded(
            _modules_of(_draws_in(functions, program)) or _MODULES[:1], fault, program
        )
        return
    inner = (node for function in functions for node in ast.walk(function))
    loops = [n for n in inner if _is_parallel(n) and not any(map(_is_parallel, ancestors(n)))]
    drawing = [loop for loop in loops if isinstance(loop, ast.For) and _draws_in([loop], program)]
    if len(drawing) == 1:
        yield from _seeded_from_index(drawing[0], program)
    each_turn = together(_seeded_from_draw(loop, program) for loop in drawing)
    serial = together(serial_versions(fault, program)).noting(_SERIAL.format(fault.where))
    has_seed = any(_is_compiled(seeding.call) for seeding in seedings_of(program))
    modules = _modules_of(_draws_in(functions, program))
    for change in (each for each in (each_turn, serial) if each.splices):
        if has_seed:
            yield change
        yield from (change + seed for seed in islice(_seeded(modules, fault, program), _TRIED))


def _seeded(modules: Iterable[str], fault: Fault, program: Program) -> Iterator[Change]:
    """Call a compiled function that sets the seed: beside the others, or before the draws."""
    if not (statements := program.statements_at(fault.place)):
        return
    line, modules = statements[0], list(modules)
    if any(use.role != "main" or not use.is_on_main_thread for use in fault.uses):
        place = line  # each thread has generators of its own
    else:
        for seeding in seedings_of(program):
            beside = seeds_around(statement_of(seeding.call), program)
            if beside and not _is_compiled(seeding.call):
                # With NumPy's own seed it would repeat NumPy's numbers.
                number = getattr(seeding.seed, "value", None)
                seed = str(number + 1) if type(number) is int else f"{operand(seeding.seed)} + 1"
                seed = " + ".join([seed, *rank_terms(beside[-1], fault)[:1]])
                definition, name = _seeder(modules, beside[-1])
                yield definition + insert_after(beside[-1], f"{name}({seed})")
                break
        way = (s for each in program.way_to(line) for s in (each, *ancestors(each)))
        place = next((s for s in way if isinstance(s, ast.stmt) and program.runs_once(s)), line)
        fault = fault._replace(uses=tuple(use._replace(times=1) for use in fault.uses))
    definition, name = _seeder(modules, place)
    for new in islice(seeds_for(place, fault, program, "numpy"), _TRIED + 1):
        yield definition + insert_before(place, f"{name}({new.text})") + new.change


def _seeder(modules: list[str], caller: ast.stmt) -> tuple[Change, str]:
    """Define the function after the imports that come before its caller, and return its name."""
    source, body = source_of(caller), source_of(caller).tree.body
    name = unused_name(source, "seed_numba")
    lines = [f"@{imported('numba.njit')}", f"def {name}(seed):"]
    lines += [indent(source) + line for line in _seed_calls(modules, "seed")]
    top = next(each for each in (caller, *ancestors(caller)) if each in body)
    imports = [
        each
        for each in body
        if isinstance(each, ast.Import | ast.ImportFrom) and each.lineno < vars(top)["lineno"]
    ]
    if isinstance(top, Function | ast.ClassDef) or not imports:
        return insert_before(body[body.index(top)], "\n".join([*lines, "\n"])), name
    following = source.lines[imports[-1].end_lineno :][:2]
    missing = 2 - next((n for n, text in enumerate(following) if text.strip()), 2)
    return insert_after(imports[-1], "\n".join(["\n", *lines]) + "\n" * missing), name


def _seeded_from_index(loop: ast.For, program: Program) -> Iterator[Change]:
    """The index alone keeps the streams apart if the loop runs once, and nothing else draws."""
    compiled = [node for node in program.calls if _is_compiled(node)]
    draws = _draws_in([loop], program)
    is_alone = set(_draws_in(compiled, program)) <= set(draws) and program.facts.ranks == 1
    if is_alone and program.runs_once(loop) and len(modules := _modules_of(draws)) == 1:
        seed = next(s for s in own_seeds(loop, program) if s.isidentifier() or s.isdecimal())
        terms = [seed] * (seed != "0") + [ast.unparse(loop.target)]
        (call,) = _seed_calls(modules, " + ".join(terms))
        yield insert_before(loop.body[0], call).noting(_EACH_TURN)


def _seeded_from_draw(loop: ast.For, program: Program) -> Change:
    """Number the turns from a draw, so that each call has other streams."""
    modules, first = (
        _modules_of(_draws_in([loop], program)),
        unused_name(source_of(loop), "first_seed"),
    )
    draw = f"{first} = {imported(f'{modules[0]}.randint')}(2, 2**30)"
    step = f"{len(modules)} * " * (len(modules) > 1)
    turn = _seed_calls(modules, f"{first} + {step}{ast.unparse(loop.target)}")
    # The calling thread takes turns too, and which it took last is up to the scheduler.
    after = _seed_calls(modules, f"{first} - {len(modules)}")
    change = insert_before(loop, draw) + insert_before(loop.body[0], "\n".join(turn))
    return (change + insert_after(loop, "\n".join(after))).noting(_EACH_TURN)


def _seed_calls(modules: list[str], seed: str) -> list[str]:
    """Both generators give the same numbers from one seed, so the second gets the next."""
    return [
        f"{imported(f'{module}.seed')}({seed}{' + 1' * index})"
        for index, module in enumerate(modules)
    ]


def _draws_in(nodes: Iterable[ast.AST], program: Program) -> list[ast.Call]:
    """List the calls that draw inside these nodes, or in a function that they call."""
    calls = [call for node in nodes for call in ast.walk(node) if isinstance(call, ast.Call)]
    functions = called_from([call.func for call in calls], program)
    calls += [call for f in functions for call in ast.walk(f) if isinstance(call, ast.Call)]
    return [c for c in calls if _modules_of([c]) and qualified(c) not in SEEDERS]


def _modules_of(calls: list[ast.Call]) -> list[str]:
    used = {qualified(call).rpartition(".")[0] for call in calls}
    return [module for module in _MODULES if module in used]


def _is_parallel(node: ast.AST) -> bool:
    return isinstance(node, ast.For) and qualified(node.iter) == "numba.prange"


def _is_compiled(node: ast.AST) -> bool:
    function = function_of(node)
    in_lambda = any(isinstance(a, ast.Call) and package_of(a) == "numba" for a in ancestors(node))
    return in_lambda or bool(function and "numba" in map(package_of, function.decorator_list))
