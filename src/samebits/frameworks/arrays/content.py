"""The digest of an array."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samebits.trace import digest

Host = NDArray[Any]


class Content(NamedTuple):
    """The digest of an array's values, with its type, shape and device."""

    digest: int | None  # None for what has no bytes to read, such as a list of tensors
    dtype: str
    shape: tuple[int, ...] = ()
    device: str = ""


def content_of(array: Host, device: str = "cpu") -> Content:
    """Digest a NumPy array. `device` is where the framework held it."""
    dtype, header = _header(array.dtype, array.shape)
    if array.dtype.hasobject:  # strings
        values = digest.of_values(array.tolist())
    else:
        values = digest.of_bytes(array.ravel().view(np.uint8).data)
    return Content(header ^ values, dtype, array.shape, device)


@lru_cache(maxsize=4096)
def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> tuple[str, int]:
    # Spelled as PyTorch does, so that a batch is still recognised after it changes framework.
    return dtype.name, digest.of_values((f"torch.{dtype.name}", shape))
