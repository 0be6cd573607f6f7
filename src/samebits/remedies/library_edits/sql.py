"""Changes to DuckDB's queries, where the program has them as string literals."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from samebits.edits.change import Change, together
from samebits.edits.editing import insert_after, insert_before, splice
from samebits.edits.faults import Fault
from samebits.edits.seeding import usual_number
from samebits.edits.syntax.names import last_name
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import parent, source_of, span, statement_of, text_of
from samebits.remedies.library_edits.calls import behind
from samebits.remedies.library_edits.models import ONE_THREAD

_STRING = re.compile(r"""#.*|("{3}|'{3}|"|')((?:\\[\s\S]|[^\\])*?)\1""")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\{[^{}]*\}""")
_COMMENT = re.compile(r"--.*|/\*[\s\S]*?\*/")
_SAMPLE = (
    r"\b(?:using\s+sample|tablesample)\s+(?:(?P<method>[a-z]+\s*\([^()]*\))(?!\s*repeatable)"
    r"|(?P<size>[\d.]+|_+)(?P<unit>\s*(?:%|percent\b|rows\b))?(?P<how>\s*\(\s*\w+)?(?P<seed>\s*,)?)"
)
_RUNNERS = "execute", "sql", "query"
_MOST_QUERIES = 3
_SORTED_SUMS = "the query now sorts the terms of its sums, which is slower"


class _Query:
    """A literal, as texts in which each character of the SQL is where the source has it."""

    def __init__(self, node: ast.expr) -> None:
        self.node, self.text = node, text_of(node)
        plain = [" "] * len(self.text)
        for found in _STRING.finditer(self.text):
            if found[1]:
                body = re.sub(r"\\[nt\n]", "  ", found[2])
                plain[slice(*found.span(2))] = _COMMENT.sub(lambda m: " " * len(m[0]), body)
        # In lower case, with `_` for what is quoted or filled in.
        self.code = _QUOTED.sub(lambda m: "_" * len(m[0]), "".join(plain))
        self.code = re.sub("[A-Z]", lambda m: m[0].lower(), self.code)
        self.outer = _without_brackets(self.code)

    def insert(self, at: int, text: str) -> Change:
        """Put text at a position of the query."""
        at += span(self.node)[0]
        return splice(source_of(self.node), at, at, text)

    def words(self, text: str) -> str:
        """Write keywords in the query's own case."""
        return text.upper() if re.search(r"\b(SELECT|FROM)\b", self.text) else text


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes that seed a query's sample, or give its rows and its sums an order."""
    literals = [node for node in behind(fault, program) if _is_literal(node)]
    queries = [query for query in map(_Query, literals) if re.search(r"\bfrom\b", query.code)]
    # A query that runs again must not draw the same rows again.
    is_once = all(map(program.runs_once, program.statements_at(fault.place)))
    for query in queries[:_MOST_QUERIES]:
        if is_once:
            yield _seeded_samples(query, usual_number(program))
        if is_once and re.search(r"(?<![.\w])random\(\)", query.code):
            seeding = query.words("select") + f" setseed({usual_number(program) % 100 / 100:g})"
            yield from on_one_thread(fault, program, seeding)
        rows, sums = _sorted_rows(query), _sorted_sums(query)
        if fault.clues.detail == "order":
            yield rows
        else:
            is_in_order = "order by" in query.outer or fault.clues.detail == "last bits"
            yield from (sums, rows) if is_in_order else (rows, sums)
            yield rows + sums


def on_one_thread(fault: Fault, program: Program, *first: str) -> Iterator[Change]:
    """Yield the change that runs the fault's statement on one thread, after other queries."""
    literals = [n for source in program.sources.values() for n in source.nodes if _is_literal(n)]
    is_chosen = any(re.search(r"(?i)\bthreads\b", text_of(node)) for node in literals)
    for call in program.calls_at(fault.place):
        connection, statement = getattr(call.func, "value", None), statement_of(call)
        if last_name(call) in _RUNNERS and isinstance(connection, ast.Name | ast.Attribute):
            run = f'{text_of(connection)}.execute("{{}}")'.format
            change = insert_before(statement, run("; ".join(["set threads = 1", *first])))
            is_fetched = isinstance(parent(call), ast.Attribute)  # else it may run later
            if is_fetched and not is_chosen and isinstance(statement, ast.Assign | ast.Expr):
                change += insert_after(statement, run("reset threads"))
                yield change.noting(ONE_THREAD.format(fault.where))
            else:
                yield change.noting(f"from {fault.where} on, DuckDB runs on one thread, slowly")


def _seeded_samples(query: _Query, seed: int) -> Change:
    found, repeatable = [], query.words("repeatable")
    for seed_here, sample in enumerate(re.finditer(_SAMPLE, query.code), seed):
        if sample["method"]:
            found.append(query.insert(sample.end(), f" {repeatable} ({seed_here})"))
        elif sample["how"] and not sample["seed"]:
            found.append(query.insert(sample.end(), f", {seed_here}"))
        elif not sample["how"]:  # the methods named here are DuckDB's defaults
            is_share = (sample["unit"] or "").strip() in ("%", "percent")
            method = query.words("system" if is_share else "reservoir")
            found.append(
                query.insert(
                    max(sample.end("size"), sample.end("unit")), f" ({method}, {seed_here})"
                )
            )
    return together(found)


def _sorted_sums(query: _Query) -> Change:
    found = []
    for call in re.finditer(r"(?<![.\w])(?:sum|avg|mean)\s*\(", query.code):
        start = call.end()
        end = start + _without_brackets(query.code[start - 1 :]).find(")") - 1
        term = query.text[start:end].strip()
        is_window = re.match(r"\)\s*over\b", query.code[end:])
        # A parameter that is written twice would have to be passed twice.
        is_unsafe = re.search(r"(?i)order\s+by|distinct|decimal|[?\n\"'#]|%s|\{\}|--", term)
        if term and not (is_window or is_unsafe):
            order = f" {query.words('order by')} {term}"
            found.append(query.insert(end, order).noting(_SORTED_SUMS))
    return together(found)


def _sorted_rows(query: _Query) -> Change:
    outer = query.outer.rstrip("; \t\r\n")
    is_part = isinstance(parent(query.node), ast.BinOp | ast.AugAssign) or ";" in outer
    if is_part or not re.match(r"\s*(select|from|with|create)\b", outer):
        return Change()
    if order := re.search(r"(?s)\border\s+by\s(.*?)\s*(?:\b(?:limit|offset)\b|\Z)", outer):
        keys = re.findall(r"[\w.]+", order[1])
        more = [column for column in _columns_of(query) if column.lower() not in keys]
        if "all" in keys or not more:
            return Change()
        return query.insert(order.end(1), "".join(f", {column}" for column in more))
    is_unordered = re.search(r"\b(group\s+by|distinct|join|union)\b", query.code)
    # With a limit, an order would choose the smallest rows in place of any.
    if not is_unordered or re.search(r"\blimit\b", outer):
        return Change()
    ordering, end = query.words("order by all"), len(outer)
    if "\n" not in outer.strip() or not query.text.endswith(('"""', "'''")):
        return query.insert(end, f" {ordering}")
    last = outer.rpartition("\n")[2]
    comment = re.match(r"[ \t]*--[^\r\n]*(?=[\r\n])", query.text[end:])
    end += comment.end() if comment else 0
    return query.insert(end, f"\n{last.removesuffix(last.lstrip())}{ordering}")


def _columns_of(query: _Query) -> list[str]:
    """Name the columns of a query's result as its `order by` can."""
    selected = re.search(r"(?s)\bselect\s+(?:distinct\s+)?(.*?)\bfrom\b", query.outer)
    if not selected or re.search(r"(^|[,.])\s*\*|\bcolumns\b", selected[1]):
        return [query.words("columns(*)")]
    items = [item for item in selected[1].split(",") if item.strip()]
    names = (re.fullmatch(r"(?s)\s*(?:.*\sas\s+)?([a-z][\w.]*)\s*", item) for item in items)
    return [name[1] if name else str(number) for number, name in enumerate(names, 1)]


def _without_brackets(code: str) -> str:
    """Put `_` in place of all that is inside brackets."""
    found, depth = [], 0
    for character in code:
        depth -= character == ")"
        found.append("_" if depth > 0 else character)
        depth += character == "("
    return "".join(found)


def _is_literal(node: ast.AST) -> bool:
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    is_piece = isinstance(parent(node), ast.JoinedStr | ast.FormattedValue)
    return (is_text or isinstance(node, ast.JoinedStr)) and not is_piece
