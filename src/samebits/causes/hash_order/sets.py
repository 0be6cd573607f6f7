"""Tells from the source which expressions are sets, and what the program does with them."""

from __future__ import annotations

import ast
import builtins

from samebits.edits.sorting import is_order_lost
from samebits.edits.syntax.flow import ends_of
from samebits.edits.syntax.names import bindings, last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import ancestors, parent

MAKERS = "set", "frozenset"
_OPERATORS = ast.Sub | ast.BitOr | ast.BitAnd | ast.BitXor
_OPERATIONS = "union", "intersection", "difference", "symmetric_difference"
_COMPARISONS = "issubset", "issuperset", "isdisjoint"
_TYPES = *MAKERS, "Set", "FrozenSet", "AbstractSet", "MutableSet"
# Calls that only go through what they are given.
_CONSUMERS = {
    *("chain", "combinations", "deque", "enumerate", "extend", "filter", "fromkeys", "iter"),
    *("join", "list", "map", "max", "min", "permutations", "product", "sorted", "sum", "tqdm"),
    *("tuple", "zip"),
}
# Calls whose result has an order that is meant.
_ORDERED = {
    *_CONSUMERS,
    *("array", "choice", "choices", "dict", "items", "keys", "permutation", "range", "reversed"),
    *("sample", "shuffle", "split", "str", "tolist", "values", "len", "int", "float"),
}


def is_set(node: ast.expr, program: Program, seen: tuple[ast.expr, ...] = ()) -> bool:
    """Tell whether the source shows that an expression can be a set."""
    if node in seen or len(seen) > 8:
        return False
    match node:
        case ast.Set() | ast.SetComp():
            return True
        case ast.Call() if qualified(node) in MAKERS or last_name(node) in _OPERATIONS:
            return True
        case ast.BinOp(left, operator, right) if isinstance(operator, _OPERATORS):
            if {last_name(left), last_name(right)} & {"keys", "items"}:
                return True
            values = [left, right]
        case ast.Call(ast.Attribute(owner, "copy")):
            values = [owner]
        case ast.IfExp(_, one, other):
            values = [one, other]
        case ast.Subscript(owner):
            return any(map(_holds_sets, program.origins_of(owner)))
        case ast.Name(name) if any(map(_is_declared_set, bindings(name, node))):
            return True
        case _:
            values = [each for each in program.values_of(node) if each not in ancestors(node)]
            if values and is_ordered(values[0]) and not is_parameter(node):
                return False  # as after `names = list(names)`
    return any(is_set(value, program, (*seen, node)) for value in values)


def may_be_set(node: ast.expr, program: Program) -> bool:
    """Tell whether the source leaves it open."""
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, _OPERATORS)
    if not isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
        return False
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice):
        return False
    if isinstance(node, ast.Name) and qualified(node) in vars(builtins):
        return False
    return not all(map(is_ordered, makers_of(node, program)))


def is_ordered(node: ast.expr) -> bool:
    """Tell whether an expression plainly gives something other than a set."""
    if isinstance(node, ast.Call):
        return last_name(node) in _ORDERED or "shuffle" in last_name(node)
    kinds = ast.List | ast.Tuple | ast.Dict | ast.ListComp | ast.DictComp | ast.GeneratorExp
    return isinstance(node, kinds | ast.Constant | ast.JoinedStr | ast.Lambda)


def is_parameter(node: ast.expr) -> bool:
    """Tell whether an expression names a parameter of its function."""
    found = bindings(node.id, node) if isinstance(node, ast.Name) else []
    return any(isinstance(each, ast.arg) for each in found)


def makers_of(node: ast.expr, program: Program) -> list[ast.expr]:
    """List the expressions at which a value begins, as far back as it can be followed."""
    return [each for each in program.origins_of(node) if not program.values_of(each)]


def is_gone_through(node: ast.expr) -> bool:
    """Tell whether a loop, an unpacking or a well-known call only takes an expression's items."""
    match above := parent(node):
        case ast.For() | ast.comprehension():
            return above.iter is node
        case ast.Starred() | ast.YieldFrom():
            return True
        case ast.AugAssign(_, ast.Add(), value) | ast.Assign([ast.Tuple() | ast.List()], value):
            return value is node
        case ast.Call(_, arguments):
            takes_function = last_name(above) in ("map", "filter")
            return last_name(above) in _CONSUMERS and node in arguments[takes_function:]
    return False


def is_handed_over(node: ast.expr) -> bool:
    """Tell whether an expression is given to a call that may go through it, or is shown."""
    above = parent(node)
    if isinstance(above, ast.keyword):
        return above.arg not in (None, "key")
    if isinstance(above, ast.Call) and node in above.args:
        return not last_name(above).startswith((*_OPERATIONS, *_COMPARISONS, "map", "filter"))
    return isinstance(above, ast.FormattedValue | ast.Dict)


def pop_of(node: ast.expr) -> ast.Call | None:
    """Return the call, if an expression is the `x` of `x.pop()`."""
    match method := parent(node), method and parent(method):
        case ast.Attribute(_, "pop"), ast.Call(function, []) as call if function is method:
            return call
    return None


def is_only_counted(node: ast.expr) -> bool:
    """Tell whether an expression is only tested for being empty, or given to the like of `len`."""
    above = parent(node)
    if isinstance(above, ast.BoolOp):
        return is_only_counted(above)
    if isinstance(above, ast.Call) and qualified(above) == "isinstance":
        return False
    is_tested = getattr(above, "test", None) is node or isinstance(above, ast.UnaryOp)
    return is_tested or is_order_lost(node)


def works_as_list(maker: ast.expr, program: Program) -> bool:
    """Tell whether all that is done with a set would do the same, and as fast, with a list."""
    ends = ends_of(maker, program)
    return bool(ends) and all(is_gone_through(e) or is_only_counted(e) or pop_of(e) for e in ends)


def items_of(node: ast.expr, program: Program) -> list[ast.expr]:
    """List the expressions that the source shows to be put in a set."""
    found: list[ast.expr] = []
    for maker in makers_of(node, program):
        is_call = isinstance(maker, ast.Call) and qualified(maker) in MAKERS
        for given in vars(maker)["args"] if is_call else [maker]:
            for each in program.origins_of(given):
                found += getattr(each, "elts", None) or filter(None, [getattr(each, "elt", None)])
        for end in ends_of(maker, program):
            match method := parent(end), method and parent(method):
                case ast.Attribute(_, "add"), ast.Call(_, [item]):
                    found.append(item)
    return [origin for item in found for origin in program.origins_of(item)]


def _holds_sets(node: ast.expr) -> bool:
    if isinstance(node, ast.DictComp):
        return qualified(node.value) in MAKERS or isinstance(node.value, ast.SetComp)
    return last_name(node) == "defaultdict" and any(
        qualified(each) in MAKERS for each in getattr(node, "args", [])[:1]
    )


def _is_declared_set(binding: ast.AST) -> bool:
    declared = getattr(binding, "annotation", None) or getattr(parent(binding), "annotation", None)
    declared = declared.value if isinstance(declared, ast.Subscript) else declared
    return declared is not None and last_name(declared) in _TYPES
