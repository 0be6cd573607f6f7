"""One call of an operation, as Python source and the bytes of its tensors."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.errors import SamebitsError
from samebits.frameworks.torch import digest
from samebits.frameworks.torch.recording.operators import PLAIN_TYPES, Operator

_ALIGNMENT = 64  # bytes; where a tensor begins can decide which kernel runs
_CODES = {
    torch.float64: "F64",
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.int64: "I64",
    torch.int32: "I32",
    torch.int16: "I16",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}


class Tensors:
    """Copies of tensors, to be written as one safetensors file."""

    def __init__(self, is_rehearsed: bool = False) -> None:
        self.device = "cuda" if is_rehearsed else "cpu"
        self._is_rehearsed = is_rehearsed
        self._copies: dict[str, Tensor] = {}

    def call(self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> list[str]:
        """Return the lines of a function's body that makes this call and returns its results."""
        if operator.name.startswith("higher_order::"):
            raise SamebitsError(f"{operator.name} takes a function, which cannot be saved")
        if "_run" in kwargs:
            raise SamebitsError(
                f"{operator.name} is a kernel from outside PyTorch, which cannot be saved"
            )
        if operator.skips_first and digest.is_dense(first := args[0]):
            args = [torch.zeros_like(first), *args[1:]]  # its values are leftovers in memory
        given = [*map(self.source, args), *(f"{k}={self.source(v)}" for k, v in kwargs.items())]
        function = f"torch.ops.{operator.overload}"
        if operator.is_listwise and operator.written:  # it returns nothing
            lines = _call(function, ["results", *given[1:]])
            return [f"results = {given[0]}", *lines, "return results"]
        lines = _call(f"results = {function}", given)
        if operator.scratch:
            kept = f"[r for n, r in enumerate(results) if n not in {operator.scratch}]"
            lines.append(f"results = {kept}")
        return [*lines, "return tensors_in(results)"]

    def source(self, value: Any) -> str:
        """Return a Python expression that rebuilds the value, and keep copies of its tensors."""
        if isinstance(value, Tensor):
            return self._tensor(value)
        if isinstance(value, (list, tuple)):
            return f"[{', '.join(map(self.source, value))}]"
        if isinstance(value, torch.device):
            return self._place(value)
        if isinstance(value, torch.Generator):
            state = self.source(value.get_state())
            return f"torch.Generator({self._place(value.device)}).set_state({state}.cpu())"
        if isinstance(value, complex):
            return f"complex({self.source(value.real)}, {self.source(value.imag)})"
        if isinstance(value, float):
            return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
        if isinstance(value, PLAIN_TYPES):
            return ascii(value)
        raise SamebitsError(f"an argument of type {type(value).__name__} cannot be saved")

    def write(self, path: str) -> None:
        """Write the copies to a new safetensors file."""
        header, end = {}, 0
        # The widest first, so that each begins at a multiple of its element's size.
        copies = sorted(self._copies.items(), key=lambda item: -item[1].element_size())
        for name, copy in copies:
            code, shape = _CODES.get(copy.dtype), list(copy.shape)
            header[name] = {
                "dtype": code or "U8",
                "shape": shape if code else [*shape, copy.element_size()],
                "data_offsets": [end, end := end + copy.nbytes],
            }
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        with open(path, "xb") as file:
            file.write(struct.pack("<Q", len(text)) + text)
            for _, copy in copies:
                file.write(digest.bytes_of(copy))

    def _tensor(self, tensor: Tensor) -> str:
        shape = list(tensor.shape) if not tensor.is_nested else []
        if tensor.layout == torch.sparse_coo:
            parts = f"{self.source(tensor._indices())}, {self.source(tensor._values())}"
            is_coalesced = tensor.is_coalesced()
            return f"torch.sparse_coo_tensor({parts}, {shape}, {is_coalesced=})"
        if tensor.layout == torch.sparse_csr:
            parts = self.source([tensor.crow_indices(), tensor.col_indices(), tensor.values()])
            return f"torch.sparse_csr_tensor(*{parts}, {shape})"
        if not digest.is_dense(tensor):
            raise SamebitsError(f"a {type(tensor).__name__} of this layout cannot be saved")
        name = f"t{len(self._copies)}"
        plain = tensor.detach().resolve_conj().resolve_neg()
        self._copies[name] = torch.empty(shape, dtype=tensor.dtype, device="cpu").copy_(plain)
        words = [f'"{name}"', str(tensor.dtype), str(shape), str(list(tensor.stride()))]
        if offset := torch._C.TensorBase.data_ptr(tensor) % _ALIGNMENT // tensor.element_size():
            words.append(f"offset={offset}")
        if (place := self._place(tensor.device)) == "DEVICE":
            words.append(f"device={place}")
        return f"load({', '.join(words)})"

    def _place(self, device: torch.device) -> str:
        if device.type != "cpu":
            self.device = device.type
        return "DEVICE" if device.type != "cpu" or self._is_rehearsed else '"cpu"'


def _call(function: str, arguments: list[str]) -> list[str]:
    return [f"{function}(", *(f"    {argument}," for argument in arguments), ")"]
