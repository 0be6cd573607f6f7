"""Records the tensors of an exported model, which are written from where no read is seen."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.jit import RecursiveScriptModule  # type: ignore[attr-defined]

from samebits.frameworks.torch.recording.outcomes import Outcomes, inspecting
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.trace.events import EXPORT

Contents = Callable[..., Iterable[object]]  # from the arguments of a call to what it writes


def follow(session: Session, outcomes: Outcomes) -> None:
    """Make an outcome of what TorchScript saves, and of what either ONNX exporter writes."""

    def write(contents: Contents, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        result, tensors = original(*args, **kwargs), []
        with inspecting(session):
            tensors = [part for part in contents(*args) if isinstance(part, Tensor)]
        if tensors:
            outcomes.record(EXPORT, tensors)
        return result

    def wrap(owner: object, name: str, contents: Contents) -> None:
        session.patches.wrap_if_present(owner, name, partial(write, contents))

    for name in "save", "save_to_buffer":
        for kind in torch.jit.ScriptModule, RecursiveScriptModule:  # each has its own copy
            wrap(kind, name, _of_script_module)
        wrap(torch.jit.ScriptFunction, name, lambda function, *_: _constants(function.graph))
    wrap(torch.Graph, "_export_onnx", _of_onnx_graph)  # the older exporter, while PyTorch has it
    session.patches.on_import(
        "torch.onnx", lambda onnx: wrap(getattr(onnx, "ONNXProgram", None), "save", _of_program)
    )


def _of_script_module(module: Any, /, *_: object) -> Iterator[object]:
    yield from (*module.parameters(), *module.buffers())
    for part in module.modules():  # tracing and freezing turn tensors into constants
        if graph := getattr(getattr(part, "forward", None), "graph", None):
            yield from _constants(graph)


def _of_onnx_graph(graph: Any, initializers: Any = None, /, *_: object) -> list[object]:
    return [*(initializers or {}).values(), *_constants(graph, "onnx::Constant")]


def _of_program(program: Any, /, *_: object) -> list[object]:
    values = program.model.graph.initializers.values()
    return [getattr(value.const_value, "raw", None) for value in values]


def _constants(graph: Any, kind: str = "prim::Constant") -> list[object]:
    nodes = (node for node in graph.findAllNodes(kind) if node.hasAttribute("value"))
    return [node.t("value") for node in nodes if node.kindOf("value") == "t"]
