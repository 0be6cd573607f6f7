"""Fills the memory that PyTorch hands out unwritten."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torch.overrides import has_torch_function

from samebits.causes.uninitialized_memory.inside import CAUSE, MAX_BYTES, ZEROS, Filling, Inside
from samebits.frameworks.torch import compiler, digest
from samebits.frameworks.torch.recording import operators
from samebits.frameworks.torch.recording.call import Call
from samebits.frameworks.torch.recording.operators import Operator
from samebits.frameworks.torch.recording.tracer import Run, Tracer
from samebits.frameworks.torch.unobserved import unobserved, unwrapped
from samebits.probe.patches import Function
from samebits.probe.session import Session

# The legacy types of tensor, such as `torch.FloatTensor`.
_TYPE_NAMES = "Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool"


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    """Fill new memory: with the experiment's values in a check, and with zeros under a pin."""

    def allocate(operator: Operator, run: Run, call: Call) -> Any:
        result = run(call)
        if operator.allocates or call.grown_storage() is not None:
            _fill(result, inside.filling("torch", call.where), call.bytes_before or 0)
        return result

    if tracer is not None and session.checking:
        tracer.add_hook(lambda operator: operator.allocates or operator.resizes, allocate)
    if session.has_pin(CAUSE):
        _zero_from_python(inside, session)


def _fill(tensor: Tensor, filling: Filling, from_byte: int = 0) -> None:
    # Under the user's own flag PyTorch has filled it, and will in a real run too.
    is_filled = (
        torch.are_deterministic_algorithms_enabled()
        and torch._C._get_deterministic_fill_uninitialized_memory()
    )
    with unobserved():
        tensor = unwrapped(tensor)
        if is_filled or not digest.is_dense(tensor) or not tensor.numel():
            return
        if tensor.is_cpu and tensor.nbytes > MAX_BYTES:
            return
        # Through a tensor of our own, so that autograd sees no write to the program's.
        raw = tensor.new_zeros(0, dtype=torch.uint8).set_(tensor.untyped_storage())[from_byte:]
        if filling is ZEROS or tensor.element_size() == 1 or len(raw) % tensor.element_size():
            raw.fill_(filling.integer)
        elif tensor.is_floating_point() or tensor.is_complex():
            raw.view(tensor.dtype).fill_(filling.real)[::3].fill_(filling.every_third)
        else:
            raw.zero_()[:: tensor.element_size()].fill_(filling.integer)


def _zero_from_python(inside: Inside, session: Session) -> None:
    """Wrap the Python entry points. A kernel would also slow every allocation inside PyTorch."""
    patches = session.patches

    def zeroed(tensor: Tensor, from_byte: int = 0) -> Tensor:
        is_real = isinstance(tensor, Tensor) and not torch.compiler.is_compiling()  # fx has proxies
        if is_real and inside.is_pinned():
            _fill(tensor, ZEROS, from_byte)
        return tensor

    def allocate(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        # A subclass or a mode comes back here if it allocates, and else the result is its own.
        if "out" in kwargs or has_torch_function((*args[:1], None)):
            return original(*args, **kwargs)
        return zeroed(original(*args, **kwargs))

    def construct(original: Function, /, *args: Any, **kwargs: Any) -> Tensor:
        tensor: Tensor = original(*args, **kwargs)
        return zeroed(tensor) if _are_sizes(args[1:]) else tensor

    def initialise(tensor: Tensor, /, *args: Any, **kwargs: Any) -> None:
        if type(tensor) is Tensor:
            if _are_sizes(args):
                zeroed(tensor)
        elif super(Tensor, type(tensor)).__init__ is not object.__init__:  # that of a mixin
            super(Tensor, tensor).__init__(*args, **kwargs)

    def resize(original: Function, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
        with unobserved():
            held = unwrapped(tensor)
            before = held.untyped_storage().nbytes() if digest.is_dense(held) else None
        result = original(tensor, *args, **kwargs)
        return result if before is None else zeroed(result, before)

    class LegacyType(type):
        """`torch.FloatTensor` and its kin cannot be patched, so these stand in for them."""

        original: Any
        __name__ = property(lambda cls: cls.original.__name__)

        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            tensor = cls.original(*args, **kwargs)
            return zeroed(tensor) if _are_sizes(args) else tensor

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, cls.original)

        def __eq__(cls, other: object) -> bool:
            return cls is other or cls.original is other

        def __hash__(cls) -> int:
            return hash(cls.original)

        def __getattr__(cls, name: str) -> Any:
            return getattr(cls.original, name)

    LegacyType.__module__, LegacyType.__qualname__ = "torch", "tensortype"  # as Dynamo knows them

    def set_default_type(original: Function, chosen: Any) -> None:
        original(getattr(chosen, "original", chosen))

    for name in operators.ALLOCATING_FUNCTIONS:
        patches.wrap(torch, name, allocate)
        # `__torch_function__` is handed this one, and a default device asks if it is torch's.
        patches.set(type(torch._C._VariableFunctions), name, getattr(torch, name))
        compiler.stand_in_for(f"aten::{name}", getattr(torch, name), patches)
    for name in operators.ALLOCATING_METHODS:
        patches.wrap(Tensor, name, allocate)
    patches.wrap(Tensor, "new", construct)
    patches.wrap(Tensor, "resize_", resize)
    patches.set(Tensor, "__init__", initialise)
    patches.wrap(torch._C, "_set_default_tensor_type", set_default_type)
    for prefix in _TYPE_NAMES:
        name = f"{prefix}Tensor"
        # `Tensor.type` goes by this dotted name.
        stand_in = LegacyType(f"torch.{name}", (), {"original": getattr(torch, name)})
        stand_in.__module__, stand_in.__qualname__ = "torch", name
        patches.set(torch, name, stand_in)


def _are_sizes(args: tuple[Any, ...]) -> bool:
    return bool(args) and all(isinstance(arg, (Integral, torch.Size)) for arg in args)
