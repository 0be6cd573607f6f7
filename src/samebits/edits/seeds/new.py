"""Chooses a new seed, so that every generator, call, worker and rank keeps a stream of its own."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from samebits.edits.change import Change, as_seed, imported
from samebits.edits.editing import DEFINITION, insert_before
from samebits.edits.faults import Fault
from samebits.edits.pools.tasks import task_seeds
from samebits.edits.seeding import (
    GENERATORS,
    is_seed_variable,
    seed_of,
    seed_variables,
    seedings_of,
    usual_number,
)
from samebits.edits.seeds.clashes import GLOBAL
from samebits.edits.syntax.names import last_name, names_at, qualified, unused_name
from samebits.edits.syntax.program import Program, loops_around
from samebits.edits.syntax.source import ancestors, function_of, parent, source_of, span, text_of

_TAKES_LISTS = "numpy.Generator"
_RANKS = "rank", "global_rank", "RANK"
_TRIED = 2  # of the program's own seed variables


class Seed(NamedTuple):
    """An expression for a seed, and what else must change for it to work."""

    text: str
    change: Change = Change()


def seeds_for(
    node: ast.AST, fault: Fault, program: Program, family: str = "", is_global: bool = False
) -> Iterator[Seed]:
    """Yield seeds for the generator that is made or seeded at a node, the plainest first.

    `family` is one of `seeding.GENERATORS`, or a global generator's package. Without one, as for
    a library's `random_state`, the seed may equal that of another line. It is an integer below
    2**32 wherever no other will do.
    """
    stream = (family or f"{fault.cause} {fault.number}") if not is_global else GLOBAL + family
    for terms, change in _terms(node, fault, program, family, is_global):
        for rank in [[term] for term in rank_terms(node, fault)] or [[]]:
            yield Seed(as_seed(_joined([*terms, *rank], family), stream), change)


def own_seeds(node: ast.AST, program: Program) -> list[str]:
    """List the program's seed as it can be written at a node: a variable, or else a number."""
    return [*seed_variables(node, program)[:_TRIED], str(usual_number(program))]


def new_generator(
    node: ast.AST, fault: Fault, program: Program, maker: str, *names: str
) -> Iterator[tuple[str, Change]]:
    """Yield the name of a seeded generator that is made once above a node, with that change."""
    outer = [each for each in (node, *ancestors(node)) if isinstance(each, ast.stmt)]
    once = (s for s in outer if program.runs_once(s) and not isinstance(parent(s), ast.ClassDef))
    name = unused_name(source_of(node), *names) + f"_{fault.number + 1}" * bool(fault.number)
    family = GENERATORS[maker]
    for place in dict.fromkeys([*islice(once, 1), outer[-1]]):
        gap = "\n\n" * isinstance(place, ast.FunctionDef | ast.ClassDef)
        for base in own_seeds(place, program):
            terms = [_unused(base, fault, program, family, False), *rank_terms(place, fault)[:1]]
            made = f"{imported(maker)}({as_seed(_joined(terms, family), family)})"
            yield name, insert_before(place, f"{name} = {made}{gap}", DEFINITION)


def rank_terms(node: ast.AST, fault: Fault) -> list[str]:
    """List ways to write the rank at a node, if several ranks run the fault's line."""
    if len({use.rank for use in fault.uses_here}) < 2:
        return []
    named = [name for name in names_at(node) if name in _RANKS][:1]
    return [
        *named,
        f'int({imported("os.environ")}.get("RANK", 0))',
        f"{imported('torch.distributed.get_rank')}()",
    ]


def _terms(
    node: ast.AST, fault: Fault, program: Program, family: str, is_global: bool
) -> Iterator[tuple[list[str], Change]]:
    """Yield what to add up for a seed, but for the rank, with the change that it needs."""

    uses, counters = fault.uses_here, _counters(node)
    has_siblings = len({use.process for use in uses}) > max(len({use.rank for use in uses}), 1)
    has_siblings |= any(use.role == "pool" or not use.is_on_main_thread for use in uses)

    def bases_at(where: ast.AST) -> list[str]:
        is_first = is_global and not has_siblings  # so it may be the seed that the program has
        return [_unused(s, fault, program, family, is_first) for s in own_seeds(where, program)]

    bases = bases_at(node)
    is_repeated = any(use.times > 1 for use in uses) or bool(loops_around(node))
    draws = [] if is_global else [[draw] for draw in _draws(_seeded_at(node, program), family)[:1]]
    if any(use.role == "loader" for use in uses):  # PyTorch seeds each worker anew, in each epoch
        own = f"{imported('torch.initial_seed')}()" + " % 2**32" * _is_narrow(family)
        found = [[own]] * (is_global and not is_repeated) + [_draws(["torch"], family)]
    elif has_siblings:
        for seed, change in task_seeds(node, program, lambda where: bases_at(where)[0]):
            yield [seed, *counters], change
        # Only a whole run shows that all of a parameter's values are distinct.
        found = [[bases[0], name, *counters] for name in _parameters(node) * program.facts.is_whole]
    elif not is_repeated and (program.runs_once(node) or _was_seen_once(node, fault, program)):
        # A number would not follow a seed that the user can choose.
        is_chosen = any(not isinstance(each.seed, ast.Constant) for each in seedings_of(program))
        found = [*([base] for base in bases[:-1]), *draws * is_chosen, bases[-1:]]
    else:
        function = function_of(node)
        can_count = len(counters) == 1 or (bool(counters) and family == _TAKES_LISTS)
        can_count &= function is None or program.runs_once(function.body[0])
        found = [[base, *counters] for base in (bases[0], bases[-1]) * can_count] + draws
        yield from ((terms, Change()) for terms in found)
        made = new_generator(node, fault, program, "random.Random", "seeds", "seed_source")
        for name, change in islice(made, _TRIED):
            yield [f"{name}.getrandbits({32 if _is_narrow(family) else 64})"], change
        return
    yield from ((terms, Change()) for terms in found)


def _was_seen_once(node: ast.AST, fault: Fault, program: Program) -> bool:
    """Whether a whole run came to a node once, and one with more epochs would do so too."""
    return bool(fault.uses_here) and program.facts.is_whole and not program.may_repeat(node)


def _seeded_at(node: ast.AST, program: Program) -> list[str]:
    """List the packages whose global generators may have their seeds by the time a node runs."""
    seedings = seedings_of(program)
    if function_of(node) is None:
        tops = ((each, program.way_to(each.call)[-1]) for each in seedings)
        seedings = [
            s for s, top in tops if source_of(top) is source_of(node) and span(top) < span(node)
        ]
    return [package for seeding in seedings for package in seeding.packages]


def _draws(packages: list[str], family: str) -> list[str]:
    """List ways to draw a seed from these global generators."""
    is_narrow = _is_narrow(family)
    ways = {
        "random": f"{imported('random.getrandbits')}({32 if is_narrow else 64})",
        "numpy": f"{imported('numpy.random.randint')}(2**31)",  # the most that Windows allows
        "torch": f"{imported('torch.randint')}(2**{32 if is_narrow else 62}, ()).item()",
    }
    return [way for package, way in ways.items() if package in packages]


def _unused(base: str, fault: Fault, program: Program, family: str, is_global: bool) -> str:
    """Add to a seed what keeps its stream apart from those of the family's other generators."""
    seeds = [
        each.seed for each in seedings_of(program) if family in each.packages and not is_global
    ]
    made = (call for call in program.calls if GENERATORS.get(qualified(call)) == family)
    own = program.calls_at(fault.place)
    seeds += filter(None, (seed_of(call) for call in made if call not in own))
    origins = [origin for seed in seeds for origin in program.origins_of(seed)]
    taken = {text_of(origin) for origin in origins}
    if any(map(is_seed_variable, origins)) or str(usual_number(program)) in taken:
        taken |= {base, str(usual_number(program))}  # under any name, it is likely the same number
    options = (
        str(int(base) + n) if base.isdecimal() else base + f" + {n}" * bool(n)
        for n in range(fault.seed_offset, fault.seed_offset + len(taken) + fault.number + 1)
    )
    return [text for text in options if text not in taken][
        fault.number if family and not is_global else 0
    ]


def _counters(node: ast.AST) -> list[str]:
    """Name the index of each loop around a node, the outermost first, if all of them have one."""
    found = []
    for loop in reversed(loops_around(node)):
        target, maker = getattr(loop, "target", None), last_name(getattr(loop, "iter", loop))
        if maker == "enumerate" and isinstance(target, ast.Tuple):
            target = target.elts[0]
        elif maker not in ("range", "trange"):
            return []
        if not isinstance(target, ast.Name) or target.id == "_":
            return []
        found.append(target.id)
    return found


def _parameters(node: ast.AST) -> list[str]:
    """List the first parameters of a node's function, one of which may number its calls."""
    function = function_of(node)
    names = [each.arg for each in function.args.args] if function else []
    return [name for name in names if name not in ("self", "cls")][:_TRIED]


def _joined(terms: list[str], family: str) -> str:
    if family == _TAKES_LISTS and len(terms) > 1:
        return f"[{', '.join(terms)}]"
    if len(terms) == 3:  # an index and a rank, whose sum would repeat
        terms = [terms[0], terms[1], f"1_000_003 * {terms[2]}"]
    return " + ".join(terms[terms[0] == "0" and len(terms) > 1 :])


def _is_narrow(family: str) -> bool:
    """Whether a seed must be below 2**32."""
    return family not in ("random", "torch", _TAKES_LISTS)
