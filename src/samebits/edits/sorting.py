"""Sorts what an expression gives, in the form that a person would write."""

from __future__ import annotations

import ast

from samebits.edits.change import Change
from samebits.edits.editing import add_arguments, argument, replace, wrap
from samebits.edits.syntax.flow import ends_of
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import parent, text_of

_ORDER_FREE = "len", "bool", "any", "all", "set", "frozenset", "isinstance"
_BY_KEY = "sorted", "min", "max"  # whose ties fall in the order in which they came


def sort(node: ast.expr, key: str = "") -> Change:
    """Sort an expression where it stands. `list(x)` becomes `sorted(x)`, and `next(x)` `min(x)`."""
    keyed = f", key={key}" * bool(key)
    if (call := _only_argument_of(node, "list")) is not None:
        return replace(call.func, "sorted") + (
            add_arguments(call, f"key={key}") if key else Change()
        )
    if first := _only_argument_of(_only_argument_of(node, "iter") or node, "next"):
        return replace(first, f"min({text_of(node)}{keyed})")
    above = parent(node)
    if isinstance(above, ast.Starred) and getattr(whole := parent(above), "elts", 0) == [above]:
        if isinstance(whole, ast.List):
            return replace(whole, f"sorted({text_of(node)}{keyed})")
    elif isinstance(above, ast.Call) and qualified(above) == "next":
        return wrap(node, "iter(sorted(", f"{keyed}))")
    elif isinstance(above, ast.Call) and qualified(above) == "sorted":
        match argument(above, "key"):
            case None if key:
                return add_arguments(above, f"key={key}")
            case ast.Lambda(ast.arguments(args=[item]), body) if not key:
                if isinstance(body, ast.Tuple) and len(body.elts) > 1:
                    return wrap(body.elts[-1], "", f", {item.arg}")
                return wrap(body, "(", f", {item.arg})")
    return wrap(node, "sorted(", f"{keyed})")


def is_order_lost(node: ast.expr) -> bool:
    """Tell whether an expression goes straight to a call such as `len`, which ignores its order."""
    above = parent(node)
    if not isinstance(above, ast.Call) or node not in above.args:
        return False
    name = qualified(above)
    if name in ("list", "tuple"):
        return is_order_lost(above)
    return name in _ORDER_FREE or (name in _BY_KEY and not argument(above, "key"))


def is_split_by_position(node: ast.expr, program: Program) -> bool:
    """Tell whether a sequence is sliced with no shuffle first, so its order picks the parts."""
    call = parent(node)
    ends = ends_of(
        call if isinstance(call, ast.Call) and qualified(call) in ("list", "tuple") else node,
        program,
    )
    takers = [last_name(parent(end) or end) for end in ends]
    is_sliced = any(isinstance(getattr(parent(end), "slice", None), ast.Slice) for end in ends)
    return is_sliced and not any("shuffle" in name for name in takers)


def _only_argument_of(node: ast.expr, name: str) -> ast.Call | None:
    call = parent(node)
    is_it = isinstance(call, ast.Call) and call.args == [node] and not call.keywords
    return call if isinstance(call, ast.Call) and is_it and qualified(call) == name else None
