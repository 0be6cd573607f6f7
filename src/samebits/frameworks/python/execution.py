"""Digests what one execution of a statement is given, and what it makes or changes in place."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from time import monotonic_ns
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType
from typing import Any

from samebits.frameworks.python import calls, files
from samebits.frameworks.python.references import (
    DICTS,
    Reference,
    Scopes,
    is_array,
    variable,
)
from samebits.frameworks.python.statements import Statement
from samebits.frameworks.python.values import arrays_in, look
from samebits.probe.generators import global_states
from samebits.trace import digest
from samebits.trace.events import BRANCH, OUTSIDE, RETURNED, Called, Traits, Value

_CODE = ModuleType, FunctionType, BuiltinFunctionType, type
_CONSTANT = int, float, complex, bool, str, bytes, type(None)
_TABLES = {"ndarray", "DataFrame", "Series", "Table"}
# DuckDB, polars and pandas find the variables and files that a query names by themselves.
_IN_A_QUERY = re.compile(r"(?i)(?:\b(?:from|join)\s+|@)([a-z_]\w*)|'([^'\s]+\.\w+)'")
_LONGEST_QUERY = 20_000
_MOST_FILES = 16
_NANOSECONDS_A_BYTE = 1

Keep = Callable[[int, object], None]  # saves a value under its digest


class Execution:
    """One execution of a statement, from its beginning on."""

    def __init__(self, statement: Statement, keep: Keep, budget: int) -> None:
        """`budget` is for digesting one value, in nanoseconds."""
        self.statement = statement
        self.given: dict[str, Value] = {}
        self.calls: dict[Called, None] = {}
        self.cost = 0  # of digesting, in nanoseconds as estimated from sizes
        self.is_whole = True  # every statement that it ran was looked at
        self.began = monotonic_ns()
        self._keep, self._budget = keep, budget
        self._changeable: dict[str, Reference] = {}
        self._files: dict[str, int | None] = {}
        self._generators = global_states() if statement.calls else {}

    def read(self, frame: FrameType, known: dict[int, tuple[object, Value]]) -> None:
        """Digest the inputs. `known` has what the statement before has just digested, by id."""
        statement, scopes, code = self.statement, _scopes(frame), frame.f_code
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        for reference in self._inputs(scopes):
            if not (values := reference.follow(scopes)) or issubclass(type(values[-1]), _CODE):
                continue
            name, value = reference.texts[len(values) - 1], values[-1]
            if name not in self.given:
                is_handed = reference.name in parameters
                seen = known[id(value)][1] if id(value) in known else self._value(value, is_handed)
                traits = seen.traits & ~Traits.SHARED | Traits.PARAMETER * is_handed
                self.given[name] = seen._replace(
                    name=name, traits=traits, holders=[*map(id, values[:-1])]
                )
            if type(value) not in _CONSTANT and statement.calls:
                self._changeable[name] = reference
        self.calls = dict.fromkeys(
            filter(None, (calls.called_by(c, scopes) for c in statement.calls))
        )

    def skip(self) -> list[Value]:
        """Name its inputs without digesting them, and return the names of what it may change."""
        statement = self.statement
        self.given = {each.name: Value(each.name, 0, 0, 0) for each in statement.reads}
        changed = statement.writes or (statement.reads if statement.calls else [])
        return [Value(each.name, 0, 0, 0) for each in changed]

    def uses_file(self, named: object) -> None:
        """Count a file among the inputs, if the value is a path."""
        if (path := files.path_in(named)) is None or path in self._files:
            return
        if files.is_of_the_system(path):
            self.calls[Called(OUTSIDE, path)] = None
        elif len(self._files) < _MOST_FILES:
            self._files[path] = (found := self._file(path)) and found.digest
            self.given |= {found.name: found} if found else {}

    def results(self, frame: FrameType, known: dict[int, tuple[object, Value]]) -> list[Value]:
        """Digest what it has assigned or changed, and leave that in `known` for the next."""
        scopes, made = _scopes(frame), dict[str, Value]()
        for reference in (*self.statement.writes, *self._changeable.values()):
            if not (values := reference.follow(scopes)):
                continue
            name, value = reference.texts[len(values) - 1], values[-1]
            is_assigned = reference in self.statement.writes
            if name in made or issubclass(type(value), _CODE):
                continue
            seen = self._value(value, is_assigned)
            known[id(value)] = value, seen
            if is_assigned or name not in self.given or seen.digest != self.given[name].digest:
                self._keep(seen.digest, value)
                is_local = is_assigned and not reference.steps and name in scopes[0]
                traits = seen.traits | Traits.SHARED * (not is_local)
                made[name] = seen._replace(
                    name=name, traits=traits, holders=[*map(id, values[:-1])]
                )
        return [*made.values(), *self._appended(scopes), *self._side_effects()]

    def returned(self, value: object) -> Value:
        """Digest what the statement returns or yields."""
        seen = self._value(value, True)
        return seen._replace(name=RETURNED, traits=seen.traits | Traits.SHARED)

    def _inputs(self, scopes: Scopes) -> Iterator[Reference]:
        statement = self.statement
        grows = self._growing_list(scopes) is not None  # reading it at each step would be quadratic
        texts = list(statement.texts)
        for reference in statement.reads:
            if not (grows and reference.steps[-1:] == ("append",)):
                yield reference
                texts += [text for text in reference.follow(scopes)[-1:] if type(text) is str]
        yield from (each for each in statement.writes if _is_changed_in_part(each, scopes))
        for text in texts if statement.calls else ():
            for name, path in _IN_A_QUERY.findall(text[:_LONGEST_QUERY]):
                self.uses_file(path)
                if type(variable(name, scopes)).__name__ in _TABLES | {"float", "int"}:
                    yield Reference(name, (), (name,))

    def _growing_list(self, scopes: Scopes) -> list[Any] | None:
        """Return the list to which the statement appends, after the values that hold it."""
        if (reference := self.statement.appends_to) is None:
            return None
        values = reference.follow(scopes)
        return values if values[len(reference.steps) :] and type(values[-1]) is list else None

    def _appended(self, scopes: Scopes) -> Iterator[Value]:
        if (values := self._growing_list(scopes)) and values[-1] and self.statement.appends_to:
            seen, name = self._value(values[-1][-1], True), self.statement.appends_to.text
            traits = seen.traits | Traits.SHARED
            yield seen._replace(name=f"{name}[-1]", traits=traits, holders=[*map(id, values)])

    def _side_effects(self) -> Iterator[Value]:
        for path, before in self._files.items():
            if (found := self._file(path)) and found.digest != before:
                yield found
        for name, state in global_states().items() if self._generators else ():
            if state != (before := self._generators.get(name, state)):
                name = name.partition(":")[2]
                value = Value(name, _unsigned(state), digest.of_values(name), Traits.GENERATOR)
                self.given[name] = value._replace(digest=_unsigned(before))
                yield value._replace(traits=Traits.GENERATOR | Traits.SHARED)

    def _value(self, value: object, is_kept: bool) -> Value:
        seen = look(value, self._budget)
        self.cost += seen.cost
        if seen.is_opaque and calls.is_library(str(type(value).__module__)):
            # A library's machinery is full of ids and handles. Only its arrays are data.
            seen = seen._replace(digest=digest.of_values([each[:2] for each in arrays_in(value)]))
        if is_kept:
            self._keep(seen.digest, value)
        traits = Traits.OPAQUE * seen.is_opaque | Traits.SAMPLED * (not seen.is_whole)
        traits |= Traits.TABLE * (type(value).__name__ in _TABLES)
        traits |= Traits.ITERATOR * (seen.is_opaque and hasattr(type(value), "__next__"))
        return Value("", seen.digest, _identity(value), traits)

    def _file(self, path: str) -> Value | None:
        if (found := files.contents(path)) is None:
            return None
        self.cost += found[1] * _NANOSECONDS_A_BYTE
        traits = Traits.FILE | Traits.SHARED
        return Value(files.name_of(path), found[0], digest.of_values(path), traits)


def branch_to(line: int) -> Value:
    """Describe where the program went on, as a result of the statement that chose."""
    return Value(BRANCH, line, 0, 0)


def _scopes(frame: FrameType) -> Scopes:
    return frame.f_locals, frame.f_globals, frame.f_builtins


def _is_changed_in_part(target: Reference, scopes: Scopes) -> bool:
    """Whether an assignment leaves part of what will be digested as it was, as `a[mask] = 0`."""
    values = target.follow(scopes)
    if not values or len(values) > len(target.steps):
        return False
    is_new_attribute = isinstance(target.steps[-1], str) and calls.is_users(type(values[-1]))
    is_new_key = type(values[-1]) in DICTS and target.has_plain_index(scopes)
    return not (len(values) == len(target.steps) and (is_new_attribute or is_new_key))


def _identity(value: Any) -> int:
    """Return a number that a view shares with its array, and an open file with its path."""
    if issubclass(type(value), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
        with suppress(AttributeError, ValueError):
            return digest.of_values(files.path_in(value.name) or id(value))
    return id(value.base if is_array(value) and value.base is not None else value)


def _unsigned(number: int) -> int:
    return number % (1 << 64)
