"""Recognises JAX's arrays, and reads their values."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from jax._src.array import ArrayImpl

from samebits.frameworks.arrays import content
from samebits.frameworks.arrays.content import Content, Host


def plain(value: Any) -> Any:
    """Return the ordinary array inside a typed random key, and any other value as it is."""
    return getattr(value, "_base_array", value)


def is_array(value: Any) -> bool:
    """Tell whether this is a concrete JAX array or key, rather than a tracer or something else."""
    return type(plain(value)) is ArrayImpl


def on_host(array: Any) -> Host:
    """Return the values as a NumPy array. Of one that spans hosts, only this host's shards."""
    array = plain(array)
    if type(array) is not ArrayImpl:
        return np.asarray(array)
    if not array.is_fully_addressable:  # the other hosts record theirs
        return np.concatenate([on_host(shard.data).ravel() for shard in array.addressable_shards])
    if array.is_fully_replicated:  # `_value` would leave a device's copy attached to the array
        return array._single_device_array_to_np_array_did_copy()[0]
    return array._value


def content_of(array: Any) -> Content:
    """Digest an array or a number. A deleted array, or anything else, gets no digest."""
    if not is_array(array):
        is_readable = hasattr(array, "__array__") or isinstance(array, (int, float, complex))
        return content.content_of(on_host(array)) if is_readable else Content(None, "other")
    if array.is_deleted():
        return Content(None, "deleted")
    return content.content_of(on_host(array), _device_of(array.sharding))


@lru_cache(maxsize=256)
def _device_of(sharding: Any) -> str:
    device = next(iter(sharding.device_set))
    return "cpu" if device.platform == "cpu" else str(device)
