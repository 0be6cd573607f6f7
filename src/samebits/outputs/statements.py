"""What the user's source says about the statements that print and write."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from samebits.outputs.definitions import RESULT, Definitions, Slot, arguments_of, name_of, text_of
from samebits.outputs.origins import Origin, Origins
from samebits.outputs.templates import LOGGING, ROWS, Template, templates_of

_SHOWS = re.compile(rf"\w*print\w*|s?echo|write\w*|display|{'|'.join(LOGGING)}")
_SAVES = re.compile(r"\w*dump\w*|save\w*|to_(csv|json|pickle|parquet|excel|feather)|tofile")
_PLOTS = {"plot", "bar", "barh", "hist", "scatter", "boxplot", "errorbar", "loglog", "semilogy"}
_FEEDS_A_MODEL = re.compile(
    r"(?i).*(tokeni[sz]e|encode|generate|chat|prompt|pipe|embed|predict|seed|_rng|tensor|llm).*|ord"
)
_KEEP_A_FILE = {"open", "close", "flush", "writer", "DictWriter"}  # and write nothing to it
_MOST_NODES = 2000  # that are followed back from one statement


class Statement(NamedTuple):
    """What one statement shows or stores."""

    templates: tuple[Template, ...] = ()
    is_bookkeeping: bool = False  # it is given nothing else, apart from literal text
    is_output: bool = False  # it calls something like `print` or `save`
    passes_on: bool = False  # it shows what its function was given
    is_on_a_timer: bool = False  # a clock decides whether it runs
    is_on_a_file: bool = False  # whether it runs depends on a file being there, or on an error
    is_literal: bool = False  # it shows fixed text alone


class Statements:
    """Answers questions about a program's lines."""

    def __init__(self, texts: Mapping[str, bytes]) -> None:
        self._definitions = Definitions(texts)
        self.origins = Origins(self._definitions)
        self.at = cache(self._at)

    @cached_property
    def templates(self) -> list[Template]:
        """The templates with a measurement that can be recognised wherever they are shown."""
        nodes = self._definitions.parents if self.origins.has_measurements else ()
        found = (each for node in nodes for each in templates_of(node, self.origins))
        return [each for each in dict.fromkeys(found) if each.is_distinctive and _measures(each)]

    @cached_property
    def meters(self) -> set[str]:
        """The names given to objects that collect measurements, as in `Meter("Data")`."""
        return {
            name
            for slot, values in list(self._definitions.values.items())
            for call in (value.part for value in values)
            if isinstance(call, ast.Call) and name_of(call.func) in self._definitions.functions
            if call.args and (name := text_of(call.args[0])) and name_of(call.func)[0].isupper()
            if self.origins.of_slot(slot).is_measured
        }

    def lines_with_measured_tensors(self) -> Iterator[tuple[str, int]]:
        """Yield the lines that read out a tensor which holds nothing but measurements."""
        for file, node in self._expressions():
            if not _is_read_out(node, around := self._definitions.parents[node]):
                continue
            if (origin := self.origins.of(node)).is_measured and origin & Origin.TENSOR:
                last = getattr(around, "end_lineno", None) or node.lineno
                yield from ((file, n) for n in range(getattr(around, "lineno", last), last + 1))

    def lines_fed_a_date(self) -> Iterator[tuple[str, int]]:
        """Yield the lines that hand today's date to a tokenizer, a model or a generator."""
        for file, call in self._expressions():
            if isinstance(call, ast.Call) and _FEEDS_A_MODEL.fullmatch(name_of(call.func)):
                given = [*call.args[:1], *(k.value for k in call.keywords if _is_content(k))]
                if self.origins.of_all(given) & Origin.DATE:
                    yield file, call.lineno

    def _expressions(self) -> Iterator[tuple[str, ast.expr]]:
        for file, tree in self._definitions.trees.items() if self.origins.has_measurements else ():
            yield from ((file, node) for node in ast.walk(tree) if isinstance(node, ast.expr))

    def _at(self, file: str, line: int, calls_a_helper: bool) -> Statement:
        if not (statements := self._definitions.statements_at(file, line)):
            return Statement()
        found = [call for statement in statements for call in self._calls_of(statement)]
        helpers = self._definitions.functions if calls_a_helper else {}
        named = {call: name_of(call.func) for call in found}
        calls = [
            call for call, name in named.items() if is_output_function(name) or name in helpers
        ]
        payload = [value for call in calls for value in self._payload(call)]
        reached = [*calls, *self._behind(payload)]
        templates = (each for node in reached for each in templates_of(node, self.origins))
        shown = [call for call in calls if not _SAVES.fullmatch(name_of(call.func))]
        origin = self.origins.of_all(payload)
        has_bookkeeping = origin & (Origin.MEASURED | Origin.SETTING)
        opens = any(map(_opens_a_file, statements))
        is_lent = opens and any(c not in calls and n not in _KEEP_A_FILE for c, n in named.items())
        path = [statements[-1], *self._definitions.ancestors(statements[-1])]
        return Statement(
            tuple(t for t in dict.fromkeys(templates) if has_bookkeeping or not _measures(t)),
            origin.is_bookkeeping and not is_lent,
            bool(calls),
            any(self._is_handed_in(value) for call in shown for value in call.args),
            any(self._is_timed(inner, outer) for inner, outer in pairwise(path)),
            self.origins.depends_on_a_file(statements[-1]),
            bool(payload) and all(isinstance(value, ast.Constant) for value in payload),
        )

    def _calls_of(self, statement: ast.stmt) -> list[ast.Call]:
        """List its calls. For one that opens a file, that is all the calls which use the file."""
        calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
        if isinstance(statement, ast.With):
            names = {name_of(item.optional_vars) for item in statement.items if item.optional_vars}
        elif isinstance(statement, ast.Assign) and _opens_a_file(statement):
            names = set(map(name_of, statement.targets))
            *_, module = self._definitions.ancestors(statement)
            calls = [node for node in ast.walk(module) if isinstance(node, ast.Call)]
        else:
            return [] if hasattr(statement, "body") else calls
        for call in calls:  # as in `writer = csv.writer(file)`
            around = self._definitions.parents[call]
            if isinstance(around, ast.Assign) and names.intersection(map(name_of, call.args)):
                names |= set(map(name_of, around.targets))
        names.discard("")
        return [c for c in calls if names.intersection(map(name_of, _operands(c)))]

    def _payload(self, call: ast.Call) -> list[ast.expr]:
        """List the values that a call shows or stores, without the place to which they go."""
        name, dotted = name_of(call.func), self._definitions.dotted(call.func)
        if name == "savefig":
            plots = (n for n in self._definitions.parents if isinstance(n, ast.Call))
            values = [v for plot in plots if name_of(plot.func) in _PLOTS for v in plot.args]
            return [value for value in values if self.origins.of(value).is_measured]
        if name.startswith("to") and isinstance(call.func, ast.Attribute):
            return [call.func.value]
        if name.startswith("save") and dotted.startswith("numpy."):
            return call.args[1:] + [k.value for k in call.keywords if name.startswith("savez")]
        return call.args[:1] if _SAVES.fullmatch(name) else call.args

    def _behind(self, values: list[ast.expr]) -> list[ast.AST]:
        """List the nodes of some expressions and of the text or the rows that they may hold."""
        reached: dict[ast.AST, None] = {}
        pending = list(values)
        while pending and len(reached) < _MOST_NODES:
            if (node := pending.pop(0)) in reached:
                continue
            reached[node] = None
            slots = self._definitions.slots(node)
            if isinstance(node, ast.Call):
                slots = [Slot(RESULT, name_of(node.func))]
                pending += _operands(node)
            elif isinstance(node, (ast.BinOp, ast.ListComp, ast.GeneratorExp, ast.Starred)):
                pending += [n for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)]
            if not self._definitions.is_parameter(node):  # whose caller is on the stack
                parts = [v.part for s in slots for v in self._definitions.values.get(s, ())]
                if parts[1:] and isinstance(parts[0], ast.List) and parts[0].elts:  # a row grows
                    reached[
                        ast.List([e for part in parts for e in getattr(part, "elts", [part])])
                    ] = None
                pending += parts
        return list(reached)

    def _is_handed_in(self, value: ast.expr) -> bool:
        """Whether a text is a parameter, with at most measurements and punctuation around it."""
        leaves = list(_leaves(value))
        others = [leaf for leaf in leaves if not self._definitions.is_parameter(leaf)]
        has_words = any(re.search(r"[A-Za-z]", text_of(leaf) or "") for leaf in others)
        has_data = self.origins.of_all(others) & Origin.DATA
        return len(leaves) == len(others) + 1 and not (has_words or has_data)

    def _is_timed(self, inner: ast.AST, outer: ast.AST) -> bool:
        is_body = isinstance(outer, ast.If) and inner in outer.body
        return is_body and bool(self.origins.of(outer.test) & Origin.TIMER)  # type: ignore[attr-defined]


def _opens_a_file(statement: ast.stmt) -> bool:
    is_bound = isinstance(statement, ast.Assign) and "open" in map(name_of, ast.walk(statement))
    return is_bound or isinstance(statement, ast.With)


def is_output_function(name: str) -> bool:
    """Tell by its name whether a function shows or stores what it is given."""
    return bool(name in ROWS or _SHOWS.fullmatch(name) or _SAVES.fullmatch(name))


def _is_read_out(node: ast.expr, around: ast.AST) -> bool:
    if isinstance(around, ast.Call) and node in around.args:
        return name_of(around.func) in ("float", "int") or is_output_function(name_of(around.func))
    return isinstance(around, ast.FormattedValue) or name_of(around) in ("item", "tolist", "numpy")


def _is_content(keyword: ast.keyword) -> bool:
    return bool(re.search(r"text|prompt|message|input|conversation|date|seed", keyword.arg or ""))


def _operands(call: ast.Call) -> list[ast.expr]:
    receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    return arguments_of(call) + receiver


def _leaves(node: ast.expr) -> Iterator[ast.expr]:
    match node:
        case ast.JoinedStr(values=parts):
            yield from (leaf for part in parts for leaf in _leaves(part))
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            yield from (*_leaves(left), *_leaves(right))
        case ast.FormattedValue(value=inner, format_spec=None) | ast.Starred(value=inner):
            yield from _leaves(inner)
        case _:
            yield node


def _measures(template: Template) -> bool:
    return any(isinstance(part, Origin) and part.is_bookkeeping for part in template.parts)
