"""Changes that make an Optuna study repeat."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice

from samebits.edits.change import Change, imported, together
from samebits.edits.editing import argument, set_keywords
from samebits.edits.faults import Fault
from samebits.edits.syntax.program import Program
from samebits.remedies.library_edits import seed_keywords
from samebits.remedies.library_edits.calls import lacks, name_of, package_of

_ONE_TRIAL = (
    "the study now runs one trial at a time, which is slower: trials that run side by side learn "
    "from whichever finished first"
)
_SEVERAL_OBJECTIVES = (
    "warning: if your version of Optuna gives a study with several objectives `NSGAIISampler` by "
    "default, name that in place of `TPESampler`"
)


def seeded(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes for whichever part of the study drew without a seed."""
    if "reseed_rng" in fault.clues.code:
        yield from one_trial_at_a_time(fault, program)
    elif "create_new_study" in fault.clues.code:
        for study in _studies_among(program.calls_at(fault.place)):
            if lacks(study, "storage"):  # where a second run would find the name taken
                yield set_keywords(study, study_name='"study"')
    elif "importance" not in fault.clues.code:
        yield from _seeded_samplers(fault, program)


def one_trial_at_a_time(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield the change that sets `n_jobs=1` wherever a study is given another number."""
    calls = [c for c in program.calls if name_of(c) == "optimize" and argument(c, "n_jobs")]
    calls = [call for call in calls if call in program.calls_at(fault.place)] or calls
    yield together(set_keywords(call, n_jobs="1").noting(_ONE_TRIAL) for call in calls)


def _seeded_samplers(fault: Fault, program: Program) -> Iterator[Change]:
    """A sampler first draws inside the objective, from where nothing leads back to the study."""
    calls = [call for call in program.calls if package_of(call) == "optuna"]
    samplers = [call for call in calls if name_of(call).endswith("Sampler")]
    unseeded = [s for s in samplers if lacks(s, "seed") and name_of(s) != "PartialFixedSampler"]
    yield from seed_keywords.seeded(unseeded, "seed", fault, program)
    studies = [study for study in _studies_among(calls) if lacks(study, "sampler")]
    choices = (
        seed_keywords.seeds_at(study, fault, program, "TPESampler's", len(samplers) + index)
        for index, study in enumerate(studies)
    )
    default = imported("optuna.samplers.TPESampler")
    for seeds in islice(zip(*choices, strict=False), 3):
        change = together(
            set_keywords(study, sampler=f"{default}(seed={seed.text})") + seed.change
            for study, seed in zip(studies, seeds, strict=True)
        )
        has_several = any(argument(study, "directions") for study in studies)
        yield change.noting(_SEVERAL_OBJECTIVES) if has_several else change
    yield from seed_keywords.arriving(samplers, fault, program)


def _studies_among(calls: list[ast.Call]) -> list[ast.Call]:
    return [call for call in calls if name_of(call) in ("create_study", "load_study")]
