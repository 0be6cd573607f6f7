"""Covers `**` and `math` in PyTorch's optimizers, schedulers and initialisers.

Python leaves both to the system's C library, whose last bit depends on the machine.
"""

from __future__ import annotations

import ast
import inspect
import math
import re
import sys
from collections.abc import Iterator
from decimal import Context, Decimal
from functools import cache, lru_cache, partial
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch

from samebits.frameworks.torch.arithmetic.loops import apply
from samebits.frameworks.torch.unobserved import unobserved
from samebits.probe.patches import Patches

_MODULES = "torch.optim.", "torch.nn.init"
_POWER = "_samebits_power"
_DIGITS = Context(prec=40, traps=[])


def cover(patches: Patches) -> None:
    """Swap in our functions until `patches` is closed."""
    ours = {name: partial(_of_float, name) for name in ("cos", "erf", "exp", "sin")}
    our_math = SimpleNamespace(**vars(math) | ours | {"log": _log, "pow": _pow})
    for name, module in list(sys.modules.items()):
        if name.startswith(_MODULES) and hasattr(module, "__file__"):
            if hasattr(module, "math"):
                patches.set(module, "math", our_math)
            if rewritten := _rewritten(module):
                patches.set(module, _POWER, power)
            for function in _functions_in(module) if rewritten else ():
                code = function.__code__
                if new := function.__globals__ is vars(module) and rewritten.get(
                    (code.co_name, code.co_firstlineno)
                ):
                    function.__code__ = new
                    patches.on_close(partial(setattr, function, "__code__", code))


def power(base: Any, exponent: Any) -> Any:
    """Return `base ** exponent`. For a float, that is the exact power, rounded."""
    if isinstance(base, (int, float)) and isinstance(exponent, (int, float)):
        return _power_of_numbers(base, exponent)
    return base**exponent


@lru_cache(maxsize=64, typed=True)
def _power_of_numbers(base: float, exponent: float) -> Any:
    result = base**exponent
    if not (isinstance(result, float) and 0 < abs(result) < math.inf and exponent):
        return result
    if exponent == 0.5:
        return math.sqrt(base)
    return float(_DIGITS.power(Decimal(base), Decimal(exponent)))


def _pow(base: float, exponent: float) -> float:
    return float(power(float(base), float(exponent)))


def _log(x: float, base: float | None = None) -> float:
    return _of_float("log", x) / (1 if base is None else _of_float("log", base))


def _of_float(name: str, x: float) -> float:
    getattr(math, name)(x)  # for its errors
    with unobserved():
        return apply(name, torch.scalar_tensor(float(x), dtype=torch.float64, device="cpu")).item()


class _PowersAsCalls(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Pow):
            return node
        call = ast.Call(ast.Name(_POWER, ast.Load()), [node.left, node.right], [])
        return ast.fix_missing_locations(ast.copy_location(call, node))


@cache
def _rewritten(module: ModuleType) -> dict[tuple[str, int], CodeType]:
    """Return new code for each of a module's functions that takes a power, by where it begins."""
    source = module.__loader__.get_source(module.__name__)  # type: ignore[union-attr]
    if " ** " not in source and not re.search(r"[\w)\]]\*\*", source):
        return {}
    tree = _PowersAsCalls().visit(ast.parse(source))
    whole = compile(tree, str(module.__file__), "exec", dont_inherit=True)
    return {
        (code.co_name, code.co_firstlineno): code
        for code in _codes_in(whole)
        if any(_POWER in inner.co_names for inner in _codes_in(code))
    }


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _functions_in(module: ModuleType) -> set[FunctionType]:
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    values = [value for holder in (module, *classes) for value in vars(holder).values()]
    functions = (inspect.unwrap(v) for v in values if isinstance(v, (FunctionType, staticmethod)))
    return {function for function in functions if isinstance(function, FunctionType)}
