"""Changes for the calls that hand over results as they finish."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.edits.change import Change
from samebits.edits.editing import argument, operand, replace, splice, wrap
from samebits.edits.pools.jobs import calls_in
from samebits.edits.syntax.names import bindings, last_name, qualified, uses_of
from samebits.edits.syntax.program import Program, loops_around
from samebits.edits.syntax.source import ancestors, function_of, parent, source_of, span, text_of

Loop = ast.For | ast.comprehension
_PASS_ON = "tqdm", "track", "enumerate"
_ORDERED = ast.List | ast.ListComp | ast.Tuple | ast.Dict | ast.DictComp
_STOPS_EARLY = (
    "warning: the loop that stops early now goes through the results in the order of submission, "
    "so it may wait for a slow task where it took a faster one"
)
_ALL_FIRST = "the results are now used only once all of them are there"
_OLDEST = "the loop now waits for its oldest task, so a slow one can hold back the start of others"


def ordered_futures(call: ast.Call, program: Program) -> Iterator[Change]:
    """Go through the futures themselves in place of `as_completed`, since `result()` waits."""
    futures, loop = argument(call, "fs", 0), _loop_over(call)
    if not (futures and qualified(call).endswith("futures.as_completed")) or _is_race(call):
        return
    if (listed := _as_list(futures, program)) is None:
        return
    source, (start, end), (first, last) = source_of(call), span(call), span(futures)
    if loop and _waits_for_each(loop) and not argument(call, "timeout", 1):
        if isinstance(futures, ast.GeneratorExp):  # left lazy, it would submit one task at a time
            first, last, before, after = first + 1, last - 1, "[", "]"
        elif _can_be_iterated(futures, loop, program):
            before, after = "", ""
        else:
            before, after = "list(", ")"
        change = splice(source, start, first, before) + splice(source, last, end, after)
        yield _noted(change + listed, call)
    elif isinstance(futures, ast.Name | ast.Attribute) and not _exits(loop):
        kinds = program.origins_of(futures)
        is_list = any(isinstance(each, ast.List | ast.ListComp) for each in kinds)
        order = text_of(futures) if is_list else f"list({text_of(futures)})"
        yield (wrap(call, "sorted(", f", key={order}.index)") + listed).noting(_ALL_FIRST)


def ordered_map(call: ast.Call, program: Program) -> Iterator[Change]:
    """Use `imap` in place of `imap_unordered`."""
    if not _is_race(call):
        for name in program.origins_of(call.func):
            if isinstance(name, ast.Attribute) and name.attr == "imap_unordered":
                yield _noted(_renamed(name, "imap"), call)


def ordered_jobs(call: ast.Call, program: Program) -> Iterator[Change]:
    """Ask joblib for a `generator` in place of a `generator_unordered`."""
    if (value := argument(call, "return_as")) and not _is_race(outer := parent(call) or call):
        for each in program.origins_of(value):
            if isinstance(each, ast.Constant) and each.value == "generator_unordered":
                yield _noted(replace(each, text_of(each).replace("_unordered", "")), outer)


def wait_for_oldest(call: ast.Call, program: Program) -> Iterator[Change]:
    """Take the oldest future in a loop that takes all in the end. A single wait is a race."""
    futures, mode, statement = (
        argument(call, "fs", 0),
        argument(call, "return_when", 2),
        parent(call),
    )
    if not (
        qualified(call).endswith("futures.wait")
        and isinstance(futures, ast.Name)
        and mode
        and not argument(call, "timeout", 1)
        and isinstance(statement, ast.Assign)
        and isinstance(pair := statement.targets[0], ast.Tuple)
        and (loops := loops_around(call))
        and not _exits(loops[0])
        and (listed := _as_list(futures, program)) is not None
    ):
        return
    done, rest = pair.elts
    takers = [_loop_over(use) for use in uses_of(done, last_name(done))]
    if not all(loop and _waits_for_each(loop) for loop in takers):
        return
    if last_name(rest) == futures.id:
        change = replace(call, f"{futures.id}[:1], {futures.id}[1:]")
    elif not uses_of(rest, last_name(rest)):
        change = replace(statement, f"{text_of(done)} = list({futures.id})[:1]")
    else:
        return
    yield (change + listed).noting(_OLDEST)


def _as_list(futures: ast.expr, program: Program) -> Change | None:
    """Make a list of what is a set. Return None if it is needed as one."""
    sets = [each for each in program.origins_of(futures) if _is_set(each)]
    change = Change()
    for each in sets:
        source, (start, end) = source_of(each), span(each)
        if not isinstance(each, ast.Call):
            change += splice(source, start, start + 1, "[") + splice(source, end - 1, end, "]")
        else:
            change += replace(each.func, "list") if each.args else replace(each, "[]")
    if sets and isinstance(futures, ast.Name):
        for above in map(parent, uses_of(bindings(futures.id, futures)[0], futures.id)):
            if isinstance(above, ast.Attribute) and above.attr == "add":
                change += _renamed(above, "append")
            elif isinstance(above, ast.BinOp) or getattr(above, "attr", "remove") != "remove":
                return None
    return change


def _is_set(node: ast.expr) -> bool:
    is_made = isinstance(node, ast.Call) and qualified(node) == "set"
    return is_made or isinstance(node, ast.Set | ast.SetComp)


def _can_be_iterated(futures: ast.expr, loop: Loop, program: Program) -> bool:
    """Whether all futures are there before the loop, which does not add or remove any."""
    if isinstance(futures, ast.Call) and last_name(futures) in ("keys", "values"):
        futures = getattr(futures.func, "value", futures)
    origins = program.origins_of(futures)
    is_whole = any(isinstance(e, _ORDERED) or _is_set(e) or qualified(e) == "list" for e in origins)
    for node in ast.walk(_whole(loop)):
        if isinstance(node, ast.Attribute | ast.Subscript) and text_of(node.value) == operand(
            futures
        ):
            is_read = getattr(node, "attr", "get") in ("get", "index", "keys", "values")
            is_whole &= is_read and isinstance(node.ctx, ast.Load)
    return is_whole and not any(isinstance(each, ast.GeneratorExp) for each in origins)


def _loop_over(node: ast.AST) -> Loop | None:
    while isinstance(above := parent(node), ast.Call) and last_name(above) in _PASS_ON:
        node = above
    if isinstance(above, ast.Assign) and isinstance(name := above.targets[0], ast.Name):
        return next(filter(None, map(_loop_over, _later_uses(name))), None)
    return above if isinstance(above, Loop) and above.iter is node else None


def _later_uses(name: ast.Name) -> list[ast.Name]:
    statement = parent(name)
    return [
        use for use in uses_of(name, name.id) if statement and span(use) > span(statement)[::-1]
    ]


def _whole(loop: Loop) -> ast.AST:
    return loop if isinstance(loop, ast.For) else next(ancestors(loop))


def _waits_for_each(loop: Loop) -> bool:
    names = {each.id for each in ast.walk(loop.target) if isinstance(each, ast.Name)}
    methods = (call.func for call in calls_in(_whole(loop)) if isinstance(call.func, ast.Attribute))
    called = {each.attr for each in methods if last_name(each.value) in names}
    return bool(called & {"result", "exception"}) and "done" not in called


def _exits(loop: ast.AST | None) -> list[ast.stmt]:
    """List the statements that leave a loop before its end."""
    return [
        node
        for node in (ast.walk(loop) if loop else ())
        if (isinstance(node, ast.Break) and loops_around(node)[0] is loop)
        or (isinstance(node, ast.Return) and loop and function_of(node) is function_of(loop))
    ]


def _is_race(results: ast.AST) -> bool:
    """Whether only the fastest is wanted, so that an order would defeat the purpose."""
    above, loop = parent(results), _loop_over(results)
    is_cut = isinstance(above, ast.Call) and last_name(above) in ("next", "islice")
    return is_cut or any(parent(each) is loop for each in _exits(loop))


def _noted(change: Change, results: ast.AST) -> Change:
    return change.noting(_STOPS_EARLY) if _exits(_loop_over(results)) else change


def _renamed(node: ast.Attribute, name: str) -> Change:
    end = span(node)[1]
    return splice(source_of(node), end - len(node.attr), end, name)
