"""Changes that give a set's items an order of their own, or put a checksum in place of `hash()`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.causes.hash_order import sets
from samebits.causes.hash_order.checksums import checksums
from samebits.causes.hash_order.dicts import as_dicts
from samebits.causes.hash_order.inside import BY_ADDRESS, HASHES, SEED
from samebits.edits.change import Change, imported
from samebits.edits.editing import insert_after, insert_before, replace
from samebits.edits.faults import Fault
from samebits.edits.sorting import is_order_lost, is_split_by_position, sort
from samebits.edits.syntax.names import last_name, qualified, unused_name
from samebits.edits.syntax.program import Program, loops_around
from samebits.edits.syntax.source import ancestors, parent, source_of, statement_of, text_of

_NAMING = "name", "id", "index", "idx", "key"  # attributes that may tell objects apart
_SLOWER = "{} now looks through the whole set for each item that it takes, which is slower"
_MIXING = f"lambda item: {imported('hashlib.sha256')}(repr(item).encode()).digest()"
_MIXED = (
    "{} is sorted by a digest, since it is then sliced: plain order would put like items together"
)
_LISTS_TOO = "warning: {} now also sorts the lists that other callers give it"


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates, the best first."""
    expressions, source = program.expressions_at(fault.place), fault.clues.source
    if source == SEED:  # the line only shows the difference
        expressions = program.behind(expressions)
    if source in (HASHES, SEED) and fault.clues.detail != BY_ADDRESS:
        yield from checksums(expressions, program)
    if source == HASHES:
        return
    used = [node for node in expressions if _is_order_used(node, program)]
    known = [node for node in used if sets.is_set(node, program)]
    guesses = _guesses(used, known, fault, program) if source != SEED else []
    # Of more than two guesses together, one could be a list whose order is meant.
    groups = [[each for each in known if not _is_only_passed(each)], known]
    groups += [*([each] for each in known), *([*known, each] for each in guesses), guesses[:2]]
    ways = [_ways(group, fault, program) for group in dict.fromkeys(map(tuple, groups)) if group]
    if known:
        yield from ways.pop(0)
    for node in expressions:  # as in `map(list, groups)` or `default=list`
        if qualified(node) == "list" and not isinstance(node, ast.Call) and _is_passed(node):
            yield replace(node, "sorted")
    # A guess is more often the wrong expression than one whose items cannot be sorted.
    yield from (change for way in ways for change in way[:1])
    yield from (change for way in ways for change in way[1:])


def _is_order_used(node: ast.expr, program: Program) -> bool:
    if is_order_lost(node):
        return last_name(parent(node) or node) == "sorted" and _has_sets(node, program)
    return bool(sets.is_gone_through(node) or sets.pop_of(node) or sets.is_handed_over(node))


def _is_only_passed(node: ast.expr) -> bool:
    return sets.is_handed_over(node) and not sets.is_gone_through(node)


def _is_passed(node: ast.expr) -> bool:
    above = parent(node)
    takers = "map", "apply", "agg", "transform"
    return getattr(above, "arg", "") == "default" or last_name(above or node) in takers


def _guesses(
    used: list[ast.expr], known: list[ast.expr], fault: Fault, program: Program
) -> list[ast.expr]:
    """List what else may be the set. Sorting what is made from it could undo a shuffle."""
    found = [
        node
        for node in reversed(used)  # the innermost first
        if node not in known
        and sets.may_be_set(node, program)
        and not any(node in ancestors(each) for each in known)
        and not (fault.clues.packages and isinstance(node, ast.Call))
    ]
    return sorted(found, key=_is_only_passed)


def _ways(group: tuple[ast.expr, ...], fault: Fault, program: Program) -> list[Change]:
    """List the changes that order all of these sets."""
    in_dicts = as_dicts(group, program)
    if fault.clues.detail == BY_ADDRESS:  # `repr` would sort by address
        stored = (n for s in program.sources.values() for n in s.nodes if _is_stored(n))
        names = set(map(last_name, stored))
        keys = [f"lambda item: item.{name}" for name in _NAMING if name in names]
        found = [in_dicts, *(_at_uses(group, key, fault, program) for key in (*keys[:2], ""))]
    elif any(is_split_by_position(node, program) for node in group):
        mixed = _at_uses(group, _MIXING, fault, program)
        found = [mixed and mixed.noting(_MIXED.format(fault.where))]
    else:
        first, *others = _keys(group, program)
        found = [_at_makers(group, first, program), _at_uses(group, first, fault, program)]
        for key in others:
            found.append(_at_makers(group, key, program) or _at_uses(group, key, fault, program))
        found.append(in_dicts)
    return list(dict.fromkeys(filter(None, found)))


def _is_stored(node: ast.AST) -> bool:
    is_field = isinstance(above := parent(node), ast.AnnAssign) and above.target is node
    return is_field or (isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))


def _keys(group: tuple[ast.expr, ...], program: Program) -> list[str]:
    """List the keys to sort by, where "" is none. `<` on sets raises nothing, and is no order."""
    if any(_has_sets(node, program) for node in group):
        return ["sorted"]
    items = [item for node in group for item in sets.items_of(node, program)]
    types = {type(item.value) for item in items if isinstance(item, ast.Constant)}
    if type(None) in types or {str, int} <= types:
        return ["repr"]
    may_have_sets = any(qualified(call) == "frozenset" for call in program.calls)
    return ["", "repr", *["sorted"] * may_have_sets]


def _has_sets(node: ast.expr, program: Program) -> bool:
    return any(qualified(item) == "frozenset" for item in sets.items_of(node, program))


def _at_makers(group: tuple[ast.expr, ...], key: str, program: Program) -> Change | None:
    """Sort the sets where they are made, if a list serves wherever they go."""
    change = Change()
    for node in group:
        makers = [each for each in sets.makers_of(node, program) if sets.is_set(each, program)]
        if not makers or not all(sets.works_as_list(each, program) for each in makers):
            return None
        if any(isinstance(each, ast.Name | ast.Subscript) for each in makers):
            return None  # it is made somewhere else, and may be shared
        change = sum((sort(each, key) for each in makers), change)
    return change


def _at_uses(
    group: tuple[ast.expr, ...], key: str, fault: Fault, program: Program
) -> Change | None:
    change = Change()
    for node in group:
        if (call := sets.pop_of(node)) is None:
            change += sort(node, key)
        elif taken := _take_least(node, call, key):
            change += taken.noting(_SLOWER.format(fault.where)) if loops_around(call) else taken
        else:
            return None
        if sets.is_parameter(node) and any(map(_is_sequence, sets.makers_of(node, program))):
            change = change.noting(_LISTS_TOO.format(fault.where))
    return change


def _is_sequence(node: ast.expr) -> bool:
    return sets.is_ordered(node) and not isinstance(node, ast.Constant)


def _take_least(node: ast.expr, pop: ast.Call, key: str) -> Change | None:
    """Have `pop()` take the least item."""
    least, statement = f"min({text_of(node)}{f', key={key}' * bool(key)})", statement_of(pop)
    if not isinstance(node, ast.Name | ast.Attribute | ast.Subscript):  # nothing else has the set
        return replace(pop, least)
    match statement:
        case ast.Assign([ast.Name(name)], value) if value is pop:
            return replace(pop, least) + insert_after(statement, f"{text_of(node)}.remove({name})")
    between = [*ancestors(pop)][: [*ancestors(pop)].index(statement)]
    runs_always = all(isinstance(e, ast.Call | ast.BinOp | ast.Attribute) for e in between)
    if hasattr(statement, "body") or not runs_always:
        return None
    name = unused_name(source_of(pop), "item", "least")
    taking = f"{name} = {least}\n{text_of(node)}.remove({name})"
    return insert_before(statement, taking) + replace(pop, name)
