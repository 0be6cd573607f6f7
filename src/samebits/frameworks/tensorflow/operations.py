"""What an operation does, as far as its type tells."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from tensorflow.python.framework import op_def_registry

# With a variable among their inputs, all others are taken to write it.
_READERS = {
    "ConsumeMutexLock",
    "DisableCopyOnRead",
    "Identity",
    "IdentityN",
    "OptionalFromValue",
    "ReadVariableOp",
    "ResourceGather",
    "ResourceGatherNd",
    "VarIsInitializedOp",
    "VariableShape",
    "ZerosLike",
    "_ReadVariablesOp",
}
_REPEATABLE = re.compile("Resource|Variable|^Var|^Assert$|^NoOp$|^CheckNumerics|^Stateless")
_DRAWS = re.compile(
    "Random|Multinomial|TruncatedNormal|CandidateSampler|SampleDistorted|NonDeterministic"
)
_DELIVERS = re.compile(
    "^(MultiDevice)?IteratorGetNext|^OptionalGetValue$|^DatasetToSingleElement$|PyFunc|ToStringHandle$"
)
_LOADS = re.compile("Dataset|Iterator|^Optional")
_WRITES_OUTPUT = re.compile("^Print|^Write|^Save|^MergeV2Checkpoints$|Summary")


class Kind(NamedTuple):
    """The facts about one type of operation."""

    name: str
    only_reads: bool
    draws: bool
    delivers: bool  # hands out what `tf.data` or Python has made, out of sight
    loads_data: bool
    is_repeatable: bool  # the only state that it touches lies in variables
    writes_output: bool  # to the terminal or a file


@cache
def kind_of(op: str) -> Kind:
    """Classify a type of operation by its name, and by whether it is registered as stateful."""
    is_stateful = getattr(op_def_registry.get(op), "is_stateful", True)
    return Kind(
        f"tf::{op}",
        op in _READERS,
        is_stateful and bool(_DRAWS.search(op)),
        bool(_DELIVERS.search(op)),
        bool(_LOADS.search(op)),
        not is_stateful or bool(_REPEATABLE.search(op)),
        is_stateful and bool(_WRITES_OUTPUT.search(op)),
    )
