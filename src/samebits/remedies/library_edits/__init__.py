"""The rows of the table in `libraries` as changes to the source."""

from __future__ import annotations

from collections.abc import Iterator

from samebits.edits.change import Change
from samebits.edits.faults import Editor, Fault
from samebits.edits.syntax.program import Program
from samebits.remedies.libraries import CALL, ORDER, RNG
from samebits.remedies.library_edits import (
    environments,
    jitted,
    models,
    seed_keywords,
    sql,
    studies,
    tables,
)

_EDITORS: dict[tuple[str, str], tuple[Editor, ...]] = {
    **{(RNG, package): (seed_keywords.known,) for package in seed_keywords.TAKERS},
    (RNG, "optuna"): (studies.seeded,),
    (ORDER, "optuna"): (studies.one_trial_at_a_time,),
    (RNG, "gymnasium"): (environments.seeded,),
    (RNG, "stable_baselines3"): (environments.seeded_for_evaluation, seed_keywords.known),
    (ORDER, "sklearn"): (models.forest_in_order,),
    (CALL, "sklearn"): (models.forest_in_order, models.k_means_on_one_thread),
    (CALL, "xgboost"): (models.linear_booster_in_order,),
    (CALL, "lightgbm"): (models.deterministic_lightgbm,),
    (CALL, "tokenizers"): (models.sorted_vocabulary,),
    (CALL, "transformers"): (models.sorted_vocabulary,),
    (CALL, "polars"): (tables.polars_changes,),
    (CALL, "pyarrow"): (tables.arrow_changes,),
    (CALL, "duckdb"): (sql.changes,),
    (CALL, "numba"): (jitted.without_parallel,),
}


def library_changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield the changes for the first of a fault's libraries that has any."""
    for package in fault.clues.packages:
        if editors := _EDITORS.get((fault.cause, package)):
            for editor in editors:
                yield from editor(fault, program)
            return
    if fault.cause == RNG:
        yield from seed_keywords.guessed(fault, program)
