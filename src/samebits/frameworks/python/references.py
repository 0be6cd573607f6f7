"""Finds the value of `a.b[i]` in a frame, as far as that can be done without running any code."""

from __future__ import annotations

import ast
import sys
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection, Mapping
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any, NamedTuple

ABSENT: Any = object()
DICTS = dict, defaultdict, OrderedDict, Counter

Scopes = tuple[Mapping[str, Any], ...]  # a frame's locals, globals and builtins


class Reference(NamedTuple):
    """A variable, and the attributes and indices that follow it."""

    name: str
    steps: tuple[str | ast.expr, ...]
    texts: tuple[str, ...]  # as written, after each number of steps

    @property
    def text(self) -> str:
        """The whole of it, as written."""
        return self.texts[-1]

    def has_plain_index(self, scopes: Scopes) -> bool:
        """Tell whether its last step is an index that `follow` can work out."""
        index = self.steps[-1]
        return not isinstance(index, str) and _index(index, scopes) is not ABSENT

    def follow(self, scopes: Scopes) -> list[Any]:
        """List the variable's value, and the value after each step that can safely be taken."""
        values, value = [], variable(self.name, scopes)
        steps = iter(self.steps)
        while value is not ABSENT:
            values.append(value)
            if (step := next(steps, None)) is None:
                break
            value = attribute(value, step) if isinstance(step, str) else _item(value, step, scopes)
        return values


def reference_of(node: ast.expr, hidden: Collection[str] = ()) -> Reference | None:
    """Read an expression as a reference. It ends before an index that uses a `hidden` name."""
    if isinstance(node, ast.Name):
        return None if node.id in hidden else Reference(node.id, (), (node.id,))
    if not isinstance(node, (ast.Attribute, ast.Subscript)):
        return None
    if (owner := reference_of(node.value, hidden)) is None:
        return None
    step = node.attr if isinstance(node, ast.Attribute) else node.slice
    if not isinstance(step, str) and any(getattr(n, "id", 0) in hidden for n in ast.walk(step)):
        step = ast.Slice()  # which is never followed
    return Reference(owner.name, (*owner.steps, step), (*owner.texts, ast.unparse(node)))


def variable(name: str, scopes: Scopes) -> Any:
    """Return a variable's value, or ABSENT."""
    for scope in scopes:
        if name in scope:
            return scope[name]
    return ABSENT


def attribute(owner: object, name: str) -> Any:
    """Return an attribute that the object itself stores, or ABSENT."""
    for kind in type.mro(type(owner)) if type(owner) is not type else ():
        members = vars(kind)
        try:
            if type(members.get(name)) is MemberDescriptorType:
                return members[name].__get__(owner)
            if type(members.get("__dict__")) in (GetSetDescriptorType, MemberDescriptorType):
                return members["__dict__"].__get__(owner).get(name, ABSENT)
        except AttributeError:  # an empty slot
            break
    return ABSENT


def is_array(value: object) -> bool:
    """Tell whether a value is a plain NumPy array."""
    return type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)


def _item(owner: Any, index: ast.expr, scopes: Scopes) -> Any:
    if (key := _index(index, scopes)) is ABSENT:
        return ABSENT
    if type(owner) in DICTS:
        return dict.get(owner, key, ABSENT)
    try:
        return owner[key] if type(owner) in (list, tuple) or is_array(owner) else ABSENT
    except (LookupError, TypeError, ValueError):
        return ABSENT


def _index(node: ast.expr, scopes: Scopes) -> Any:
    if isinstance(node, ast.Tuple):
        keys = tuple(_index(each, scopes) for each in node.elts)
        return ABSENT if any(key is ABSENT for key in keys) else keys
    key = variable(node.id, scopes) if type(node) is ast.Name else getattr(node, "value", ABSENT)
    kind = type(key)
    is_integer = kind.__module__ == "numpy" and "int" in kind.__name__
    return key if kind in (int, str) or is_integer else ABSENT
