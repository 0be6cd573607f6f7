"""Lets samebits touch a tensor without the program's subclasses, modes or tracers noticing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor

_TRACER: Any = torch._C._parse_dispatch_key("Tracer")
_set_frame_compiler = torch._C._dynamo.eval_frame.set_eval_frame
_GUARDS: Any = (
    torch._C.DisableTorchFunction,
    torch._C._DisableTorchDispatch,
    torch._C._DisableFuncTorch,
)

# A subclass may have a `shape` of its own. That of a lazy module's parameter raises.
shape_of: Callable[[Tensor], torch.Size] = vars(torch._C.TensorBase)["shape"].__get__


class unobserved:
    """Keeps a block from subclasses, modes, the transforms of `torch.func` and the compilers."""

    def __enter__(self) -> None:
        # Inside a compiled function, Dynamo would compile the standard library's code that we call.
        self._compiler = _set_frame_compiler(None)
        if (state := torch._C._get_tracing_state()) is not None:
            _trace_with(None)
        self._tracing = state
        self._guards = [guard() for guard in _GUARDS]
        for guard in self._guards:
            guard.__enter__()

    def __exit__(self, *error: Any) -> Any:
        while self._guards:
            self._guards.pop().__exit__(None, None, None)
        if self._tracing is not None:
            _trace_with(self._tracing)
        _set_frame_compiler(self._compiler)


@contextmanager
def untraced() -> Iterator[None]:
    """Pause `torch.jit.trace`, under which sizes are tensors and all work joins the graph."""
    if (state := torch._C._get_tracing_state()) is None:
        yield
        return
    _trace_with(None)
    try:
        yield
    finally:
        _trace_with(state)


def reaching_the_trace() -> AbstractContextManager[object]:
    """Lift the ban on `torch.jit.trace` that holds inside a dispatch mode."""
    guard: AbstractContextManager[object] = torch._C._SetExcludeDispatchKeyGuard(_TRACER, False)
    return guard


def _trace_with(state: object) -> None:
    with reaching_the_trace():
        torch._C._set_tracing_state(state)  # type: ignore[attr-defined]


def unwrapped(tensor: Tensor) -> Tensor:
    """Return the tensor that holds the values of one that a transform of `torch.func` wraps."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor
