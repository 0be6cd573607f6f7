"""Calls a native kernel with one shape, whatever the batch, so that it always works alike."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from samebits.frameworks.torch.kernels import overrides
from samebits.frameworks.torch.kernels.tensors import widened

Draw = Callable[..., Tensor]  # from a shape to random values
Trial = Callable[[int, Draw], Tensor]  # as for `is_even`, with so many places
Kernel = Callable[..., Any]  # from groups to a tensor or a tuple of them, all with the group first

_ALIGNMENT = 64  # bytes; some libraries choose their kernel by it
_MOST_REMEMBERED = 4096
_VALUES_COMPARED = 64
_MOST_DRAWN = 1 << 22
_address = torch._C.TensorBase.data_ptr
_even: dict[Hashable, bool] = {}


def larger_off_cpu(size: int, tensor: Tensor, factor: int = 8) -> int:
    """Scale a size up on a GPU, which needs more work in a call to be worth the launch."""
    return size if tensor.is_cpu else size * factor


def padded(tensor: Tensor, shape: Sequence[int], value: float = 0) -> Tensor:
    """Return the tensor contiguous, aligned and grown to `shape`, with no copy if it is so."""
    if list(tensor.shape) != list(shape):
        gaps = [n for old, new in zip(tensor.shape, shape, strict=True) for n in (new - old, 0)]
        tensor = pad(tensor, gaps[::-1], value=value)
    # Strides of axes of size 1 count too, since kernels guess a memory format from them.
    tensor = tensor.contiguous().view(-1).view(shape)
    return tensor.clone() if _address(tensor) % _ALIGNMENT else tensor


def precise(tensor: Tensor) -> Tensor:
    """Widen half precision on a CPU, where it would hide an uneven kernel from `is_even`."""
    return widened(tensor) if tensor.is_cpu else tensor


def copies(sample: Tensor, count: int) -> Tensor:
    """Stack copies of a sample into a contiguous, aligned batch."""
    return padded(sample.expand(count, *sample.shape), (count, *sample.shape))


def drawn_like(weight: Tensor, draw: Draw) -> Tensor:
    """Return weights for a trial. The real ones may be zeros or an identity, and tell nothing."""
    corner = weight[(slice(8),) * weight.dim()]
    if weight.numel() > _MOST_DRAWN and torch._C.TensorBase.item(corner.all()):
        return weight
    return torch.empty_like(weight).copy_(draw(*weight.shape))


def is_even(key: Hashable, like: Tensor, trial: Callable[[Draw], Tensor]) -> bool:
    """Tell whether a kernel treats all places of its fixed shape alike, by trying it once.

    `trial` gives every place the same drawn values, and returns the results by place. The answer is
    remembered under `key`.
    """
    backends = torch._C._get_mkldnn_enabled(), torch._C._get_cudnn_enabled()
    key = key, like.dtype, like.device, torch.get_num_threads(), backends
    if (known := _even.get(key)) is None:
        if len(_even) >= _MOST_REMEMBERED:
            _even.clear()
        known = _even[key] = _passes(trial, like)
    return known


def _passes(trial: Callable[[Draw], Tensor], like: Tensor) -> bool:
    generator, compared = torch.Generator().manual_seed(0), 0

    def draw(*shape: int) -> Tensor:
        values = torch.rand(shape, generator=generator, device="cpu", dtype=torch.float32)
        return (2 * values - 1).to(like)

    while compared < _VALUES_COMPARED:  # a few can agree by luck
        results = trial(draw).contiguous()
        bits = results.view(-1).view(torch.uint8).view(len(results), -1)
        if not torch.equal(bits[1:], bits[:-1]):
            return False
        compared += max(1, results[0].numel())
    return True


def smallest_alike(key: Hashable, like: Tensor, trial: Trial, needed: int, size: int) -> int:
    """Return the smallest power of two that holds `needed` places and gives the bits of `size`."""
    fewer = 1 << (needed - 1).bit_length()
    while fewer < size and not is_alike(key, like, trial, fewer, size):
        fewer *= 2
    return min(fewer, size)


def is_alike(key: Hashable, like: Tensor, trial: Trial, other: int, size: int) -> bool:
    """Tell whether a CPU's kernel gives each of `other` places the bits that it gives of `size`."""

    def both(draw: Draw) -> Tensor:
        draws = cache(lambda nth, *shape: draw(*shape))
        return torch.cat([trial(places, _numbered(draws)) for places in (other, size)])

    mkldnn: Any = torch.backends.mkldnn
    # The answer is that of the kernels which are in force, such as the rehearsal's.
    precisions = mkldnn.matmul.fp32_precision, mkldnn.conv.fp32_precision
    return like.is_cpu and is_even((key, other, size, overrides.count(), precisions), like, both)


def _numbered(draws: Draw) -> Draw:
    numbers = itertools.count()
    return lambda *shape: draws(next(numbers), *shape)


def in_groups(
    kernel: Kernel, key: Hashable, size: int, *batches: Tensor, weight: Tensor | None = None
) -> list[Tensor]:
    """Run `kernel` on `size` samples at a time, or on one at a time if their places matter.

    `key` stands for all that the kernel is given beside the batches. If that includes a `weight`,
    the kernel must take another as a keyword.
    """

    def trial(places: int, draw: Draw) -> Tensor:
        given = {} if weight is None else {"weight": drawn_like(weight, draw)}
        return _listed(kernel(*(copies(draw(*b.shape[1:]), places) for b in batches), **given))[0]

    key = key, *(b.shape[1:] for b in batches)
    if size > 1 and not is_even((key, size), batches[0], partial(trial, size)):
        size = 1
    count = len(batches[0])
    size = smallest_alike(key, batches[0], trial, count, size)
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
    """Cut a sequence at places that do not depend on its length, so padding only adds blocks."""
    # A square of patches and a few more tokens ends just after a power of two.
    bounds = [0, 16, 64, 128, 256, 272, 384, 512, 768, 1024, 1040, 1536]
    while bounds[-1] < length:
        bounds.append(bounds[-1] + 512)
    return [slice(a, b) for a, b in itertools.pairwise(bounds) if a < length]
