"""Parallel stages of `tf.data`: those that keep no order, and those with state."""

from __future__ import annotations

import inspect
from typing import Any

from tensorflow.python.data.ops.dataset_ops import DatasetV2
from tensorflow.python.ops import gen_dataset_ops, gen_experimental_dataset_ops

from samebits.causes.scheduling_order.inside import Inside
from samebits.frameworks.tensorflow.graphs import program_of
from samebits.frameworks.tensorflow.operations import kind_of
from samebits.frameworks.tensorflow.sources import PYTHON_STAGE, STATEFUL_STAGE, UNORDERED_STAGE
from samebits.frameworks.tensorflow.tracer import Tracer
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session

_STAGES = {
    gen_dataset_ops: (
        "parallel_batch_dataset",
        "parallel_interleave_dataset_v4",
        "parallel_map_dataset_v2",
    ),
    gen_experimental_dataset_ops: (
        "legacy_parallel_interleave_dataset_v2",
        "map_and_batch_dataset",
    ),
}


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    """Report such stages as they are built, and make those that are held ordered or serial."""

    # Here the stage's function has been traced, and tracing it again would change its seeds.
    def add_stage(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        given, where = inspect.signature(original).bind(*args, **kwargs).arguments, sites.locate()
        is_unordered = given.get("deterministic") == "false"
        if is_unordered and inside.keeps_order(UNORDERED_STAGE.name, where):
            given["deterministic"] = "true"
        kinds = _operations_of(given.get("f")) if "num_parallel_calls" in given else set()
        if any(map(_touches_state, kinds)):
            is_held = inside.keeps_order(STATEFUL_STAGE.name, where)
        else:  # most Python code has no state, so only a pin at its line slows it down
            runs_python = any("PyFunc" in op for op in kinds)
            is_held = runs_python and inside.runs_in_turn(PYTHON_STAGE.name, where)
        if is_held:
            given["num_parallel_calls"] = 1
        return original(**given)

    def with_options(original: Function, dataset: Any, options: Any, *a: Any, **k: Any) -> Any:
        is_unordered = options.deterministic is False
        if is_unordered and inside.keeps_order(UNORDERED_STAGE.name, sites.locate()):
            proto, options = options._to_proto(), type(options)()
            options._from_proto(proto)
            options.deterministic = True
        return original(dataset, options, *a, **k)

    for module, names in _STAGES.items():
        for name in names:
            session.patches.wrap(module, name, add_stage)
    session.patches.wrap(DatasetV2, "with_options", with_options)


def _operations_of(function: Any) -> set[str]:
    if function is None:
        return set()
    return {op.type for op in program_of(function._inference_function).everything}


def _touches_state(op: str) -> bool:
    prefixes = "Assign", "Rng", "StatefulUniform", "StatefulStandard"
    return kind_of(op).draws or op.startswith(prefixes)
