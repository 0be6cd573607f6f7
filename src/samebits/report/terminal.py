"""The report as text: a headline that stands alone, the user's line, facts, then remedies."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from rich.text import Text

from samebits.report import phrases
from samebits.report.fields import UNKNOWN, Finding, FirstDifference, Fix, Magnitude, Results
from samebits.report.words import at, printable, short_op, some, source_lines

_ROWS_SHOWN = 8
_HEADLINE = {"identical": "bold green", "diverged": "bold red", "inconclusive": "bold yellow"}
_GUTTER = "bold blue"
_DIFF = {"+": "green", "-": "red", "@": "cyan"}


def render(report: Results) -> Text:
    """Return the whole report as styled text."""
    if report.verdict == "inconclusive":
        blocks = [_headline("inconclusive", "inconclusive", report.reason or "")]
    elif report.first_difference is None:
        blocks = [_headline("identical", "identical", phrases.extent(report), separator="")]
    elif report.magnitude and report._display.leads_with_magnitude:
        blocks = [_magnitude(report, report.magnitude, report.first_difference)]
    else:
        blocks = _divergence(report, report.first_difference)
    if report.simulated:
        blocks.append(Text.assemble(("simulated: ", "bold yellow"), phrases.SIMULATED))
    blocks += filter(None, (table(report) for table in (_changes, _also_differing, _hazards)))
    if closing := phrases.closing(report):
        lines = (Text.assemble((f"{kind}: ", "bold"), printable(text)) for kind, text in closing)
        blocks.append(Text("\n").join(lines))
    if repro := report.repro:
        command = printable(phrases.repro_command(repro))
        blocks.append(Text.assemble((phrases.repro_title(report), "bold"), f"\n  {command}"))
    if report.fix and report.fix.patch:
        cells = report._display.cell_diffs
        title = Text(phrases.patch_title(report), "bold green")
        return Text("\n\n").join([*blocks, Text("\n").join([title, *[diff(cells)] * bool(cells)])])
    blocks += [_fix(report.fix, report)] if report.fix else []
    return Text("\n\n").join(blocks + [next_step(report)] * bool(report._display.fix_command))


def diff(patch: str) -> Text:
    """Return a unified diff as styled text."""
    lines = phrases.patch_lines(patch)
    return Text("\n").join(Text(line, _DIFF.get(line[:1], "")) for line in lines)


def next_step(report: Results) -> Text:
    """Return the command that makes a patch or writes it, or say that it is written."""
    if report._display.originals:
        return Text("the patch is written", "bold green")
    title, command = phrases.next_step(report, report._display.short_fix_command)
    return Text.assemble((title, "bold"), f"\n  {printable(command)}")


def _headline(verdict: str, label: str, text: str, separator: str = ": ") -> Text:
    first, _, rest = printable(text).partition("\n")
    return Text.assemble(
        (label, _HEADLINE[verdict]), (separator + first, "bold"), f"\n{rest}" if rest else ""
    )


def _magnitude(report: Results, magnitude: Magnitude, first: FirstDifference) -> Text:
    context = phrases.magnitude_context(report, magnitude)
    lines = [
        _headline(phrases.TONES[magnitude.kind], magnitude.kind, magnitude.summary),
        *_excerpt(report, magnitude.file, magnitude.line, context),
        *(_remark("note", note) for note in phrases.magnitude_notes(magnitude, first)),
    ]
    for finding in report.findings:
        lines += [_remark("cause", finding.summary), *_explanation(finding)]
    return Text("\n").join(lines)


def _divergence(report: Results, first: FirstDifference) -> list[Text]:
    same_line = next(
        (f for f in report.findings if (f.file, f.line) == (first.file, first.line)), None
    )
    label = f"diverged[{same_line.cause}]" if same_line else "diverged"
    lines = [
        _headline("diverged", label, first.summary),
        *_excerpt(report, first.file, first.line, phrases.context(report, first)),
    ]
    if (other := first.other_run) and phrases.is_elsewhere(first):
        lines += _excerpt(report, other.file, other.line, "the other run")
    lines.append(_remark("note", phrases.facts(first)))
    lines += [_remark("note", detail) for detail in phrases.details(first)]
    if drift := first.loss_drift:
        losses = f"at step {drift.step} the losses are {drift.a:.9g} and {drift.b:.9g}"
        lines.append(_remark("note", losses))
    if report.magnitude and report.magnitude.evidence:
        lines.append(_remark("note", phrases.size_in_a_diff(report.magnitude)))
    if same_line:
        lines += [_remark("cause", same_line.summary)] * (same_line.summary != first.summary)
        lines += _explanation(same_line)
    blocks = [lines]
    for finding in report.findings:
        if finding is not same_line:
            headline = _headline("diverged", f"cause[{finding.cause}]", finding.summary)
            context = f"module {finding.module}" if finding.module else ""
            excerpt = _excerpt(report, finding.file, finding.line, context)
            blocks.append([headline, *excerpt, *_explanation(finding)])
    return [Text("\n").join(block) for block in blocks]


def _explanation(finding: Finding) -> list[Text]:
    lines = [_remark("note", f"inside a library, at {finding.library}")] if finding.library else []
    confidence = "" if finding.cause == UNKNOWN else f"{finding.confidence}: "
    return [*lines, _remark("note", confidence + finding.evidence), _remark("help", finding.advice)]


def _excerpt(report: Results, file: str | None, line: int | None, context: str) -> list[Text]:
    place = at(file, line) + (f"  ({context})" if context else "")
    lines = [Text.assemble(("   --> ", _GUTTER), printable(place))]
    is_outdated = (file, line) in report._display.outdated
    near = source_lines(file, line, line) if line and not is_outdated else {}
    if source := printable("".join(near.values()).strip()):
        bar = Text("     |", _GUTTER)
        lines += [bar, Text.assemble((f"{line:>4} | ", _GUTTER), source), bar]
    return lines


def _remark(kind: str, text: str) -> Text:
    return Text.assemble(("     = ", _GUTTER), (f"{kind}: ", "bold"), printable(text))


def _changes(report: Results) -> Text | None:
    rows = [(c.name, c.a or "none", c.b or "none") for c in report.environment_changes]
    return _table(("changed:", "first run", "second run"), rows)


def _also_differing(report: Results) -> Text | None:
    rows = [(at(o.file, o.line), short_op(o.op), f"{o.calls:,}") for o in report.also_differing]
    return _table(("unequal from equal inputs:", "operation", "calls"), rows)


def _hazards(report: Results) -> Text | None:
    rows = [
        (
            at(hazard.file, hazard.line),
            short_op(hazard.op),
            f"{hazard.calls:,}",
            hazard.varies,
            hazard.under_framework_flag,
            "replaces it" if hazard.replaced else "-",
            f"in {some(hazard.modules)}" if hazard.modules else "",
        )
        for hazard in report.gpu_hazards
    ]
    headings = "on CUDA:", "operation", "calls", "varies", "framework's flag", "samebits"
    return _table((*headings, "layers" * any(row[-1] for row in rows)), rows)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Text | None:
    if not rows:
        return None
    cells = [headings, *([f"  {first}", *rest] for first, *rest in rows[:_ROWS_SHOWN])]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    heading, *lines = (printable("  ".join(map(str.ljust, row, widths)).rstrip()) for row in cells)
    if more := len(rows) - len(lines):
        lines.append(f"  and {more} more, which --json lists")
    return Text.assemble((heading, "bold"), *(f"\n{line}" for line in lines))


def _fix(fix: Fix, report: Results) -> Text:
    title = phrases.fix_title(report), "bold green" if fix.verified else "bold yellow"
    ways = [shlex.join(fix.command)] if fix.command else []
    if fix.python:
        code = f"\n{fix.python}".replace("\n", "\n    ") if "\n" in fix.python else f" {fix.python}"
        ways.append(f"{'or, ' if ways else ''}{phrases.python_title(report)}{code}")
        ways += [f"({caveat})"] if (caveat := phrases.python_caveat(report)) else []
    return Text.assemble(title, *(f"\n  {printable(way)}" for way in ways))
