"""Changes for a call that its library's own row has not mended: one thread, or a seed."""

from __future__ import annotations

from collections.abc import Iterator

from samebits.causes.library_call.explain import ONE_THREAD_CURES
from samebits.edits.change import Change
from samebits.edits.editing import set_keywords
from samebits.edits.faults import Editor, Fault
from samebits.edits.syntax.program import Program
from samebits.remedies.library_edits import models, seed_keywords, sql
from samebits.remedies.library_edits.calls import options_of, set_options

# The names under which libraries take a number of threads.
_COUNTS = "n_jobs", "nthread", "num_threads", "n_threads", "nthreads", "threads", "workers"
_BOOSTERS = "xgboost", "lightgbm"
# These have no seed beyond their rows, and threadpoolctl does not reach their threads.
_OWN_POOLS: dict[str, Editor | None] = {
    "duckdb": sql.on_one_thread,
    **dict.fromkeys(("polars", "pyarrow", "tokenizers", "numba")),
}


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates, the best first."""
    package = "".join(fault.clues.packages[:1])
    if fault.clues.detail == ONE_THREAD_CURES:
        yield from _on_one_thread(package, fault, program)
    elif fault.clues.detail != "last bits" and package not in (*_OWN_POOLS, *_BOOSTERS, "sklearn"):
        yield from seed_keywords.guessed(fault, program)


def _on_one_thread(package: str, fault: Fault, program: Program) -> Iterator[Change]:
    """Only this call gets one thread. A pool that is sized once for the process is left alone."""
    note = models.ONE_THREAD.format(fault.where)
    if package in _OWN_POOLS:
        if editor := _OWN_POOLS[package]:
            yield from editor(fault, program)
        return
    if package in _BOOSTERS:
        for holder in models.parameters_of(package, fault, program):
            name = next((name for name in _COUNTS if name in options_of(holder)), "n_jobs")
            yield set_options(holder, **{name: "1"}).noting(note)
    for call in program.calls_at(fault.place):
        for name in (name for name in _COUNTS if name in options_of(call)):
            yield set_keywords(call, **{name: "1"}).noting(note)
    yield from models.without_thread_pools(fault, program)
    if package == "sklearn":
        yield from models.without_joblib(fault, program)
