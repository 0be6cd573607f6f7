"""Rewrites code in memory, as it is loaded, so that its sets and `hash()` calls can be steered.

Only diagnosis runs do this. Lines keep their numbers, and `__pycache__` is left alone.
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

from samebits.causes.hash_order.bytecode import compiled_once
from samebits.probe import sites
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
_MAKERS = {ast.Call, ast.Set, ast.SetComp}
# Annotations may be kept as text, and patterns are not expressions.
_LEFT_ALONE = {"annotation", "returns", "pattern", "ctx"}
_LOAD = ast.Load()


def rewrite_on_load(patches: Patches, wanted: Callable[[str], bool], folder: str) -> None:
    """Rewrite each module, script or notebook cell whose path is `wanted`, as it is loaded.

    What is made of a library is kept in the folder, for later runs.
    """

    def get_code(original: Function, loader: SourceFileLoader, name: str) -> Any:
        if not wanted(loader.path):
            return original(loader, name)
        if sites.owners[loader.path][0] is sites.LIBRARY:
            return compiled_once(loader.path, _compile, folder)
        return _compile(loader.path)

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
    run_script.__cantrace__ = True  # type: ignore[attr-defined]  # for a zoom on the lines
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
    _rewrite(tree)
    return tree


def _rewrite(node: Any) -> Any:
    """Change a node in place, and return it or the call that takes its place."""
    # Libraries have millions of nodes, and `ast.NodeTransformer` takes twice as long.
    kind = type(node)
    if kind is ast.Name:
        return _through(HASH, node) if node.id == "hash" and type(node.ctx) is ast.Load else node
    if kind is ast.Constant or not isinstance(node, ast.AST):
        return node
    for name in node._fields:
        if name not in _LEFT_ALONE and (value := getattr(node, name, None)):
            setattr(node, name, [*map(_rewrite, value)] if type(value) is list else _rewrite(value))
    if isinstance(node, ast.Call):
        if getattr(node.func, "id", getattr(node.func, "attr", None)) in _CONSUMERS:
            node.args = [a if type(a) is ast.Starred else _through(ITERATED, a) for a in node.args]
    elif isinstance(node, (ast.For, ast.comprehension)):
        node.iter = _through(ITERATED, node.iter)
    elif isinstance(node, ast.Starred) and type(node.ctx) is ast.Load:
        node.value = _through(ITERATED, node.value)
    is_set_operation = isinstance(node, ast.BinOp) and isinstance(node.op, _SET_OPERATORS)
    return _through(MADE, node) if kind in _MAKERS or is_set_operation else node


def _through(helper: str, node: Any) -> ast.expr:
    place = {name: getattr(node, name) for name in node._attributes}
    return ast.Call(ast.Name(helper, _LOAD, **place), [node], [], **place)
