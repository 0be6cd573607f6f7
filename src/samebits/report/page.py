"""The report as one HTML file, with no script and nothing to fetch."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from samebits.report import phrases
from samebits.report.charts import LogScale, gap_chart, loss_charts
from samebits.report.fields import Results
from samebits.report.figures import Figures, RunEntry
from samebits.report.words import at, printable, short_op, source_lines

_CONTEXT = 4  # lines of source on each side


class Line(NamedTuple):
    """A line of source in an excerpt."""

    number: int
    text: str
    is_marked: bool


def render(report: Results, figures: Figures, runs: Sequence[RunEntry]) -> str:
    """Return the whole page."""

    def excerpt(file: str | None, line: int | None) -> list[Line]:
        if line is None or (file, line) in report._display.outdated:
            return []
        near = source_lines(file, line - _CONTEXT, line + _CONTEXT)
        return [Line(n, text, n == line) for n, text in near.items()] if line in near else []

    first = report.first_difference
    losses, gap = loss_charts(*figures.losses, first.step if first else None)
    environment = Environment(
        loader=PackageLoader("samebits.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"prose": _prose, "op": short_op, "shell": shlex.join}
    return environment.get_template("page.html").render(
        report=report,
        first=first,
        phrases=phrases,
        at=at,
        excerpt=excerpt,
        losses=losses,
        gap=gap,
        magnitude=report.magnitude if report._display.leads_with_magnitude else None,
        sizes=figures.sizes,
        by_step=figures.sizes and gap_chart(figures.sizes),
        scale=figures.sizes and LogScale(figures.sizes),
        operations=figures.operations,
        grid=figures.grid,
        experiments=runs,
    )


def _prose(text: str) -> Markup:
    """Escape a sentence, and set what stands between backticks as code."""
    parts = printable(text).split("`")
    if not len(parts) % 2:
        return escape(printable(text))
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if n % 2 else part for n, part in enumerate(parts))
