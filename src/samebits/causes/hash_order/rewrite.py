"""Rewrites code in memory, as it is loaded, so that its sets and `hash()` calls can be steered.

Only diagnosis runs do this. Lines keep their numbers, and no bytecode is cached.
"""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from samebits.probe.patches import Function, Patches

MADE, ITERATED, HASH = "__samebits_made__", "__samebits_iterated__", "__samebits_hash__"

# Calls that only iterate over a set that they are given, so a copy does as well.
_CONSUMERS = {
    "array",
    "chain",
    "deque",
    "dict",
    "enumerate",
    "extend",
    "filter",
    "fromkeys",
    "iter",
    "join",
    "list",
    "map",
    "max",
    "min",
    "sum",
    "tuple",
    "zip",
}
_SET_OPERATORS = (ast.Sub, ast.BitOr, ast.BitAnd, ast.BitXor)


def rewrite_on_load(patches: Patches, wanted: Callable[[str], bool]) -> None:
    """Rewrite each module, script or notebook cell whose path is `wanted`, as it is loaded."""

    def get_code(original: Function, loader: SourceFileLoader, name: str) -> Any:
        return _compile(loader.path) if wanted(loader.path) else original(loader, name)

    def run_path(original: Function, /, *args: Any) -> Any:  # how a spawned child loads the script
        code, result = _compile(args[-1]) if wanted(args[-1]) else None, original(*args)
        if code is None:
            return result
        return (code, *result[1:]) if isinstance(result, tuple) else code

    def run_script(event: str, args: tuple[Any, ...]) -> None:
        # Python compiles the main script in C; this event is the last moment before it does.
        if event == "cpython.run_file" and wanted(path := args[0]):
            main = vars(sys.modules["__main__"])
            main.update(
                __file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path)
            )
            exec(_compile(path), main)
            raise SystemExit

    def for_coverage(original: Function, path: str) -> Any:
        return _compile(path) if wanted(path) else original(path)

    def parse_cell(
        parse: Function, compiler: Any, source: str, filename: str = "<unknown>", *rest: Any
    ) -> Any:
        if wanted(filename):
            with suppress(RecursionError):
                return _rewritten(parse(compiler, source, filename, *rest))
        return parse(compiler, source, filename, *rest)

    def for_numba(get_code: Function, function: object) -> Any:
        code = get_code(function)  # it compiles bytecode, and cannot call our helpers
        return _as_written(code) if isinstance(code, CodeType) else code

    patches.on_import(
        "IPython.core.compilerop",
        lambda module: patches.wrap(module.CachingCompiler, "ast_parse", parse_cell),
    )
    patches.wrap(SourceFileLoader, "get_code", get_code)
    patches.on_import("runpy", lambda runpy: patches.wrap(runpy, "_get_code_from_file", run_path))
    patches.on_import(
        "coverage.execfile", lambda module: patches.wrap(module, "make_code_from_py", for_coverage)
    )
    patches.on_import(
        "numba.core.bytecode",
        lambda module: patches.wrap_if_present(module, "get_code_object", for_numba),
    )
    sys.addaudithook(run_script)


def _compile(path: str) -> CodeType:
    with open(path, "rb") as file:
        source = file.read()
    # Python takes deeper expressions as text than as a tree, and SymPy has some.
    with suppress(RecursionError):
        return compile(_rewritten(ast.parse(source, path)), path, "exec", dont_inherit=True)
    return compile(source, path, "exec", dont_inherit=True)


def _as_written(code: CodeType) -> CodeType:
    """Return a function's code without the rewriting, if it can be told from its neighbours."""
    if all({MADE, ITERATED, HASH}.isdisjoint(part.co_names) for part in _within(code)):
        return code
    name = code.co_name, code.co_firstlineno
    found = [c for c in _codes_of(code.co_filename) if (c.co_name, c.co_firstlineno) == name]
    return found[0] if len(found) == 1 else code


@cache
def _codes_of(path: str) -> list[CodeType]:
    source, flags = "".join(linecache.getlines(path)), ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    return list(_within(compile(source, path, "exec", flags, dont_inherit=True)))


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)


def _rewritten(tree: ast.Module) -> ast.Module:
    return ast.fix_missing_locations(_Rewriter().visit(tree))  # type: ignore[no-any-return]


def _through(helper: str, node: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(helper, ast.Load()), [node], []), node)


class _Rewriter(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        # Annotations may be kept as text, and patterns are not expressions.
        kept = {
            name: getattr(node, name)
            for name in ("annotation", "returns", "pattern")
            if getattr(node, name, None)
        }
        for name in kept:
            setattr(node, name, None)
        result = super().visit(node)
        for name, value in kept.items():
            setattr(node, name, value)
        return result

    def _visit_maker(self, node: ast.expr) -> ast.expr:
        self.generic_visit(node)
        return _through(MADE, node)

    visit_Set = visit_SetComp = _visit_maker

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return _through(MADE, node) if isinstance(node.op, _SET_OPERATORS) else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if getattr(node.func, "id", getattr(node.func, "attr", None)) in _CONSUMERS:
            node.args = [
                a if isinstance(a, ast.Starred) else _through(ITERATED, a) for a in node.args
            ]
        return _through(MADE, node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        reads_hash = node.id == "hash" and isinstance(node.ctx, ast.Load)
        return _through(HASH, node) if reads_hash else node

    def _visit_loop(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _through(ITERATED, node.iter)
        return node

    visit_For = visit_comprehension = _visit_loop

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _through(ITERATED, node.value)
        return node
