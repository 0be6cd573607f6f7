"""The report as text: a headline that stands alone, the user's line, facts, then remedies."""

from __future__ import annotations

import shlex
from itertools import islice

from rich.text import Text

from samebits.report.model import Finding, FirstDifference, Fix, GpuHazard, Report
from samebits.report.words import at, count, short_op, source_line

_CLEARED_SHOWN = 6
_HAZARDS_SHOWN = 8
_SIMULATED = (
    "this was a rehearsal on a CPU, which took terms in a random order where CUDA would. It leaves "
    "out convolutions and recurrent layers, and nothing here was measured on a GPU"
)
_HEADLINE = {"identical": "bold green", "diverged": "bold red", "inconclusive": "bold yellow"}
_GUTTER = "bold blue"


def render(report: Report) -> Text:
    if report.verdict == "inconclusive":
        blocks = [_headline("inconclusive", "inconclusive", report.reason or "")]
    elif report.first_difference is None:
        blocks = [_headline("identical", "identical", _extent(report), separator="")]
    else:
        blocks = _divergence(report, report.first_difference)
    if report.simulated:
        blocks.append(Text.assemble(("simulated: ", "bold yellow"), _SIMULATED))
    if report.gpu_hazards:
        blocks.append(_hazards(report.gpu_hazards))
    if closing := _closing(report):
        blocks.append(closing)
    if report.fix:
        blocks.append(_fix(report.fix, report))
    return Text("\n\n").join(blocks)


def printable(text: str) -> str:
    """Source lines and logs are the program's: they must not steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def _extent(report: Report) -> str:
    if report.complete:
        return ": every outcome matched, bit for bit"
    reach = (
        f"through step {report.compared.steps}"
        if report.compared.steps
        else "as far as the runs went"
    )
    return f" {reach}; the rest was not run"


def _headline(verdict: str, label: str, text: str, separator: str = ": ") -> Text:
    first, _, rest = printable(text).partition("\n")
    return Text.assemble(
        (label, _HEADLINE[verdict]), (separator + first, "bold"), f"\n{rest}" if rest else ""
    )


def _divergence(report: Report, first: FirstDifference) -> list[Text]:
    same_line = next(
        (f for f in report.findings if (f.file, f.line) == (first.file, first.line)), None
    )
    label = f"diverged[{same_line.cause}]" if same_line else "diverged"
    lines = [
        _headline("diverged", label, first.summary),
        *_excerpt(first.file, first.line, _context(first)),
    ]
    if other := first.other_run:
        lines += _excerpt(other.file, other.line, "the second run")
    facts = ["this is the first difference that matters"]
    if first.inputs_equal is not None:
        facts.append("its inputs were equal" if first.inputs_equal else "its inputs were not equal")
    if first.loss_step is not None:
        facts.append(f"the loss first differs at step {first.loss_step}")
    lines.append(_remark("note", "; ".join(facts)))
    if drift := first.loss_drift:
        lines.append(
            _remark("note", f"at step {drift.step} the losses are {drift.a:.9g} and {drift.b:.9g}")
        )
    if same_line:
        lines += [_remark("cause", same_line.summary)] * (same_line.summary != first.summary)
        lines += _explanation(same_line)
    blocks = [lines]
    for finding in report.findings:
        if finding is not same_line:
            headline = _headline("diverged", f"cause[{finding.cause}]", finding.summary)
            blocks.append(
                [
                    headline,
                    *_excerpt(
                        finding.file,
                        finding.line,
                        f"module {finding.module}" if finding.module else "",
                    ),
                    *_explanation(finding),
                ]
            )
    return [Text("\n").join(block) for block in blocks]


def _context(first: FirstDifference) -> str:
    parts = [
        f"step {first.step}",
        "backward of this line" if first.phase == "backward" else first.phase,
    ]
    parts += [f"module {first.module}"] * bool(first.module) + [f"rank {first.rank}"] * bool(
        first.rank
    )
    return ", ".join(parts)


def _explanation(finding: Finding) -> list[Text]:
    lines = [_remark("note", f"inside a library, at {finding.library}")] if finding.library else []
    evidence = (
        finding.evidence
        if finding.cause == "unknown"
        else f"{finding.confidence}: {finding.evidence}"
    )
    return [*lines, _remark("note", evidence), _remark("help", finding.advice)]


def _excerpt(file: str | None, line: int | None, context: str = "") -> list[Text]:
    lines = [
        Text.assemble(
            ("   --> ", _GUTTER), printable(at(file, line) + (f"  ({context})" if context else ""))
        )
    ]
    if source := printable(source_line(file, line)):
        bar = Text("     |", _GUTTER)
        lines += [bar, Text.assemble((f"{line:>4} | ", _GUTTER), source), bar]
    return lines


def _remark(kind: str, text: str) -> Text:
    return Text.assemble(("     = ", _GUTTER), (f"{kind}: ", "bold"), printable(text))


def _hazards(hazards: list[GpuHazard]) -> Text:
    rows = [("on CUDA:", "operation", "calls", "varies", "PyTorch's flag", "samebits")]
    rows += [
        (
            f"  {at(hazard.file, hazard.line)}",
            short_op(hazard.op),
            f"{hazard.calls:,}",
            hazard.varies,
            hazard.under_framework_flag,
            "replaces it" if hazard.replaced else "-",
        )
        for hazard in hazards[:_HAZARDS_SHOWN]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *lines = (printable("  ".join(map(str.ljust, row, widths)).rstrip()) for row in rows)
    if more := len(hazards) - len(lines):
        lines.append(f"  and {more} more, which --json lists")
    return Text.assemble((heading, "bold"), *(f"\n{line}" for line in lines))


def _closing(report: Report) -> Text:
    lines = []
    if report.verdict != "inconclusive":
        compared = report.compared
        parts = [count(compared.ops, "operation")] * bool(compared.ops)
        parts += [count(compared.steps, "step")] * bool(compared.steps)
        parts += [count(compared.processes, "process")]
        devices = f", on {' and '.join(compared.devices)}" if compared.devices else ""
        lines.append(("compared", ", ".join(parts) + devices))
    if report.cleared:
        shown = [
            f"{short_op(op)} ({calls:,})"
            for op, calls in islice(report.cleared.items(), _CLEARED_SHOWN)
        ]
        more = len(report.cleared) - len(shown)
        lines.append(("cleared", ", ".join(shown) + (f" and {more} more" if more else "")))
    lines += [
        ("warning", n.removeprefix("warning: ")) if n.startswith("warning: ") else ("note", n)
        for n in report.notes
    ]
    return Text("\n").join(
        Text.assemble((f"{kind}: ", "bold"), printable(text)) for kind, text in lines
    )


def _fix(fix: Fix, report: Report) -> Text:
    steps = f" of {count(report.compared.steps, 'step')}" if report.compared.steps else ""
    has_runs = fix.command or report.compared.ops  # `check_batch` has neither
    proof = f"2 {'rehearsed ' * report.simulated}runs{steps}" if has_runs else "the same batches"
    title = (
        (f"fix, verified on {proof}:", "bold green")
        if fix.verified
        else ("fix, NOT verified:", "bold yellow")
    )
    ways = [shlex.join(fix.command)] if fix.command else []
    ways += (
        [f"{'or, ' if ways else ''}at the start of the program: {fix.python}"] if fix.python else []
    )
    return Text.assemble(title, *(f"\n  {printable(way)}" for way in ways))
