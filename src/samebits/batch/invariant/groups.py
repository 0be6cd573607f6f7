"""Calls a native kernel with one shape, whatever the batch, so that it has nothing to choose by."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

Kernel = Callable[..., Any]  # from groups to a tensor or a tuple of them, all with the group first

_ALIGNMENT = 64  # bytes; some libraries choose their kernel by it
_MOST_REMEMBERED = 4096
_address = torch._C.TensorBase.data_ptr
_even: dict[Hashable, bool] = {}


def larger_off_cpu(size: int, tensor: Tensor, factor: int = 8) -> int:
    """A GPU needs more work in a call to be worth the launch."""
    return size if tensor.is_cpu else size * factor


def padded(tensor: Tensor, shape: Sequence[int], value: float = 0) -> Tensor:
    """Contiguous, aligned and grown to `shape`; the tensor itself if it is all that."""
    if list(tensor.shape) != list(shape):
        gaps = [n for old, new in zip(tensor.shape, shape, strict=True) for n in (new - old, 0)]
        tensor = pad(tensor, gaps[::-1], value=value)
    # Strides of axes of size 1 count too, since kernels guess a memory format from them.
    tensor = tensor.contiguous().view(-1).view(shape)
    return tensor.clone() if _address(tensor) % _ALIGNMENT else tensor


def noise(shape: Sequence[int], like: Tensor) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    values = torch.rand(shape, generator=generator, device="cpu", dtype=torch.float32) * 2 - 1
    return values.to(like)


def all_alike(result: Tensor, dim: int = 0) -> bool:
    bits = (
        result.movedim(dim, 0).contiguous().view(-1).view(torch.uint8).view(result.shape[dim], -1)
    )
    return torch.equal(bits[1:], bits[:-1])


def is_even(key: Hashable, like: Tensor, test: Callable[[], bool]) -> bool:
    """Whether a kernel treats all places of its fixed shape alike. That is tried, not trusted."""
    settings = (
        torch.get_num_threads(),
        torch._C._get_mkldnn_enabled(),
        torch._C._get_cudnn_enabled(),
    )
    key = key, like.dtype, like.device, settings
    if (known := _even.get(key)) is None:
        if len(_even) >= _MOST_REMEMBERED:
            _even.clear()
        known = _even[key] = test()
    return known


def in_groups(kernel: Kernel, key: Hashable, size: int, *batches: Tensor) -> list[Tensor]:
    """`kernel` on `size` samples at a time, or on one at a time if their places matter.

    `key` stands for all that the kernel is given beside the batches.
    """

    def test() -> bool:
        samples = (noise(b.shape[1:], b).expand(size, *b.shape[1:]) for b in batches)
        return all(map(all_alike, _listed(kernel(*(padded(s, s.shape) for s in samples)))))

    if size > 1 and not is_even((key, size, *(b.shape[1:] for b in batches)), batches[0], test):
        size = 1
    count = len(batches[0])
    results: list[Tensor] = []
    for start in range(0, count, size):
        parts = _listed(
            kernel(*(padded(b[start : start + size], (size, *b.shape[1:])) for b in batches))
        )
        if count == size:
            return [part.contiguous() for part in parts]
        results = results or [part.new_empty(count, *part.shape[1:]) for part in parts]
        for result, part in zip(results, parts, strict=True):
            result[start : start + size] = part[: count - start]
    return results


def _listed(result: Any) -> list[Tensor]:
    return [result] if isinstance(result, Tensor) else list(result)


def blocks(length: int) -> list[slice]:
    """Cuts of a sequence that depend on the position alone, so that padding only adds blocks."""
    bounds = [0, 16, 64, 128]
    while bounds[-1] < length:
        bounds.append(bounds[-1] + min(bounds[-1], 512))
    return [slice(a, b) for a, b in pairwise(bounds) if a < length]
