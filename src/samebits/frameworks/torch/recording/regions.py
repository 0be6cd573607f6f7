"""Records each region that `torch.compile` has fused as one operation, at its boundary."""

from __future__ import annotations

import re
import weakref
from collections.abc import Sequence
from typing import Any

from samebits.frameworks.torch.private_names import on_import
from samebits.frameworks.torch.recording.operators import Operator, on_copies
from samebits.frameworks.torch.recording.tracer import Tracer
from samebits.probe.patches import Function, Patches


class Region(Operator):
    """A compiled graph as one operator. Each call brings the graph, so as not to keep it alive."""

    def __init__(self, run: Function, graph: Any) -> None:
        is_backward = graph.fx_kwargs.get("is_backward")
        mutated = sorted(graph.mutated_input_idxs)

        def repeat(*args: Any, graph: Any) -> list[Any]:
            """A graph may use any of its inputs as scratch space, and may draw."""
            with on_copies(args) as copies:
                return [run(graph, list(copies)), [copies[position] for position in mutated]]

        super().__init__(repeat, f"torch.compile::{'backward' if is_backward else 'forward'}")
        self.written = [(position, "") for position in mutated]
        self.is_repeatable = not re.search(r"ops\._?c10d", graph.source_code)
        # The graph empties the list that it is given, to free each input as soon as it can.
        self.run = lambda call: run(call.kwargs["graph"], call.args)


def follow(tracer: Tracer, patches: Patches) -> None:
    """Send each call of a graph that Inductor has compiled through the tracer."""
    regions: dict[int, Operator] = {}

    def call(run: Function, graph: Any, inputs: Sequence[Any], /) -> Any:
        if not tracer.is_watching():
            return run(graph, inputs)
        if id(graph) not in regions:
            regions[id(graph)] = tracer.hooked(Region(run, graph))
            weakref.finalize(graph, regions.pop, id(graph)).atexit = False
        return tracer.record_region(regions[id(graph)], inputs, {"graph": graph})

    def wrap(module: Any) -> None:
        patches.wrap(module.CompiledFxGraph, "__call__", call)

    on_import(patches, "torch._inductor.output_code", wrap)
