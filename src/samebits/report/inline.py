"""The report as a notebook shows it: the terminal's text, in colours that suit either theme."""

from __future__ import annotations

from html import escape

from rich.console import Console
from rich.segment import Segment

from samebits.report.fields import Results
from samebits.report.terminal import render

_COLOURS = {"red": "#e5484d", "green": "#2a9d5c", "yellow": "#c47f00", "blue": "#3b82d9"}
_BLOCK = "white-space: pre-wrap; line-height: 1.4; padding: .6em .9em; border-left: 4px solid {}"
_VERDICTS = {"identical": "green", "diverged": "red", "inconclusive": "yellow"}


def as_html(report: Results) -> str:
    """Return the terminal's report as one coloured `<pre>` element."""
    text = "".join(map(_span, render(report).render(Console())))
    return f'<pre style="{_BLOCK.format(_COLOURS[_VERDICTS[report.verdict]])}">{text}</pre>'


def _span(segment: Segment) -> str:
    text, style = escape(segment.text), segment.style
    if not style:
        return text
    colour = f' style="color: {_COLOURS[style.color.name]}"' if style.color else ""
    return f"<b{colour}>{text}</b>"
