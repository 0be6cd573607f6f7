"""Gives a value to the elements that a ufunc skips where its `where=` is false."""

from __future__ import annotations

import ast

from samebits.edits.change import Change, imported
from samebits.edits.editing import argument, set_keywords, wrap
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import text_of

_REDUCTIONS = {"sum", "prod", "mean", "std", "var", "min", "max", "amin", "amax", "any", "all"}
_TESTS = "is", "logical_", "greater", "less", "equal", "not_equal", "signbit"
_KEEPS_INTEGERS = {
    *("add", "subtract", "multiply", "floor_divide", "mod", "remainder", "fmod", "power"),
    *("maximum", "minimum", "negative", "square", "sign", "clip", "reciprocal"),
}
_OTHER_RESULTS = "abs", "absolute", "outer"  # whose type or shape is not that of their inputs
_PAIRS = "divmod", "modf", "frexp"


def with_out(call: ast.Call, program: Program) -> list[Change]:
    """List the changes for a call. An `out` of too small a shape raises, so each input is tried."""
    name, mask, out = last_name(call), argument(call, "where"), argument(call, "out")
    is_reduction = name.removeprefix("nan") in _REDUCTIONS or name in ("reduce", "copyto")
    if mask is None or is_reduction or name in _PAIRS or not isinstance(out, ast.Constant | None):
        return []
    arrays = [each for each in call.args if not isinstance(each, ast.Constant)]
    given = argument(call, "dtype")
    zero = "False" if name.startswith(_TESTS) else "0"
    chosen = [wrap(call, f"{imported('numpy.where')}({text_of(mask)}, ", f", {zero})")]
    chosen *= _can_be_repeated(mask)
    if name in _OTHER_RESULTS or not arrays or not all(map(_can_be_repeated, arrays)):
        return chosen
    like, inputs = imported("numpy.zeros_like"), [text_of(each) for each in call.args]
    floating = ["1.0"] * (name not in _KEEPS_INTEGERS)
    dtype = f"{imported('numpy.result_type')}({', '.join([*inputs, *floating])})"
    dtype = text_of(given) if given else "bool" if name.startswith(_TESTS) else dtype
    outs = [f"{like}({text_of(each)}, dtype={dtype})" for each in arrays]
    if not (given or name.startswith(_TESTS)) and _has_widest_type(arrays, program):
        outs.insert(0, f"{like}({text_of(arrays[0])})")  # which raises if it holds integers
    return [*(set_keywords(call, out=out) for out in outs), *chosen]


def _can_be_repeated(node: ast.expr) -> bool:
    """Whether an expression has the same value if it is written a second time."""
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
    return not isinstance(node, ast.Starred) and all(
        last_name(each) in _REDUCTIONS
        or qualified(each).rpartition(".")[0] == "numpy"
        or qualified(each) in ("abs", "len")
        for each in calls
    )


def _has_widest_type(arrays: list[ast.expr], program: Program) -> bool:
    """Whether the others are sums or the like of the first, so that its type loses nothing."""
    first, *others = arrays
    for other in others:
        made = [each for each in program.origins_of(other) if not program.values_of(each)]
        for each in made:
            if not isinstance(each, ast.Call) or argument(each, "dtype"):
                return False
            parts = [getattr(each.func, "value", each), *each.args[:1]]
            if last_name(each) not in (*_REDUCTIONS, "norm"):
                return False
            if text_of(first) not in map(text_of, parts):
                return False
    return True
