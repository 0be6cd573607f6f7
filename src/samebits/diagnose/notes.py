"""The notes and warnings that a comparison gives rise to."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from samebits.compare import Comparison
from samebits.compare.losses import first_nan
from samebits.compare.origin import unshared_errors
from samebits.compare.pairing import pair_processes
from samebits.compare.problems import missing_ranks_of
from samebits.diagnose.outputs import notes_on_outputs
from samebits.probe.places import Place
from samebits.report.words import at, count, short_op
from samebits.trace.events import KEPT, Note
from samebits.trace.reader import Trace


def notes_on(comparison: Comparison, ignore: Collection[Place]) -> Iterator[str]:
    """Yield what the user should know beside the verdict. A note may come more than once."""
    a, b = comparison.a, comparison.b
    if (step := first_nan(a)) is not None and first_nan(b) is not None:
        yield (
            f"warning: the loss is NaN in both runs, from step {step} on; NaNs agree whatever led "
            "to them"
        )
    if (step := comparison.alignment.resumed_at) is not None:
        run = "first" if any(p in comparison.alignment.origins for p in a.processes) else "second"
        yield f"the {run} run was resumed at step {step}, so what came before was not compared"
    if comparison.difference:
        if (site := comparison.difference.outcome_site).op == KEPT:
            yield f"the result that differs is `{site.module}`, which no optimizer holds"
        for damage in filter(None, (a.damage, b.damage)):
            yield f"warning: {damage}; the difference lies in the part that is sound"
        for missing in filter(None, map(missing_ranks_of, (a, b))):
            yield f"warning: the difference may have begun elsewhere, since {missing}"
        if len(a.ranks) > 1 and not all(any(p.row_count for p in t.processes) for t in (a, b)):
            yield (
                "this rank may only have received the difference: record with `--level ops` to "
                "find the one where it began"
            )
    for trace in (trace for trace in (a, b) if trace.was_restarted):
        yield f"warning: {trace.folder} was restarted, and only its last attempt was compared"
    if comparison.verdict == "identical":
        for (_, file, line), why in comparison.harmless.items():
            yield f"a value that leaves at {at(file, line)} {why}"
        for name in comparison.doubtful:
            yield f"`{name}` differs between the runs, but nothing shows that it is a result"
        yield from _errors_without_effect(a, b)
        if comparison.uncompared:
            yield (
                f"{count(comparison.uncompared, 'outcome')} of parallel tasks near the cut could "
                "not be compared"
            )
    for place, outcomes in comparison.ignored.items():
        yield (
            f"ignored: {count(outcomes, 'outcome')} differed because of {at(*place)}, which can "
            "hide other causes"
        )
    for place in ignore:
        if not was_reached(place, comparison):
            yield f"--ignore {at(*place)} was never reached: has the line moved?"
        elif place not in comparison.ignored:
            yield f"ignored: {at(*place)} was held still as far as it can be, to compare the rest"
    yield from notes_on_outputs(comparison)
    for process in a.processes + a.outputs + b.processes + b.outputs:
        yield from (note.text for note in process.all(Note))


def was_reached(place: Place, comparison: Comparison) -> bool:
    """Tell whether either run recorded anything at this line."""
    a, b = comparison.a, comparison.b
    processes = a.processes + a.outputs + b.processes + b.outputs
    return any(place.matches(site.file, site.line) for p in processes for site in p.sites)


def _errors_without_effect(a: Trace, b: Trace) -> Iterator[str]:
    for one, other in pair_processes(a, b):
        if one and other and one.row_count and other.row_count:
            for process, counterpart in (one, other), (other, one):
                for raised in unshared_errors(process, counterpart):
                    site = process.sites[raised.site]
                    yield (
                        f"`{short_op(site.op)}` at {at(site.file, site.line)} raised "
                        f"{raised.error} in one run only, and changed no outcome"
                    )
