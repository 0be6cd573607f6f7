"""Tells which of the arrays and tables that a script holds at its end are results."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from samebits.frameworks.python.bookkeeping import is_timing
from samebits.outputs import patterns
from samebits.outputs.contents import Part
from samebits.outputs.definitions import RESULT, Definitions, Slot, arguments_of, name_of
from samebits.outputs.origins import Origin, Origins
from samebits.outputs.statements import is_output_function
from samebits.probe.outputs import Variable
from samebits.trace import digest

_SORTS = re.compile(r"sort(ed|_values|_index|_by)?|(arg|lex)sort|order(_by)?")
_IN_NO_ORDER = {
    *("as_completed", "imap_unordered", "wait", "get", "recv", "set", "group_by", "iter_rows"),
    *("listdir", "scandir", "glob", "iglob", "rglob", "iterdir", "walk", "Parallel"),
}
_SEEDS = re.compile(r"(?i).*(seed|rng|random_?state).*|Random")


class Variables:
    """Answers that from the user's source."""

    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions

    @cached_property
    def _origins(self) -> Origins:
        # A doubt spreads to all that is computed from it, so "date" and "speed" must raise none.
        return Origins(self._definitions, is_timing)

    def parts_of(self, variable: Variable) -> Iterator[Part]:
        """Yield a variable's arrays and columns. The content of one that is no result is 0."""
        slot, is_shown = self._slot_of(variable), self.is_shown(variable)
        origin = self._origins.of_slot(slot) if slot else Origin.DATA
        # Beside a training, what is neither learned nor shown is taken for a scratch value.
        counts = (is_shown or not variable.steps) and not (slot and self._is_left_over(slot))
        counts &= not (origin.is_measured or patterns.is_label(variable.name))
        has_measurement = bool(origin & Origin.MEASURED) and not self._seeds_from_a_measurement
        measured = [
            any(self._is_measured(name, origin) for name in path) for path, *_ in variable.parts
        ]
        is_orderless = any(measured) or slot in self._sorted  # the rows may be sorted by a time
        for part, is_measured in zip(variable.parts, measured, strict=True):
            path, exact, orderless, is_float = part
            is_result = counts and not is_measured
            if is_float and not (is_result and is_shown and not variable.steps and origin.is_data):
                continue
            if has_measurement and not (any(measured) or self._is_data(path)):
                is_result = False  # the measurement may be in this very part
            content = (orderless if is_orderless else exact) if is_result else 0
            yield Part(".".join(path), exact, content and digest.of_values(content))

    def is_shown(self, variable: Variable) -> bool:
        """Tell whether anything that the program prints or saves may derive from a variable."""
        return self._slot_of(variable) in self._shown

    def place_of(self, variable: Variable) -> tuple[str | None, int | None]:
        """Return the last line that assigns or changes a variable."""
        definitions, slot = self._definitions, self._slot_of(variable)
        nodes = [value.node for value in definitions.values.get(slot, ())] if slot else []
        statements = [next(_statements_around(node, definitions), None) for node in nodes]
        places = [definitions.place_of(statement) for statement in statements if statement]
        own = [place for place in places if variable.file in (None, place[0])]
        order = list(definitions.trees)
        return max(own, key=lambda p: (order.index(p[0]), p[1]), default=(variable.file, None))

    def _slot_of(self, variable: Variable) -> Slot | None:
        return self._definitions.variable_in(variable.file, variable.function, variable.name)

    def _is_measured(self, name: str, of_variable: Origin) -> bool:
        """Whether a key, a column or an attribute holds a measurement of the run."""
        own = self._origins.of_field(name) or Origin.NONE
        if own & Origin.MEASURED and not (self._seeds_from_a_measurement and own & Origin.DATA):
            return True
        return is_timing(name) or bool(of_variable & Origin.MEASURED and patterns.is_label(name))

    def _is_data(self, path: Sequence[str]) -> bool:
        """Whether the source shows a key to hold data, or it names what a model has learned."""
        return any(self._origins.of_field(name) == Origin.DATA or name[-1:] == "_" for name in path)

    def _is_left_over(self, slot: Slot) -> bool:
        """Whether it holds whatever came last in a loop that has no fixed order."""
        nodes = [value.node for value in self._definitions.values[slot]]
        return all(any(map(self._has_no_order, self._definitions.ancestors(n))) for n in nodes)

    def _has_no_order(self, loop: ast.AST) -> bool:
        if not isinstance(loop, (ast.For, ast.While)):
            return False
        if isinstance(loop, ast.While):
            return any(name_of(n) in ("wait", "get", "recv") for n in ast.walk(loop))
        near = [
            v.node for s in self._definitions.slots(loop.iter) for v in self._definitions.values[s]
        ]
        nodes = (node for each in (loop.iter, *near) for node in ast.walk(each))
        return any(name_of(n) in _IN_NO_ORDER or type(n) in (ast.Set, ast.SetComp) for n in nodes)

    @cached_property
    def _calls(self) -> list[ast.Call]:
        return [node for node in self._definitions.parents if isinstance(node, ast.Call)]

    @cached_property
    def _shown(self) -> set[Slot]:
        return self._behind(c for c in self._calls if is_output_function(name_of(c.func)))

    @cached_property
    def _sorted(self) -> set[Slot]:
        return self._behind(c for c in self._calls if _SORTS.fullmatch(name_of(c.func)))

    @cached_property
    def _seeds_from_a_measurement(self) -> bool:
        given = [
            a for c in self._calls if _SEEDS.fullmatch(name_of(c.func)) for a in arguments_of(c)
        ]
        given += [k.value for c in self._calls for k in c.keywords if _SEEDS.fullmatch(k.arg or "")]
        return bool(self._origins.of_all(given) & Origin.MEASURED)

    def _behind(self, calls: Iterable[ast.expr]) -> set[Slot]:
        """Find all the variables, fields and functions from which the calls' values may come."""
        definitions, found, pending = self._definitions, set[Slot](), list(calls)
        while pending:
            for node in ast.walk(pending.pop()):
                slots = definitions.slots(node) if isinstance(node, ast.expr) else []
                slots = [Slot(RESULT, name_of(node.func))] if isinstance(node, ast.Call) else slots
                for slot in set(slots) - found:
                    found.add(slot)
                    pending += [value.node for value in definitions.values.get(slot, ())]
        return found


def _statements_around(node: ast.AST, definitions: Definitions) -> Iterator[ast.stmt]:
    return (around for around in definitions.ancestors(node) if isinstance(around, ast.stmt))
