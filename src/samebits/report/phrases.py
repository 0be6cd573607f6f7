"""The sentences that the terminal and the page have in common."""

from __future__ import annotations

import shlex
from itertools import islice

from samebits.report.fields import FirstDifference, Magnitude, Repro, Results
from samebits.report.words import at, count, gap_in_words, live_cell, printable, short_op
from samebits.trace.sources import is_cell

SIMULATED = (
    "this was a rehearsal on a CPU, which took terms in a random order where CUDA would. It leaves "
    "out convolutions and recurrent layers, and nothing here was measured on a GPU"
)
TONES = {"rounding": "identical", "real": "diverged", "unclear": "inconclusive"}  # their colours
_CLEARED_SHOWN = 6
_GRADIENTS_SHOWN = 4
_LOCATIONS = {
    "exact": "it lies inside the compiled {}, whose bits a replay of its operations reproduced",
    "approximate": (
        "the place is approximate: it was found by taking the compiled {} apart, which can change "
        "its bits"
    ),
    "boundary": "the search stops at the boundary of the compiled {}",
}


def extent(report: Results) -> str:
    """Say how far the runs matched, in words that follow "identical"."""
    start = f" from step {report.resumed_at}" if report.resumed_at else ""
    if report.complete:
        shared = " that both versions have" * report._display.has_one_sided_reads
        shared += " that was not ignored" * report._display.has_ignored_outcomes
        return f"{start}{' on' * bool(start)}: every outcome{shared} matched, bit for bit"
    last = report.compared.steps + (report.resumed_at or 0)
    if not last:
        return " as far as the runs went: no training was seen, and the rest was not run"
    return f"{start} through step {last}; the rest was not run"


def context(report: Results, first: FirstDifference) -> str:
    """Say when the first difference came: its step, phase, module and rank."""
    phase = "backward of this line" if first.phase == "backward" else first.phase
    parts = [
        *[f"step {first.step}"] * bool(report.compared.ops or report.compared.steps),
        *[phase]
        * bool(not (first.output or first.reaches) and report.compared.ops + report.compared.steps),
        *[f"module {first.module}"] * bool(first.module),
    ]
    return ", ".join(parts + [f"rank {first.rank}"] * bool(first.rank or report._display.has_ranks))


def facts(first: FirstDifference) -> str:
    """Say whether the first difference had equal inputs, and when it reached the loss."""
    found = ["this is the first difference that matters"]
    if first.inputs_equal is not None:
        found.append("its inputs were equal" if first.inputs_equal else "its inputs were not equal")
    if first.loss_step is not None:
        found.append(f"the loss first differs at step {first.loss_step}")
    return "; ".join(found)


def details(first: FirstDifference) -> list[str]:
    """List what is known of the gradients, and how far the place can be trusted."""
    found = ["the forward pass matched, bit for bit"] * bool(first.forward_matched)
    if (reached := first.reaches) and (reached.file, reached.line) != (first.file, first.line):
        place = f" at {at(reached.file, reached.line)}" if reached.line else ""
        found.append(f"it shows{place}: {reached.summary}")
    if output := first.output:
        texts = ("first run: ", output.a), ("second run:", output.b)
        found += [f"{run} {text}" for run, text in texts if text is not None]
    for gradient in first.gradients[:_GRADIENTS_SHOWN]:
        gap = gap_in_words(gradient.differing, gradient.elements, gradient.largest, gradient.ulps)
        found.append(f"in the gradient of {gradient.variable}, {gap}")
    if (more := len(first.gradients) - _GRADIENTS_SHOWN) > 0:
        found.append(f"--json lists {count(more, 'more gradient')}")
    if first.compiled_call:
        found.append(_LOCATIONS[first.location].format(f"`{first.compiled_call}`"))
    return found


def magnitude_context(report: Results, magnitude: Magnitude) -> str:
    """Say when a gap begins: its step, phase and module."""
    phase = "backward of this line" if magnitude.phase == "backward" else magnitude.phase
    parts = [f"step {magnitude.step}"] * bool(report.compared.steps) + [phase]
    return ", ".join(parts + [f"module {magnitude.module}"] * bool(magnitude.module))


def magnitude_notes(magnitude: Magnitude, first: FirstDifference) -> list[str]:
    """List the sizes, and where the bits first differ."""
    is_here = (first.file, first.line, first.step) == (
        magnitude.file,
        magnitude.line,
        magnitude.step,
    )
    place = "here" if is_here else f"at {at(first.file, first.line)}, in step {first.step}"
    bits = f"the bits first differ {place}" + f": {first.summary}" * (not magnitude.evidence)
    is_told = is_here and magnitude.kind == "real"
    return [magnitude.evidence] * bool(magnitude.evidence) + [bits] * (not is_told)


def size_in_a_diff(magnitude: Magnitude) -> str:
    """Say how far apart two recordings are, and how to learn whether that is rounding."""
    if magnitude.kind == "real":
        return f"{magnitude.summary}: {magnitude.evidence}"
    return f"{magnitude.evidence}; `samebits compare` tells whether that is rounding"


def is_elsewhere(first: FirstDifference) -> bool:
    """Tell whether the other run went on at another line."""
    other = first.other_run
    return other is not None and (other.file, other.line) != (first.file, first.line)


def reach_of(report: Results) -> tuple[int, bool]:
    """Return the steps of a run that tries a fix, and whether it goes to the program's end."""
    return report._display.reach or (report.compared.steps, report.complete)


def fix_title(report: Results) -> str:
    """Return the fix's heading, which says on what it was verified, or that it was not."""
    assert report.fix is not None
    if not report.fix.verified:
        return "fix, NOT verified:"
    taken, _ = reach_of(report)
    steps = f" of {count(taken, 'step')}" if taken else ""
    has_runs = report.fix.command or report.compared.ops  # `check_batch` has neither
    runs = f"{report._display.verifying_runs} {'rehearsed ' * report.simulated}runs{steps}"
    proof = runs if has_runs else "the same batches"
    return f"fix, verified on {proof}:"


def patch_title(report: Results) -> str:
    """Return the patch's heading, which says on what it was verified."""
    taken, is_all = reach_of(report)
    steps = f" of {'the first ' * (not is_all)}{count(taken, 'step')}" if taken else ""
    runs = f"{report._display.proving_runs} {'rehearsed' if report.simulated else 'fresh'} runs"
    return f"patch, verified on {runs}{steps}, with nothing pinned:"


def patch_lines(patch: str) -> list[str]:
    """Split a diff into lines that are safe to show."""
    return [printable(line.removesuffix("\r")) for line in patch.removesuffix("\n").split("\n")]


def next_step(report: Results, command: tuple[str, ...]) -> tuple[str, str]:
    """Return the heading and the command that lead to a patch, or from it to the user's files."""
    has_patch = bool(report.fix and report.fix.patch)
    title = "to apply it:" if has_patch else "for a tested patch to your source:"
    return title, shlex.join([*command[:2], *["--write"] * has_patch, *command[2:]])


def is_in_notebook(report: Results) -> bool:
    """Tell whether the first difference or any finding lies in a notebook's cell."""
    files = [f.file for f in (*report.findings, report.first_difference) if f and f.file]
    return any(is_cell(file) or live_cell(file) for file in files)


def python_title(report: Results) -> str:
    """Say where the code of `fix.python` belongs."""
    if is_in_notebook(report):
        return "as the notebook's first cell:"
    return "at the start of the program:"


def python_caveat(report: Results) -> str | None:
    """Say whether the code of `fix.python` was run, where the fix's heading does not."""
    assert report.fix is not None
    if report.fix.command:
        return "only the command was run, not this Python; put it before the other imports"
    return "it was run as the first line of the function" if report.compared.ops else None


def repro_title(report: Results) -> str:
    """Return the heading for the saved script, or for the command that would save one."""
    if report.repro and report.repro.script:
        where = " on a GPU" * report.simulated
        return f"a script to show it{where}, with the operation's real inputs:"
    return (
        "to save this call as a script, run this in one environment, and the script in the other:"
    )


def repro_command(repro: Repro) -> str:
    """Return the shell command that saves the script, or runs the saved one."""
    return shlex.join(repro.command or ["python", repro.script or ""])


def closing(report: Results) -> list[tuple[str, str]]:
    """Return the last lines as (label, text): what was compared and cleared, and the notes."""
    lines = []
    if report.verdict != "inconclusive":
        compared = report.compared
        parts = [count(compared.ops, "operation")] * bool(compared.ops)
        parts += [count(compared.steps, "step")] * bool(compared.steps)
        outputs = {"printed line": compared.printed, "file": compared.files}
        outputs["variable"] = compared.variables
        parts += [count(number, noun) for noun, number in outputs.items() if number]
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
    return lines + [
        ("warning", n.removeprefix("warning: ")) if n.startswith("warning: ") else ("note", n)
        for n in report.notes
    ]
