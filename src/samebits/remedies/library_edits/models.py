"""Changes for the libraries that fit models: forests, k-means, boosting and tokenizers."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from samebits.edits.change import Change, imported
from samebits.edits.editing import argument, wrap
from samebits.edits.faults import Fault
from samebits.edits.syntax.names import last_name
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import parent
from samebits.remedies.library_edits.calls import (
    behind,
    calls_behind,
    name_of,
    options_of,
    package_of,
    set_options,
    under,
)

ONE_THREAD = "the call at {} now runs on one thread, which is slower"
_FOREST = r"RandomForest|ExtraTrees|\b_forest\b"
_PREDICTS_ALONE = "the forest now predicts on one thread, which is slower; it still fits on several"
_IN_TURN = (
    "`coord_descent` fits the same linear model, but updates one weight at a time, which can be "
    "slower"
)
_LIGHTGBM = "LightGBM's `deterministic` may make training slower"


def forest_in_order(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes that add up the trees' predictions in their order."""
    if not re.search(_FOREST, fault.clues.code):
        return
    for call in program.calls_at(fault.place):
        if isinstance(call.func, ast.Attribute) and re.match("predict|score", call.func.attr):
            makers = [last_name(origin) for origin in program.origins_of(call.func.value)]
            # `set_params` would stay for the next fit, and a pipeline has no `n_jobs`.
            if program.runs_once(call) and re.search(_FOREST, " ".join(makers)):
                yield wrap(call.func.value, "", ".set_params(n_jobs=1)").noting(_PREDICTS_ALONE)
    yield from without_joblib(fault, program)


def without_joblib(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield the change that runs joblib's tasks in turn, for the fault's statement only."""
    header = f'{imported("joblib.parallel_config")}(backend="sequential")'
    return (c.noting(ONE_THREAD.format(fault.where)) for c in under(header, fault, program))


def k_means_on_one_thread(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield the change that has the centres added up in one order."""
    if "KMeans" in fault.clues.code:
        yield from without_thread_pools(fault, program)


def without_thread_pools(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield the change that gives OpenMP and BLAS one thread, for the fault's statement only."""
    header = f"{imported('threadpoolctl.threadpool_limits')}(1)"
    note = ONE_THREAD.format(fault.where) + ", and the program needs threadpoolctl"
    return (change.noting(note) for change in under(header, fault, program))


def linear_booster_in_order(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes that give XGBoost's `gblinear` an updater whose threads do not race."""
    for node in behind(fault, program):
        holder = parent(node)
        holder = parent(holder) if isinstance(holder, ast.keyword) else holder
        if isinstance(holder, ast.Call | ast.Dict) and options_of(holder).get("booster") is node:
            values = {getattr(o, "value", None) for o in program.origins_of(node)[-1:]}
            if values == {"gblinear"}:
                yield set_options(holder, updater='"coord_descent"').noting(_IN_TURN)


def deterministic_lightgbm(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes that set LightGBM's own options, which do nothing on a GPU."""
    for holder in parameters_of("lightgbm", fault, program):
        there = options_of(holder)
        devices = (getattr(there.get(key), "value", "") for key in ("device", "device_type"))
        if {"gpu", "cuda"}.isdisjoint(devices):
            layout = {} if "force_col_wise" in there else {"force_row_wise": "True"}
            yield set_options(holder, deterministic="True", **layout).noting(_LIGHTGBM)


def parameters_of(package: str, fault: Fault, program: Program) -> Iterator[ast.expr]:
    """Yield what holds a booster's parameters: its class's call, or what `train` is given."""
    for call in (call for call in calls_behind(fault, program) if package_of(call) == package):
        if name_of(call).startswith(("LGBM", "XGB")):
            yield call
        elif name_of(call) in ("train", "cv") and (given := argument(call, "params", 0)):
            origins = program.origins_of(given)
            written = [o for o in origins if isinstance(o, ast.Dict) or last_name(o) == "dict"]
            yield from written[:1] or [given] * (not isinstance(given, ast.Call))


def sorted_vocabulary(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes that put a tokenizer's vocabulary in the order of its ids. It stays a dict."""
    for call in calls_behind(fault, program):
        if last_name(call) == "get_vocab":
            yield wrap(call, "dict(sorted(", ".items(), key=lambda item: item[1]))")
