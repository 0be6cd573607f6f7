"""Takes a compiled region apart, so that its operations can be repeated one at a time."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.utils._python_dispatch import _disable_current_modes

from samebits.frameworks.torch.private_names import on_import
from samebits.frameworks.torch.recording.operators import Operator, on_copies, tensors_in
from samebits.probe import sites
from samebits.probe.patches import Function, Patches
from samebits.probe.sites import Where

# Inductor writes its own kernels for these, with atomic additions where PyTorch's may have none.
_SCATTERS = re.compile(r"index_put|index_add|index_reduce|:scatter")
_FRAME = re.compile(r'File "(.+)", line (\d+)')


class Part(NamedTuple):
    """One operation of a region, with the values that it is given there."""

    name: str
    where: Where
    scatters: bool
    runner: Callable[[], Callable[[], list[Tensor]]]  # makes a function that runs it on copies


def keep_graphs(patches: Patches) -> None:
    """Have each region that is compiled from now on keep its graph, which the cache does not."""

    def create(
        original: Function, region: Any, run: Any, lowering: Any, graph: Any, /, *args: Any
    ) -> None:
        original(region, run, lowering, graph, *args)
        region._samebits_graph = graph

    def hook(module: Any) -> None:
        settings = torch._inductor.config.patch(fx_graph_cache=False, fx_graph_remote_cache=False)
        settings.__enter__()
        patches.on_close(lambda: settings.__exit__(None, None, None))
        patches.wrap(module.CompiledFxGraph, "__init__", create)

    on_import(patches, "torch._inductor.output_code", hook)


def parts_of(region: Any, inputs: Sequence[Any]) -> Iterator[Part]:
    """Run a region's graph on copies, and yield each operation that may race just before it."""
    if (graph := getattr(region, "_samebits_graph", None)) is None:
        return
    last_users = {given: node for node in graph.graph.nodes for given in node.all_input_nodes}
    with on_copies(list(inputs)) as copies, _disable_current_modes(), torch.no_grad():
        interpreter = fx.Interpreter(graph)
        interpreter.args_iter, values = iter(copies), interpreter.env
        for node in graph.graph.nodes:
            if hasattr(node.target, "_schema") and (op := Operator(node.target)).is_repeatable:
                scatters = bool(_SCATTERS.search(op.name))
                runner = partial(_runner, node, values, scatters)
                yield Part(op.name, _line_of(node), scatters, runner)
            values[node] = interpreter.run_node(node)
            for given in node.all_input_nodes:
                if last_users[given] is node:
                    del values[given]


def _line_of(node: fx.Node) -> Where:
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    return sites.locate_among((file, int(line)) for file, line in reversed(frames))


def _runner(
    node: fx.Node, values: dict[fx.Node, Any], is_compiled: bool
) -> Callable[[], list[Tensor]]:
    graph = fx.Graph()
    tensors = [given for given in node.all_input_nodes if isinstance(values[given], Tensor)]
    arguments = values | {given: graph.placeholder(given.name) for given in tensors}
    args, kwargs = fx.map_arg((node.args, node.kwargs), arguments.__getitem__)
    graph.output([graph.call_function(node.target, args, kwargs)])  # type: ignore[arg-type]
    inputs, alone = [values[given] for given in tensors], fx.GraphModule({}, graph)
    function: Any = torch._inductor.compile(alone, inputs) if is_compiled else alone
    operator = Operator(node.target)

    def run() -> list[Tensor]:
        with on_copies(inputs) as copies:
            return tensors_in([operator.without_scratch(function(*copies)[0]), copies])

    return run
