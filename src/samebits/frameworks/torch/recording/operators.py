"""What an operator reads and writes, worked out once from its schema."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.kernels.modes import is_composite
from samebits.frameworks.torch.kernels.overrides import NUMBERS
from samebits.frameworks.torch.recording.call import Call
from samebits.frameworks.torch.unobserved import unobserved

ALLOCATING_FUNCTIONS = "empty", "empty_like", "empty_permuted", "empty_strided"
ALLOCATING_METHODS = "new_empty", "new_empty_strided"
# The types of argument whose `repr` is Python source for the value.
PLAIN_TYPES = bool, int, str, type(None), torch.dtype, torch.layout, torch.memory_format

_QUANTISED_ALLOCATORS = "_empty_affine_quantized", "_empty_per_channel_affine_quantized"
_ALLOCATORS = ALLOCATING_FUNCTIONS + ALLOCATING_METHODS + _QUANTISED_ALLOCATORS
_RESIZERS = {"resize_", "resize_as_"}
# These use only the shape of their first argument, as do all `*_like` and `new_*`.
_OVERWRITERS = {
    "bernoulli_",
    "cauchy_",
    "copy_",
    "exponential_",
    "fill_",
    "geometric_",
    "log_normal_",
    "normal_",
    "random_",
    "uniform_",
    "zero_",
    "_foreach_copy_",
    "_foreach_zero_",
}
# These update running statistics without saying so in their schemas.
_NORMALISERS = {
    "batch_norm",
    "batch_norm_gather_stats",  # these three are SyncBatchNorm's
    "batch_norm_gather_stats_with_counts",
    "batch_norm_update_stats",
    "cudnn_batch_norm",
    "instance_norm",
    "miopen_batch_norm",
    "native_batch_norm",
}
# The positions of results that are only for the backward pass, and partly unwritten.
_SCRATCH = {
    "_ctc_loss": (1,),
    "_cudnn_rnn": (3,),
    "_efficient_attention_forward": (2, 3),
    "_flash_attention_forward": (2, 3),
    "_scaled_dot_product_cudnn_attention": (6, 7),
    "_scaled_dot_product_efficient_attention": (2, 3),
    "_scaled_dot_product_flash_attention": (6, 7),
    "cudnn_batch_norm": (3,),
    "flash_attn::_flash_attn_forward": (2, 3),
    "flash_attn::_flash_attn_varlen_forward": (2, 3),
    "flash_attn_3::_flash_attn_forward": (2, 3),
    "mkldnn_rnn_layer": (3,),
}
_COMPARISONS = {"equal", "allclose"}  # they give the program a result without a method of Tensor
_LISTWISE = ("_foreach_", "_fused_adam", "_fused_sgd", "_fused_adagrad")
_COLLECTIVES = "c10d", "_c10d_functional"  # namespaces
_RESHARD = "_dtensor::shard_dim_alltoall"
# These move no values.
_IDLE = {"barrier", "check_for_nan", "monitored_barrier_", "wait_tensor", "_wrap_tensor_autograd"}

Slot = tuple[int, str]  # an argument's position and name


class Operator:
    """One overload of an operation, with what the recording needs to know about it."""

    def __init__(self, function: Any, name: str | None = None) -> None:
        schema = getattr(function, "_schema", None)  # a higher-order operator has none
        self.function = function
        self.name: str = name or (schema.name if schema else f"higher_order::{function.name()}")
        self.overload = name or str(function)
        namespace, _, short = self.name.partition("::")
        is_idle = namespace in _COLLECTIVES and short in _IDLE
        self.is_collective = (namespace in _COLLECTIVES and not is_idle) or self.name == _RESHARD
        self.waits = is_idle and short == "wait_tensor"
        self.is_builtin = namespace == "aten"
        short = short if self.is_builtin else ""
        arguments = schema.arguments if schema else []
        tags = getattr(function, "tags", ())

        self.allocates = short in _ALLOCATORS and not any(a.is_out for a in arguments)
        self.resizes = short in _RESIZERS
        self.scratch = _SCRATCH.get(short or self.name, ())
        self.may_copy_later = short in ("_to_copy", "copy_")
        self.is_composite = schema is not None and is_composite(function)
        self.adopts = short == "set_"
        self.compares = short in _COMPARISONS
        self.draws = torch.Tag.nondeterministic_seeded in tags and not short.endswith("_backward")
        self.is_listwise = short.startswith(_LISTWISE)
        self.is_view = getattr(function, "is_view", False) or short == "_unsafe_view"
        self.only_reshapes = torch.Tag.inplace_view in tags or self.adopts or self.resizes

        self.written: list[Slot] = [
            (position, argument.name)
            for position, argument in enumerate(arguments)
            if (argument.alias_info is not None and argument.alias_info.is_write)
            or (short in _NORMALISERS and argument.name.startswith("running_"))
            or (short == "_cudnn_rnn_backward" and argument.name == "reserve")
        ]
        switch = _slot_of(arguments, "training", "use_input_stats")
        self._updates_if = switch if short in _NORMALISERS else None
        self.skips_first = (
            short in _OVERWRITERS or short.endswith("_like") or short.startswith("new_")
        )
        self.outs = {argument.name for argument in arguments if argument.is_out}
        returns = [str(result.type) for result in schema.returns] if schema else ["Tensor"]
        has_result = self.written or self.compares or any("Tensor" in r for r in returns)
        self.keeps_memory = short == "record_stream"  # whose schema says that it writes
        is_aside = namespace == "profiler" or is_idle or self.keeps_memory
        self.is_ignored = is_aside or not (has_result or self.is_collective)
        is_passive = self.is_view or self.allocates or self.only_reshapes or self.compares
        self.is_repeatable = not (
            is_passive or self.draws or self.is_listwise or self.is_collective
        )
        takes_numbers = namespace == "prims" or torch._C._should_allow_numbers_as_tensors(short)
        self.tensor_positions = [
            position
            for position, argument in enumerate(arguments)
            if "Tensor" in str(argument.type) and not (takes_numbers or argument.kwarg_only)
        ]
        self.generator = _slot_of(arguments, "generator")
        is_special = self.is_listwise or self.only_reshapes or self.allocates or self.is_composite
        self.is_simple = (  # it reads all its arguments, and gives one tensor or writes its first
            self.is_builtin
            and returns == ["Tensor"]
            and self.written in ([], [(0, "self")])
            and not (is_special or self.skips_first or self.may_copy_later)
        )
        self.is_hooked = False
        self.run: Callable[[Call], Any] = lambda call: function(*call.args, **call.kwargs)

    def with_tensors(self, args: Sequence[Any]) -> Sequence[Any]:
        """Turn back into tensors those that a mode is given as numbers, such as traced sizes."""
        for position in self.tensor_positions:
            if position < len(args) and _has_number(value := args[position]):
                args = [*args[:position], _as_tensors(value), *args[position + 1 :]]
        return args

    def targets(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        """Return the arguments that a call writes to."""
        if self._updates_if and not _value_at(args, kwargs, self._updates_if):
            return []
        targets = []
        for slot in self.written:
            targets += tensors_in(_value_at(args, kwargs, slot))
        return targets

    def unreadable(self, call: Call, result: Any) -> list[Tensor]:
        """Return the results whose bytes mean nothing, or have yet to come from a device."""
        if self.may_copy_later and result.is_cpu:
            is_from_device = not all(t.is_cpu for t in tensors_in(call.args))
            return [result] if is_from_device and is_non_blocking(call) else []
        return [result[position] for position in self.scratch]

    def without_scratch(self, result: Any) -> Any:
        """Return the result less its parts that are only for the backward pass."""
        if not self.scratch:
            return result
        return [part for position, part in enumerate(result) if position not in self.scratch]

    def generator_of(self, call: Call) -> torch.Generator | None:
        """Return the generator that the call would draw from, or None if it is out of reach."""
        if self.generator and (given := _value_at(call.args, call.kwargs, self.generator)):
            return given  # type: ignore[no-any-return]
        first = next(iter(tensors_in(call.args)), None)
        usual = torch.device("cpu") if first is None else first.device
        device = call.kwargs.get("device") or usual
        if device.type == "cpu":
            return torch.default_generator
        if device.type == "cuda" and torch.cuda.is_initialized():
            index = torch.cuda.current_device() if device.index is None else device.index
            return torch.cuda.default_generators[index]
        return None


def is_non_blocking(call: Call) -> bool:
    """Tell whether a copy was asked to return before it is done."""
    return bool(call.kwargs.get("non_blocking")) or call.args[2:] == (True,)


def _has_number(value: Any) -> bool:
    return type(value) in NUMBERS or (type(value) is list and any(map(_has_number, value)))


def _as_tensors(value: Any) -> Any:
    if type(value) is list:
        return list(map(_as_tensors, value))
    if type(value) not in NUMBERS:
        return value
    with unobserved():
        return torch.tensor(value, dtype=NUMBERS[type(value)])


def _slot_of(arguments: Sequence[Any], *names: str) -> Slot | None:
    return next(((i, a.name) for i, a in enumerate(arguments) if a.name in names), None)


def _value_at(args: Sequence[Any], kwargs: dict[str, Any], slot: Slot) -> Any:
    position, name = slot
    return args[position] if position < len(args) else kwargs.get(name)


def copy_of(tensor: Tensor) -> Tensor:
    """Return a copy with the same strides, unless the tensor is expanded or not dense."""
    if not digest.is_dense(tensor) or 0 in tensor.stride():
        return tensor.clone()
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)


def _unless_expanded(tensor: Tensor) -> Tensor:
    """Memory that is expanded cannot be written, and must keep its strides."""
    return tensor if 0 in tensor.stride() else copy_of(tensor)


@contextmanager
def on_copies(values: Any, copy: Callable[[Tensor], Tensor] = _unless_expanded) -> Iterator[Any]:
    """Give copies of the tensors in some values, and undo the block's draws afterwards."""
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with _disable_current_modes(), torch.random.fork_rng(devices):
        yield tree_map_only(Tensor, copy, values)


def tensors_in(value: object) -> list[Tensor]:
    """Return the tensors in a value, looking through nested lists and tuples."""
    if isinstance(value, Tensor):
        return [value]
    found = []
    for item in value if isinstance(value, (list, tuple)) else ():
        if isinstance(item, Tensor):
            found.append(item)
        elif isinstance(item, (list, tuple)):
            found += tensors_in(item)
    return found
