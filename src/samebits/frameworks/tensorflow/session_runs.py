"""One call of `Session.run`: what it computes, and how to fetch more."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from tensorflow.python.framework import dtypes, ops

from samebits.frameworks.tensorflow.graphs import Program
from samebits.probe.patches import Function

_MOST_PLANS = 256
_COLLECTIONS = ops.GraphKeys.GLOBAL_VARIABLES, ops.GraphKeys.LOCAL_VARIABLES


class Plan(Program):
    """One combination of feeds, fetches and targets."""

    @cached_property
    def variables(self) -> list[Any]:
        """The variables that it uses."""
        names = {op.name for op in self.ops}
        found = [v for key in _COLLECTIONS for v in self.graph.get_collection(key)]
        return [variable for variable in found if variable.op.name in names]

    @cached_property
    def changed(self) -> list[Any]:
        """The variables that it may change."""
        return [variable for variable in self.variables if variable.op.name in self.written]


class Run:
    """One call of `Session.run`."""

    def __init__(self, run: Function, session: Any, feeds: Any, fetches: Any, targets: Any) -> None:
        graph = session.graph
        self._run, self._session, self._feeds, self._targets = run, session, feeds, targets
        self.fed = [(_tensor(graph, output), value) for output, value in feeds.items()]
        self.fetched = [_tensor(graph, output) for output in fetches]
        self.targets = [graph._get_operation_by_tf_operation(target) for target in targets]

    def fetch(
        self, tensors: Sequence[Any], is_fed: bool = False, is_whole: bool = False
    ) -> list[Any]:
        """Return the values of these tensors, with the call's own feeds if `is_fed`.

        Only what they need is run, unless `is_whole` adds the call's targets.
        """
        if not tensors:
            return []
        outputs = [tensor._as_tf_output() for tensor in tensors]
        feeds, targets = self._feeds if is_fed else {}, self._targets if is_whole else []
        return list(self._run(self._session, None, feeds, outputs, targets, None))


def plan_of(session: Any, run: Run) -> Plan:
    """Return the plan for this call's feeds, fetches and targets, which the session caches."""
    plans: dict[object, Plan] = vars(session).setdefault("_samebits_plans", {})
    fed = [tensor for tensor, _ in run.fed]
    key = tuple(tuple(part.name for part in parts) for parts in (fed, run.fetched, run.targets))
    if key not in plans:
        if len(plans) >= _MOST_PLANS:
            plans.clear()
        plans[key] = Plan(session.graph, [*(t.op for t in run.fetched), *run.targets], fed)
    return plans[key]


def updates_of(plan: Plan) -> list[Any]:
    """Return the tensors that the graph writes into its variables, or updates them by."""
    writers = (op for op in plan.ops if "Apply" in op.type or op.type.startswith("Assign"))
    return [tensor for op in writers for tensor in op.inputs if is_plain(tensor)]


def _tensor(graph: Any, output: Any) -> Any:
    return graph._get_operation_by_tf_operation(output.oper).outputs[output.index]


def is_plain(tensor: Any) -> bool:
    """Tell whether a tensor holds values, rather than a resource, a variant or a reference."""
    return tensor.dtype not in (dtypes.resource, dtypes.variant) and not tensor.dtype._is_ref_dtype
