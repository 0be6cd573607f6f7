"""Fixes hashing by address, and in experiments steers each line that depends on a hash.

The seed of string hashes is set from outside, since Python reads it only as it starts.
"""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Iterator
from typing import Any

from samebits.causes.hash_order.serials import Serials
from samebits.probe import signals, sites
from samebits.probe.patches import Function
from samebits.probe.session import Session, stable_bits
from samebits.trace.sources import is_cell

CAUSE = "hash-order"
SEED = "the hash seed"  # whatever depends on it outside the rewritten code
SETS, HASHES, LIBRARIES = "a set", "hash()", "libraries"
SALTED, BY_ADDRESS = "salted", "address"
HASH_SEED_VARIABLE = "SAMEBITS_HASH_SEED"  # equals PYTHONHASHSEED where samebits chose that


class Inside:
    """Numbers the objects that hash by address, and in experiments steers sets and `hash()`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.serials: Serials | None = None
        self.helpers: dict[str, Function] = {}  # that rewritten code passes its values through
        # A seed that the user chose makes strings hash alike in every run.
        self._strings_vary = os.environ.get("PYTHONHASHSEED") == os.environ.get(HASH_SEED_VARIABLE)
        if not session.began_with_process:
            return
        if session.has_pin(CAUSE) or session.experiments_on(CAUSE):
            self.serials = Serials(session.patches)
        if session.may_hold(CAUSE):
            self._steer()

    def _steer(self) -> None:
        from samebits.causes.hash_order import rewrite
        from samebits.probe.rewriting import Rule, rewrite_on_load

        patches, inside = self._session.patches, self
        holds_libraries = (CAUSE, LIBRARIES) in self._session.steering.held
        owners = [sites.USER, sites.LIBRARY] if holds_libraries else [sites.USER]

        class Steered:
            __slots__ = ()
            plain: Any

            def __iter__(self) -> Iterator[Any]:
                return iter(inside._arranged(list(self.plain.__iter__(self))))

            def __reduce__(self) -> Any:
                return self.plain, (list(self.plain.__iter__(self)),)

            def __repr__(self) -> str:
                return repr(self.plain(self))

        class SteeredSet(Steered, set):  # type: ignore[type-arg]
            plain = set

            def pop(self) -> Any:
                if not self:
                    return set.pop(self)
                self.remove(first := next(iter(self)))
                return first

        class SteeredFrozenset(Steered, frozenset):  # type: ignore[type-arg]
            plain = frozenset

        steered: dict[type, type] = {set: SteeredSet, frozenset: SteeredFrozenset}

        def iterated(value: Any) -> Any:
            return steered[type(value)](value) if type(value) in steered else value

        def references(value: object) -> int:
            return sys.getrefcount(value)

        def made(value: Any) -> Any:
            # Only a set that nothing else refers to can be swapped for another object.
            if type(value) in steered and sys.getrefcount(value) <= unshared:
                return steered[type(value)](value)
            return value

        unshared = references(set())
        self.helpers = {
            rewrite.MADE: made,
            rewrite.ITERATED: iterated,
            rewrite.HASH: lambda function: self._hash if function is hash else function,
        }
        for name, helper in self.helpers.items():
            patches.set(builtins, name, helper)

        def is_wanted(path: str) -> bool:
            return (path.endswith(".py") or is_cell(path)) and sites.owners[path][0] in owners

        rule = Rule(is_wanted, rewrite.rewritten)
        rewrite_on_load(patches, rule, signals.for_all_runs(self._session.control))

    def _arranged(self, items: list[Any]) -> list[Any]:
        """Order a set's items: sorted if held, reversed if free, so the two never agree by luck."""
        if len(items) < 2:
            return items
        reasons: set[str] = set()
        keys = [repr(self._stable_form(item, reasons)) for item in items]
        caller = sites.caller()
        if not reasons or sites.is_importing(caller):
            return items
        where = sites.locate(caller)
        self._session.sight(CAUSE, SETS, where, detail=min(reasons))
        is_held = self._session.held(CAUSE, SETS, where)
        if not (is_held or self._session.experiments_on(CAUSE)):
            return items
        order = sorted(range(len(items)), key=keys.__getitem__, reverse=not is_held)
        return [items[index] for index in order]

    def _hash(self, value: object, /) -> int:
        real = hash(value)
        reasons: set[str] = set()
        form, caller = self._stable_form(value, reasons), sites.caller()
        # Inside `__hash__` it only orders a set, and equal objects must keep equal hashes.
        if not reasons or caller.f_code.co_name == "__hash__":
            return real
        where = sites.locate(caller)
        self._session.sight(CAUSE, HASHES, where, detail=min(reasons))
        is_held = self._session.held(CAUSE, HASHES, where)
        if not (is_held or self._session.experiments_on(CAUSE)):
            return real
        return stable_bits((form, is_held)) - (1 << 63)

    def _stable_form(self, value: Any, reasons: set[str]) -> object:
        """Return something that prints alike in every run. Collect why the hash would not."""
        if self.serials is not None and self.serials.is_numbered(value):
            reasons.add(BY_ADDRESS)
            return f"{hash(value):012}"
        if isinstance(value, (int, float, complex)) or value is None:
            return value
        if isinstance(value, tuple):
            return [self._stable_form(item, reasons) for item in value]
        if isinstance(value, frozenset):
            items = frozenset.__iter__(value)
            return sorted(repr(self._stable_form(item, reasons)) for item in items)
        method: object = type(value).__hash__
        if method in (object.__hash__, type.__hash__) and hasattr(value, "__qualname__"):
            reasons.add(BY_ADDRESS)
            return value.__qualname__
        if hasattr(value, "__dataclass_fields__") and method is not object.__hash__:
            fields = (getattr(value, name) for name in value.__dataclass_fields__)
            return [self._stable_form(field, reasons) for field in fields]
        if isinstance(value, (str, bytes, os.PathLike)) or hasattr(type(value), "_member_map_"):
            if self._strings_vary:
                reasons.add(SALTED)
            return value
        return type(value).__name__
