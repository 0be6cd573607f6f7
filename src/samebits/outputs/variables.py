"""Tells which of the arrays and tables that a script holds at its end are results."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from samebits.outputs import patterns
from samebits.outputs.contents import Part
from samebits.outputs.definitions import RESULT, Definitions, Slot, arguments_of, name_of, text_of
from samebits.outputs.origins import Origin, Origins
from samebits.outputs.statements import is_output_function
from samebits.probe.outputs import Variable

# Few, since a doubt spreads to all that is computed from it: "date" and "duration" are often data.
_TIMINGS = re.compile(r".*((fit|score|train|wall|cpu|exec|run)\w*_?time|elapsed|latenc).*")
_SORTS = re.compile(r"sort(ed|_values|_index|_by)?|n(small|larg)est")
_SHUFFLES = re.compile(r"sample|shuffle|permutation|permuted")
_SIZES = {"len", "shape", "size", "height", "num_rows"}
_IN_NO_ORDER = {"as_completed", "imap_unordered", "set", "group_by"}
_IN_NO_ORDER |= {"listdir", "scandir", "glob", "iglob", "rglob", "iterdir", "walk"}
_SEEDS = re.compile(r"(?i).*(seed|rng|random_?state).*|Random")


class VariableRules:
    """Answers that from the user's source."""

    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions

    def parts_of(self, variable: Variable) -> Iterator[Part]:
        """Yield a variable's arrays and columns. The content of one that is no result is 0."""
        slot, is_shown = self._slot_of(variable), self.is_shown(variable)
        origin = self._origins.of_slot(slot) if slot else Origin.DATA
        is_scratch = (variable.steps and not is_shown) or (slot and self._is_left_over(slot))
        timings = self._timings_in(variable, origin)
        is_orderless = slot and not self._has_order_of_note(slot, bool(timings))
        has_floats = is_shown and origin.is_data and not variable.steps
        for number, (path, exact, orderless, is_float) in enumerate(variable.parts):
            is_result = not is_scratch and number not in timings
            if is_float and not (is_result and has_floats):
                continue
            content = orderless if is_orderless else exact
            yield Part(".".join(path), exact, content if is_result else 0)

    def is_shown(self, variable: Variable) -> bool:
        """Tell whether anything that the program prints or saves may derive from a variable."""
        return self._slot_of(variable) in self._shown

    def place_of(self, variable: Variable) -> tuple[str | None, int | None]:
        """Return the last line that assigns or changes a variable."""
        definitions, slot = self._definitions, self._slot_of(variable)
        values = definitions.values[slot] if slot else []
        places = [definitions.place_of(value.node) for value in values]
        own = [place for place in places if variable.file in (None, place[0])]
        order, nowhere = list(definitions.trees), (variable.file, variable.function or None)
        return max(own, key=lambda p: (order.index(p[0]), p[1]), default=nowhere)

    def _slot_of(self, variable: Variable) -> Slot | None:
        return self._definitions.variable_in(variable.file, variable.function, variable.name)

    def _timings_in(self, variable: Variable, origin: Origin) -> set[int]:
        """Number the parts that may hold a measurement of the run."""
        paths = {number: part[0] for number, part in enumerate(variable.parts)}
        if origin.is_measured or _TIMINGS.fullmatch(variable.name):
            return set(paths)
        named = {n for n, path in paths.items() if any(self._is_timing(s, origin) for s in path)}
        if named or not origin & Origin.MEASURED or self._seeds_from_a_measurement:
            return named
        return {number for number, path in paths.items() if not self._is_data(path)}

    def _is_timing(self, name: str, of_variable: Origin) -> bool:
        """Whether a key, a column or an attribute is known to hold a measurement."""
        own = self._origins.of_field(name) or Origin.NONE
        if own & Origin.MEASURED:
            return not (self._seeds_from_a_measurement and own & Origin.DATA)
        is_likely = of_variable & Origin.MEASURED and not own and patterns.is_label(name)
        return bool(is_likely or _TIMINGS.fullmatch(name))

    def _is_data(self, path: Sequence[str]) -> bool:
        """Whether the source shows a key to hold data, or it names what a model has learned."""
        return any(self._origins.of_field(name) == Origin.DATA or name[-1:] == "_" for name in path)

    def _is_left_over(self, slot: Slot) -> bool:
        """Whether it holds whatever came last in a loop that has no fixed order."""
        nodes = [value.node for value in self._definitions.values[slot]]
        return all(any(map(self._has_no_order, self._definitions.ancestors(n))) for n in nodes)

    def _has_order_of_note(self, slot: Slot, has_timings: bool) -> bool:
        """Whether the order of its rows is a result."""
        if has_timings and self._is_made_by(slot, _SORTS):
            return False
        return self._is_made_by(slot, _SHUFFLES) or not self._is_used_later(slot)

    def _is_used_later(self, slot: Slot) -> bool:
        """Whether more is computed from it, which then shows whether its order matters."""
        definitions = self._definitions
        last = max(definitions.place_of(value.node) for value in definitions.values[slot])
        for name in self._reads.get(slot, ()):
            around = definitions.parents[name]
            is_counted = name_of(getattr(around, "func", around)) in _SIZES
            place = definitions.place_of(name)
            if not is_counted and (
                place > last or place[0] != last[0] or self._is_in_a_callee(name, slot)
            ):
                return True
        return False

    def _is_in_a_callee(self, name: ast.Name, slot: Slot) -> bool:
        functions = (n for n in self._definitions.ancestors(name) if isinstance(n, ast.FunctionDef))
        return next(functions, slot.scope) is not slot.scope

    def _is_made_by(self, slot: Slot, functions: re.Pattern[str]) -> bool:
        nodes = (node for value in self._definitions.values[slot] for node in ast.walk(value.node))
        return any(functions.fullmatch(name_of(node)) for node in nodes)

    def _has_no_order(self, loop: ast.AST) -> bool:
        if not isinstance(loop, (ast.For, ast.While)):
            return False
        if any(map(_awaits_any, ast.walk(loop))):
            return True
        if isinstance(loop, ast.While):
            return False
        values = self._definitions.values
        near = [value.node for slot in self._definitions.slots(loop.iter) for value in values[slot]]
        return any(map(_is_unordered, (loop.iter, *near)))

    @cached_property
    def _origins(self) -> Origins:
        return Origins(self._definitions, lambda name: bool(_TIMINGS.fullmatch(name)))

    @cached_property
    def _calls(self) -> list[ast.Call]:
        return [node for node in self._definitions.parents if isinstance(node, ast.Call)]

    @cached_property
    def _shown(self) -> set[Slot]:
        return self._behind(c for c in self._calls if is_output_function(name_of(c.func)))

    @cached_property
    def _reads(self) -> dict[Slot, list[ast.Name]]:
        reads = defaultdict(list)
        for node in self._definitions.parents:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                for slot in self._definitions.slots(node):
                    reads[slot].append(node)
        return reads

    @cached_property
    def _seeds_from_a_measurement(self) -> bool:
        seeders = (call for call in self._calls if _SEEDS.fullmatch(name_of(call.func)))
        given = [argument for call in seeders for argument in arguments_of(call)]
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


def _awaits_any(node: ast.AST) -> bool:
    """Whether it takes what comes next from a queue or from futures. A dict's `get` has a key."""
    is_queues = isinstance(node, ast.Call) and name_of(node.func) == "get" and not node.args
    return is_queues or name_of(node) == "FIRST_COMPLETED"


def _is_unordered(items: ast.expr) -> bool:
    if not isinstance(items, ast.Call):
        return isinstance(items, (ast.Set, ast.SetComp))
    if name_of(items.func) in ("enumerate", "tqdm", "list") and items.args:
        return _is_unordered(items.args[0])
    comes_as_done = "generator_unordered" in map(text_of, ast.walk(items.func))  # of joblib
    return name_of(items.func) in _IN_NO_ORDER or comes_as_done
