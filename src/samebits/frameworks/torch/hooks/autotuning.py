"""Sees cuDNN and Inductor told to time their kernels, and can stop them."""

from __future__ import annotations

import weakref
from typing import Any

import torch

from samebits.causes.autotuning.inside import CUDNN, INDUCTOR, Inside
from samebits.frameworks.torch.recording.operators import tensors_in
from samebits.frameworks.torch.recording.tracer import Tracer
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session

_OF_CHOICES = "max_autotune", "max_autotune_gemm"  # whose winners are written into the cached code
_TUNERS = *_OF_CHOICES, "max_autotune_pointwise", "coordinate_descent_tuning"


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    """Hook `cudnn.benchmark` and `torch.compile`."""
    made_at: dict[int, sites.Where] = {}  # not on the compiler, which is pickled with its model

    def set_benchmark(original: Function, is_on: bool, /) -> None:
        original(is_on and not inside.holds(CUDNN, sites.locate()))

    def create(original: Function, compiler: Any, /, *args: Any, **kwargs: Any) -> None:
        original(compiler, *args, **kwargs)
        made_at[id(compiler)] = sites.locate()
        weakref.finalize(compiler, made_at.pop, id(compiler), None)

    def compile_graph(
        original: Function, compiler: Any, graph: Any, inputs: Any, /, **kwargs: Any
    ) -> Any:
        own = compiler.config
        compiler.config = own | changes_for(compiler, inputs)
        try:
            return original(compiler, graph, inputs, **kwargs)
        finally:
            compiler.config = own

    def changes_for(compiler: Any, inputs: Any) -> dict[str, bool]:
        config = torch._inductor.config

        def is_on(name: str) -> bool:
            return bool(compiler.config.get(name, getattr(config, name, False)))

        # On a GPU it times the forms of each reduction, whatever the mode.
        is_timed = any(map(is_on, _TUNERS)) or not all(t.is_cpu for t in tensors_in(inputs))
        if is_on("deterministic") or not is_timed:
            return {}
        if inside.holds(INDUCTOR, made_at.get(id(compiler)) or sites.locate()):
            has_switch = hasattr(config, "deterministic")  # from torch 2.10
            return {"deterministic": True} if has_switch else dict.fromkeys(_TUNERS, False)
        # A choice from a cache would hide the timing. The kernels themselves stay cached.
        caches = ["autotune_local_cache", "autotune_remote_cache"]
        caches += ["fx_graph_cache", "fx_graph_remote_cache"] * any(map(is_on, _OF_CHOICES))
        return dict.fromkeys(caches, False)

    patches = session.patches
    patches.wrap(vars(type(torch.backends.cudnn))["benchmark"], "setter", set_benchmark)
    patches.wrap(torch._C, "_set_cudnn_benchmark", set_benchmark)
    patches.wrap(torch._TorchCompileInductorWrapper, "__init__", create)
    patches.wrap(torch._TorchCompileInductorWrapper, "__call__", compile_graph)
