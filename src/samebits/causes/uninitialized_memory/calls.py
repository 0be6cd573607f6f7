"""Finds the user's calls for which NumPy allocates in C and leaves memory unwritten.

Neither a ufunc nor `np.ndarray` can be wrapped, so the call is rewritten to ask a helper first.
"""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from functools import cache

from samebits.probe import sites
from samebits.probe.patches import Patches
from samebits.probe.rewriting import Rule, rewrite_on_load, through
from samebits.trace import sources

HELPER = "__samebits_callee__"

_CLUES = rb"\bwhere\s*=|\bndarray\s*\("
_CALL = "lambda function, /, *args, **kwargs: function(*args, **kwargs)"


def rewrite_users_code(patches: Patches, folder: str) -> None:
    """Rewrite the user's files that have such a call. All others load as they always do."""
    rewrite_on_load(patches, Rule(_is_wanted, rewritten), folder)


def rewritten(tree: ast.Module) -> ast.Module:
    """Turn each such `f(...)` into `HELPER(f, call)(...)`."""
    for node in _calls_in(tree):
        # NumPy's warnings name the frame that calls it, so that frame is made at the user's line.
        call = ast.parse(_CALL, mode="eval").body
        for part in ast.walk(call):
            ast.copy_location(part, node)
        node.func = through(HELPER, node.func, call)
    return tree


def _is_wanted(path: str) -> bool:
    if sources.is_cell(path):
        return True
    return path.endswith(".py") and not sites.is_installed(path) and _has_calls(path)


@cache
def _has_calls(path: str) -> bool:
    text = sources.read(path) or b""
    if re.search(_CLUES, text) and sites.owners[path][0] is sites.USER:
        with suppress(SyntaxError, ValueError, RecursionError):  # Python is about to say so itself
            return bool(_calls_in(ast.parse(text)))
    return False


def _calls_in(tree: ast.Module) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call) and _may_skip(node)]


def _may_skip(call: ast.Call) -> bool:
    given = {word.arg for word in call.keywords if getattr(word.value, "value", 0) is not None}
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    return name == "ndarray" or ("where" in given and "out" not in given)
