"""Changes that fix the order of rows and of sums in polars and Arrow."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.edits.change import Change, together
from samebits.edits.editing import argument, set_keywords, splice
from samebits.edits.faults import Fault
from samebits.edits.syntax.names import last_name
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import ancestors, source_of, span, text_of
from samebits.remedies.library_edits import seed_keywords
from samebits.remedies.library_edits.calls import (
    alone_then_together,
    calls_behind,
    lacks,
    receiver_of,
)

# For each method, the keyword and the value that make it repeat.
_POLARS = {
    "group_by": ("maintain_order", "True"),
    "unique": ("maintain_order", "True"),
    "mode": ("maintain_order", "True"),
    "value_counts": ("sort", "True"),
    "join": ("maintain_order", '"left_right"'),
}
_ARROW = dict.fromkeys(("group_by", "join"), ("use_threads", "False"))
_WITHOUT_THREADS = "Arrow now does this step on one thread, which is slower"
_AS_LISTS = "each group's values are now gathered before they are added up, which takes more memory"


def polars_changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes that seed a sample, keep the order of rows, or add up floats in one order."""
    calls = _methods(fault, program)
    draws = [c for c in calls if last_name(c) in ("sample", "shuffle") and lacks(c, "seed")]
    if "set_random_seed" in map(last_name, program.calls) or fault.clues.detail == "last bits":
        draws = []
    own = [call for call in draws if call in program.calls_at(fault.place)]
    yield from seed_keywords.seeded(own, "seed", fault, program)
    orders = _with_keywords(calls, _POLARS)
    sums = together(_in_one_order(call) for call in calls if _adds_up_a_group(call))
    if fault.clues.detail == "last bits":
        yield sums
    yield from alone_then_together(orders)
    if fault.clues.detail != "order":
        yield from (sums, *(sums + each for each in (*orders[:1], together(orders))))
    yield from seed_keywords.seeded(draws, "seed", fault, program)  # of a lazy query


def arrow_changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes that group or join on one thread."""
    changes = _with_keywords(_methods(fault, program), _ARROW)
    return alone_then_together([change.noting(_WITHOUT_THREADS) for change in changes])


def _methods(fault: Fault, program: Program) -> list[ast.Call]:
    return [call for call in calls_behind(fault, program) if receiver_of(call, program)]


def _with_keywords(calls: list[ast.Call], table: dict[str, tuple[str, str]]) -> list[Change]:
    changes = []
    for call in (call for call in calls if last_name(call) in table):
        keyword, value = table[last_name(call)]
        given = argument(call, keyword)
        is_of_strings = last_name(call) == "join" and len(call.args) + len(call.keywords) < 2
        if not is_of_strings and not (given and text_of(given) in (value, '"right_left"')):
            changes.append(set_keywords(call, **{keyword: value}))
    return changes


def _adds_up_a_group(call: ast.Call) -> bool:
    if last_name(call) not in ("sum", "mean") or call.args or ".list." in text_of(call):
        return False
    chain = [call, *ancestors(call)]
    return any(
        isinstance(above, ast.Call) and last_name(above) == "agg" and above.func not in chain
        for above in chain
    )


def _in_one_order(call: ast.Call) -> Change:
    """A list is added up from left to right. Unlike a cast to decimals, it keeps the type."""
    start = span(call.func)[1] - len(last_name(call))
    return splice(source_of(call), start, start, "implode().list.").noting(_AS_LISTS)
