"""Rewrites code in memory as it is loaded, for a patch and for the causes that no hook can reach.

Lines keep their numbers, and `__pycache__` is left alone.
"""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any, NamedTuple

from samebits.probe import sites
from samebits.probe.bytecode import compiled_once
from samebits.probe.patches import Function, Patches

_HELPERS = "__samebits_"  # begins the name of each builtin that rewritten code calls
_LOAD = ast.Load()


class Rule(NamedTuple):
    """Which files are rewritten, by their paths, and how."""

    wants: Callable[[str], bool]
    rewrite: Callable[[ast.Module], ast.Module]


_rules: list[Rule] = []


def rewrite_on_load(patches: Patches, rule: Rule, folder: str) -> None:
    """Rewrite each module, script or notebook cell that the rule wants, as it is loaded.

    What is made of a library is kept in the folder, for later runs.
    """
    _rules.append(rule)
    if len(_rules) == 1:
        _hook_loaders(patches, folder)
    if rule.wants(sys.argv[0]):  # an audit hook slows every look at a frame, and stays for good
        _run_script.__cantrace__ = True  # type: ignore[attr-defined]  # for a zoom on the lines
        sys.addaudithook(_run_script)


def through(helper: str, node: Any, *others: ast.expr) -> ast.expr:
    """Return a call of a helper among the builtins, with the node as its first argument."""
    place = {name: getattr(node, name) for name in node._attributes}
    return ast.Call(ast.Name(helper, _LOAD, **place), [node, *others], [], **place)


def _hook_loaders(patches: Patches, folder: str) -> None:
    def get_code(original: Function, loader: SourceFileLoader, name: str) -> Any:
        if not _is_wanted(loader.path):
            return original(loader, name)
        if sites.owners[loader.path][0] is sites.LIBRARY:
            return compiled_once(loader.path, _compile, folder)
        return _compile(loader.path)

    def run_path(original: Function, /, *args: Any) -> Any:  # how a spawned child loads the script
        code, result = _compile(args[-1]) if _is_wanted(args[-1]) else None, original(*args)
        if code is None:
            return result
        return (code, *result[1:]) if isinstance(result, tuple) else code

    def for_coverage(original: Function, path: str) -> Any:
        return _compile(path) if _is_wanted(path) else original(path)

    def for_pytest(module: Any, read_cache: Function, file: Any, /, *rest: Any) -> Any:
        # It compiles tests itself. Code that seems to come from its cache is not added to that.
        if not _is_wanted(path := str(file)):
            return read_cache(file, *rest)
        with open(path, "rb") as source:
            tree = _rewritten(ast.parse(text := source.read(), path), path)
        module.rewrite_asserts(tree, text, path)
        return compile(tree, path, "exec", dont_inherit=True)

    def parse_cell(
        parse: Function, compiler: Any, source: str, filename: str = "<unknown>", *rest: Any
    ) -> Any:
        if _is_wanted(filename):
            with suppress(RecursionError):
                return _rewritten(parse(compiler, source, filename, *rest), filename)
        return parse(compiler, source, filename, *rest)

    def for_numba(get_code: Function, function: object) -> Any:
        code = get_code(function)  # it compiles bytecode, and cannot call our helpers
        return _as_written(code) if isinstance(code, CodeType) else code

    patches.on_import(
        "IPython.core.compilerop",
        lambda module: patches.wrap(module.CachingCompiler, "ast_parse", parse_cell),
    )
    patches.on_import(
        "_pytest.assertion.rewrite",
        lambda module: patches.wrap(module, "_read_pyc", partial(for_pytest, module)),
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


def _run_script(event: str, args: tuple[Any, ...]) -> None:
    # Python compiles the main script in C; this event is the last moment before it does.
    if event == "cpython.run_file" and _is_wanted(path := args[0]):
        main = vars(sys.modules["__main__"])
        main.update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
        exec(_compile(path), main)
        raise SystemExit


def _is_wanted(path: str) -> bool:
    return any(rule.wants(path) for rule in _rules)


def _rewritten(tree: ast.Module, path: str) -> ast.Module:
    for rule in _rules:
        tree = rule.rewrite(tree) if rule.wants(path) else tree
    return tree


def _compile(path: str) -> CodeType:
    with open(path, "rb") as file:
        source = file.read()
    # Python takes deeper expressions as text than as a tree, and SymPy has some.
    with suppress(RecursionError):
        return compile(_rewritten(ast.parse(source, path), path), path, "exec", dont_inherit=True)
    return compile(source, path, "exec", dont_inherit=True)


def _as_written(code: CodeType) -> CodeType:
    """Return a function's code without the rewriting, if it can be told from its neighbours."""
    if not any(name.startswith(_HELPERS) for part in _within(code) for name in part.co_names):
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
