"""Words for printed text and written files: how they differ, and what was not compared."""

from __future__ import annotations

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator

from samebits.compare import Comparison
from samebits.compare.bookkeeping import bookkeeping_lines
from samebits.compare.outputs import OutputMismatch
from samebits.compare.written import (
    FIRST_FORMAT,
    comparable_outputs,
    is_of_a_function,
    is_result,
    is_variable,
    matches,
    outputs_of,
)
from samebits.report.fields import OutputDifference
from samebits.report.words import at, some
from samebits.trace.events import HOLD, PRINTED
from samebits.trace.redaction import without_secrets

_SHOWN = 160  # characters of a line, around the first that differs
_OLDER = (
    "{} recorded by an older samebits, so printed text, written files, buffers and updates "
    "written by hand were not compared"
)
_RESUMED = "printed text and written files are not compared with those of a resumed run"
_RESTARTED = (
    "not compared after a restart: files that are added to, what libraries print and write, and "
    "what a checkpoint holds beside its tensors"
)
_NO_TEXT = "the traces hold no text: record with `--keep-text` to see what differs"
_ONLY_FIXED_TEXT = "warning: only fixed text was there to compare: print or save a result"
_IF_BOOKKEEPING = "if this is bookkeeping and no result, pass `{}`"
_IF_NO_RESULT = "all that was printed and written agrees: if `{}` is no result, pass `{}`"


def counts_of(comparison: Comparison) -> tuple[int, int, int]:
    """Count the first run's printed lines, files and variables that hold results."""
    outputs, _ = comparable_outputs(comparison.a, comparison.b, comparison.alignment)
    results = filter(is_result, outputs)
    compared = [written for written in results if not matches(written, comparison.ignored_outputs)]
    streams = [written for written in compared if written.output.form == "stream"]
    variables = sum(is_variable(written) for written in compared)
    lines = sum(bool(piece.content) for written in streams for piece in written.pieces)
    return lines, len(compared) - len(streams) - variables, variables


def field_of(mismatch: OutputMismatch) -> OutputDifference:
    """Name the output and the place in it, and quote each run's text if that was kept."""
    written, piece = mismatch.either
    place = None
    if piece and written.output.form != "stream":
        place = piece.label or (f"line {piece.key}" if written.output.form == "lines" else None)
    texts = [without_secrets(each.text) if each else "" for each in mismatch.pieces]
    shared = next((n for n, (x, y) in enumerate(zip(*texts, strict=False)) if x != y), 0)
    start = max(shared - _SHOWN * 3 // 4, 0)
    a, b = (
        "..." * bool(start) + text[start:][:_SHOWN] + "..." * (len(text) > start + _SHOWN)
        if text
        else None
        for text in texts
    )
    return OutputDifference(written.name, place, a, b)


def summary_of(mismatch: OutputMismatch) -> str:
    """Say in one sentence how an output differs."""
    (written, _), place = mismatch.either, field_of(mismatch).place
    run = "first" if written is mismatch.a else "second"
    if written.output.form == "stream":
        verb = "prints" if written.name == PRINTED else f"logs to {written.name}"
        if all(mismatch.pieces):
            return f"what this line {verb} differs"
        return f"this line {verb} more in the {run} run"
    if is_variable(written):
        return f"`{written.name}` holds other values at the end" + f", in `{place}`" * bool(place)
    if not (mismatch.a and mismatch.b):
        return f"only the {run} run writes {written.name}"
    names = " and ".join(dict.fromkeys([mismatch.a.name, mismatch.b.name]))
    differs = "differs" if mismatch.a.name == mismatch.b.name else "differ"
    if all(mismatch.pieces):
        return f"{names} {differs}" + f" at {place}" * bool(place)
    return f"{names} {differs}: only the {run} run has {place or 'one of the keys'}"


def notes_on_outputs(comparison: Comparison) -> Iterator[str]:
    """Yield what the user should know of the outputs, beside the verdict."""
    a, b = comparison.a, comparison.b
    older = [str(trace.folder) for trace in (a, b) if trace.format < FIRST_FORMAT]
    if older and comparison.verdict == "identical":
        yield _OLDER.format("both traces were" if older[1:] else f"{older[0]} was")
    elif comparison.alignment.origins and comparison.verdict == "identical":
        yield _RESTARTED if comparison.alignment.has_outputs else _RESUMED
    for site in bookkeeping_lines("date", a, b):
        yield (
            "the date or the time of day enters a model or a generator at "
            f"{at(site.file, site.line)}, so a later run can give other results"
        )
    everything = outputs_of(a) + outputs_of(b) if comparison.ignored_outputs else []
    for glob in comparison.ignored_outputs:
        if glob != PRINTED and not any(matches(written, [glob]) for written in everything):
            yield f"--ignore-output {glob} matched no file that the runs wrote, and no variable"
    if comparison.difference and (mismatch := comparison.difference.output):
        written, piece = mismatch.either
        if (
            piece
            and not any(p.text or p.label for p in written.pieces)
            and written.pieces[1:]
            and not is_variable(written)
        ) or (piece and written.output.form == "stream" and not piece.text):
            yield _NO_TEXT
        name = written.name if written.name == PRINTED else os.path.basename(written.name)
        is_renamed = mismatch.a and mismatch.b and not mismatch.b.name.endswith(name)
        glob = re.sub(r"\d[\da-f_-]*", "*", name) if is_renamed else name
        way = (
            f"ignore_output={[glob]}"
            if is_of_a_function(a)
            else f"--ignore-output {shlex.quote(glob)}"
        )
        yield (
            _IF_NO_RESULT.format(name, way) if is_variable(written) else _IF_BOOKKEEPING.format(way)
        )
    elif comparison.verdict == "identical":
        results = list(filter(is_result, outputs_of(a)))
        if all(w.output.is_literal for w in results) and not any(p.outcomes for p in a.processes):
            yield _ONLY_FIXED_TEXT
        names = defaultdict(list)
        for (name, (op, file, line)), why in comparison.harmless_outputs.items():
            shown = f"`{name}`" if op == HOLD else name
            names[why].append(f"the text of {at(file, line)}" if name == PRINTED else shown)
        yield from (f"{why}: {some(each)}" for why, each in names.items())
