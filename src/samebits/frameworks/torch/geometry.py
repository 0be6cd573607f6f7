"""Where a dense tensor lies in its storage."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, UntypedStorage

from samebits.frameworks.torch.unobserved import shape_of

Geometry = tuple[Any, ...]


def geometry_of(tensor: Tensor) -> Geometry:
    """Return what tells one view of a storage from another: offset, shape, strides and dtype."""
    return tensor.storage_offset(), shape_of(tensor), tensor.stride(), tensor.dtype


def view_of(storage: UntypedStorage, geometry: Geometry) -> Tensor:
    """Return the tensor that lies so in a storage. No dispatch mode sees it being made."""
    offset, shape, strides, dtype = geometry
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        empty = torch._C._VariableFunctions.empty(0, dtype=dtype, device=storage.device)
        return empty.set_(storage, offset, shape, strides)


@lru_cache(maxsize=4096)
def span_of(geometry: Geometry) -> range:
    """Return the range of bytes that a view covers in its storage."""
    offset, shape, strides, dtype = geometry
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return range(offset * dtype.itemsize, (max(last, offset) + 1) * dtype.itemsize)
