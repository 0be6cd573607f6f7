"""Changes that let the program's own seed arrive, where it is taken for absent or is None."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from itertools import islice

from samebits.edits.change import Change, together
from samebits.edits.editing import argument, operand, replace, set_keywords, wrap
from samebits.edits.faults import Fault
from samebits.edits.seeding import (
    GENERATORS,
    SEEDERS,
    destinations_of,
    is_seed_variable,
    seed_of,
    usual_number,
)
from samebits.edits.seeds.new import seeds_for
from samebits.edits.syntax.names import bindings, last_name, qualified
from samebits.edits.syntax.program import Program, passed_as
from samebits.edits.syntax.source import (
    Function,
    ancestors,
    block_of,
    inside,
    parent,
    statement_of,
    text_of,
)


def deciding_seeds(node: ast.AST, program: Program) -> list[ast.expr]:
    """List the seed variables that a node reads, or whose tests decide whether it runs."""
    parts: list[ast.AST] = []
    for statement in program.way_to(node):
        parts += inside(statement)
        for each in [statement, *ancestors(statement)]:
            if isinstance(each, Function):
                break
            if isinstance(each, ast.stmt):
                earlier = block_of(each)[: block_of(each).index(each)]
                exits = [
                    e
                    for e in earlier
                    if isinstance(e, ast.If) and isinstance(e.body[-1], ast.Return)
                ]
                parts += [
                    p for test in (*exits, each) if isinstance(test, ast.If) for p in inside(test)
                ]
    seeds = [p for p in parts if isinstance(p, ast.expr) and is_seed_variable(p) and _is_read(p)]
    origins = (origin for seed in seeds for origin in program.origins_of(seed)[1:])
    seeds += [
        p for o in origins for p in ast.walk(o) if isinstance(p, ast.expr) and is_seed_variable(p)
    ]
    return list(dict.fromkeys(seeds))


def accept_zero(seeds: list[ast.expr], program: Program) -> Iterator[Change]:
    """Yield changes to the tests that take a seed of 0 for none, one by one and then together."""
    changes = [
        test for seed in seeds if _may_be_zero(seed, program) and (test := _exact_test(seed))
    ]
    if changes and not _reseeds_often(seeds, program):
        yield from [*changes, together(changes)]


def give_default(
    seeds: list[ast.expr],
    fault: Fault,
    program: Program,
    family: str = "",
    is_global: bool = False,
) -> Iterator[Change]:
    """Yield changes that put a seed where None comes from: an option, a call or a default."""
    number = str(usual_number(program))
    for origin in dict.fromkeys(each for seed in seeds for each in program.origins_of(seed)):
        if (option := _option_for(origin, program)) and _is_none(argument(option, "default")):
            found: Iterable[Change] = [set_keywords(option, default=number)]
        elif _is_none(origin) and isinstance(parent(origin), ast.arguments):
            found = islice(_passed_by_callers(origin, fault, program, family, is_global), 2)
        else:
            found = [replace(origin, number)] * _is_none(origin)
        if (
            not isinstance(parent(origin), ast.arguments)
            and found
            and _reseeds_often(seeds, program)
        ):
            continue
        # A test that the new 0 will reach must let it through.
        later = [s for s in seeds if option or statement_of(s) is not statement_of(origin)]
        reached = [s for s in later if number == "0" and _may_come_from(s, origin, program)]
        tests = list(filter(None, map(_exact_test, reached)))
        yield from (sum(tests, change) for change in found)


def _reseeds_often(seeds: list[ast.expr], program: Program) -> bool:
    """Whether a loop may hand a generator one of these as it is, and so repeat its noise."""
    names = set(map(last_name, seeds))
    calls = (call for call in program.calls if qualified(call) in (*GENERATORS, *SEEDERS))
    return any(
        names.intersection(map(last_name, ast.walk(seed)))
        and program.may_repeat(call)
        and not any(map(_varies, program.origins_of(seed)))
        for call in calls
        if (seed := seed_of(call))
    )


def _varies(seed: ast.expr) -> bool:
    """Whether it is the likes of `seed + epoch`, or the variable of a loop."""
    targets = map(parent, bindings(seed.id, seed)) if isinstance(seed, ast.Name) else ()
    return isinstance(seed, ast.BinOp) or any(
        isinstance(t, ast.For | ast.comprehension) for t in targets
    )


def _may_come_from(seed: ast.expr, origin: ast.expr, program: Program) -> bool:
    return text_of(origin) in map(text_of, program.origins_of(seed))


def _passed_by_callers(
    default: ast.expr, fault: Fault, program: Program, family: str, is_global: bool
) -> Iterator[Change]:
    known = parent(default)
    if not (isinstance(known, ast.arguments) and isinstance(function := parent(known), Function)):
        return
    parameters = [*zip(known.args[::-1], known.defaults[::-1], strict=False)]
    parameters += [(a, d) for a, d in zip(known.kwonlyargs, known.kw_defaults, strict=True) if d]
    name = next((each.arg for each, value in parameters if value is default), "")
    calls = [call for call in program.callers_of(function) if not passed_as(name, function, call)]
    if len(calls) > 1:  # the line ran once for each of them, which says nothing of any one
        uses = tuple(use._replace(times=1) for use in fault.uses)
        fault = fault._replace(uses=uses if all(map(program.runs_once, calls)) else fault.uses)
    choices = (
        seeds_for(call, fault._replace(number=fault.number + n), program, family, is_global)
        for n, call in enumerate(calls)
    )
    for seeds in zip(*choices, strict=False):
        given = (
            set_keywords(c, **{name: s.text}) + s.change for c, s in zip(calls, seeds, strict=True)
        )
        yield together(given)


def _exact_test(seed: ast.expr) -> Change | None:
    above = parent(seed)
    if isinstance(above, ast.UnaryOp) and isinstance(above.op, ast.Not):
        return replace(above, f"{text_of(seed)} is None")
    if isinstance(above, ast.Compare) and ast.unparse(above) == f"{ast.unparse(seed)} > 0":
        return replace(above, f"{text_of(seed)} >= 0")
    if _is_tested(seed):
        return wrap(seed, "", " is not None")
    if (
        isinstance(above, ast.BoolOp)
        and isinstance(above.op, ast.Or)
        and above.values[:-1] == [seed]
    ):
        if _is_none(other := above.values[1]):
            return replace(above, text_of(seed))
        return replace(above, f"{operand(other)} if {text_of(seed)} is None else {text_of(seed)}")
    return None


def _is_tested(node: ast.AST) -> bool:
    above = parent(node)
    return getattr(above, "test", None) is node or (
        isinstance(above, ast.BoolOp) and _is_tested(above)
    )


def _may_be_zero(seed: ast.expr, program: Program) -> bool:
    """Whether nothing shows otherwise. Each candidate that fails costs two runs."""
    origins = program.origins_of(seed)
    options = list(filter(None, (_option_for(origin, program) for origin in origins)))
    ends = [argument(option, "default") for option in options]
    ends += [o for o in origins if not (program.values_of(o) or _option_for(o, program))]
    if options and program.facts.is_given_zero:
        return True
    return not all(_is_none(end) or (isinstance(end, ast.Constant) and end.value) for end in ends)


def _option_for(node: ast.expr, program: Program) -> ast.Call | None:
    """Find the `add_argument` that declares an attribute such as `args.seed`."""
    if not isinstance(node, ast.Attribute):
        return None
    return next((call for call in program.calls if node.attr in destinations_of(call)), None)


def _is_read(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Load)


def _is_none(node: ast.expr | None) -> bool:
    return node is None or (isinstance(node, ast.Constant) and node.value is None)
