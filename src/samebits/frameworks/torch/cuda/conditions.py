"""Conditions that tell from a call's arguments whether its result would vary on CUDA.

Each returns true, false or "possibly", or None if its hazard does not apply to the call at all.
False still lets PyTorch's switch refuse the call.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import Literal

import torch
from torch import Tensor

from samebits.frameworks.torch.cuda import routes
from samebits.frameworks.torch.cuda.collisions import Answer, is_inexact, repeats
from samebits.frameworks.torch.kernels import (
    flag,
    grid_sample,
    interpolation,
    losses,
    pooling,
    scans,
    sparse,
)
from samebits.frameworks.torch.kernels.catalogue import REPLACEMENTS
from samebits.frameworks.torch.kernels.overrides import TORCH, Arguments
from samebits.frameworks.torch.kernels.sampling import Cells, weight_of
from samebits.frameworks.torch.kernels.separable import Axis

Assessment = Answer | Literal["possibly"] | None
Condition = Callable[[Arguments], Assessment]

_KEYS_A_BLOCK = 128  # the most that a fused attention kernel takes
_SCAN_TILES = 1024, 8192  # the least and the most that one block scans
_MULTIPROCESSORS = 132  # of an H100


def always(call: Arguments) -> Assessment:
    """Say that the call varies, whatever its arguments."""
    return True


def possibly(call: Arguments) -> Assessment:
    """Say that the call may vary, whatever its arguments."""
    return "possibly"


@lru_cache(maxsize=1024)
def _most_terms(axis: Axis) -> int:
    index, weight = axis.table(torch.float32, torch.device("cpu"))
    return int(index[(weight != 0) & (index < axis.inputs)].bincount(minlength=1).max())


def _overlap(axes: Sequence[Axis]) -> bool:
    return prod(map(_most_terms, axes)) >= 3


def resizing(family: str, call: Arguments) -> Assessment:
    """Tell whether three or more outputs of an interpolation read one input."""
    given = [value for name, value in call.items() if name != "grad_input"]
    return _overlap(interpolation.axes_of(interpolation.TAPS[family], *given))


def adaptive_average(dims: int, call: Arguments) -> Assessment:
    """Tell whether three or more windows of an adaptive average pool share an input.

    The 2-D kernel for channels-last images never varies.
    """
    may_be_channels_last = dims == 2 and call.self.dim() == 4 and not call.self.is_contiguous()
    if may_be_channels_last and call.self.is_contiguous(memory_format=torch.channels_last):
        return False
    return _overlap(pooling.adaptive_axes(dims, call.grad_output, call.self))


def sliding_average(call: Arguments) -> Assessment:
    """Tell whether three or more windows of `avg_pool3d` share an input."""
    if set(call.stride or call.kernel_size) == {1} and not any(call.padding):
        return False  # this case has a kernel that gathers
    return _overlap(pooling.sliding_axes(*list(call.values())[:8]))


def shared_maximum(dims: int, call: Arguments) -> Assessment:
    """Tell whether one input is the maximum of three or more windows."""
    return repeats(call.indices.flatten(-dims), -1, 3)


def adaptive_maximum(dims: int, call: Arguments) -> Assessment:
    """Tell whether three or more adaptive windows overlap and share their maximum."""
    axes = pooling.adaptive_axes(dims, call.grad_output, call.self)
    return _overlap(axes) and shared_maximum(dims, call)


def sliding_maximum(call: Arguments) -> Assessment:
    """Tell whether the windows of `max_pool3d` overlap, and three share their maximum."""
    reach = (max(call.kernel_size) - 1) * max(call.dilation) + 1
    is_tiled = (
        list(call.stride or call.kernel_size) == list(call.kernel_size) and max(call.dilation) == 1
    )
    return not (is_tiled or min(call.stride or [0]) >= reach) and shared_maximum(3, call)


def sliding_maximum_with_indices(call: Arguments) -> Assessment:
    """Apply `sliding_maximum` only to calls that PyTorch's switch would decompose."""
    return sliding_maximum(call) if routes.takes_other_route(call.indices) else None


def _borders(call: Arguments) -> list[tuple[int, int, int]]:
    amounts = [max(amount, 0) for amount in call.padding]
    return list(zip(reversed(call.self.shape), amounts[::2], amounts[1::2], strict=False))


def reflection(call: Arguments) -> Assessment:
    """Tell whether reflection padding copies one input to three or more outputs."""
    terms = (
        1 + bool(left or right) + bool(left and right and left + right >= size - 1)
        for size, left, right in _borders(call)
    )
    return is_inexact(call.self) and prod(terms) >= 3


def replication(call: Arguments) -> Assessment:
    """Tell whether replication padding copies one input to three or more outputs."""
    terms = (1 + (sum if size == 1 else max)((left, right)) for size, left, right in _borders(call))
    return is_inexact(call.self) and prod(terms) >= 3


def sampling(call: Arguments) -> Assessment:
    """Tell whether three or more samples of `grid_sample` send gradients to one input cell."""
    images, grid = call.self if call.input is None else call.input, call.grid
    if not (call.output_mask or [True])[0] or not grid.numel():
        return False
    options = call.interpolation_mode or 0, call.padding_mode or 0, call.align_corners is not False
    counts = Cells(images[:, :1])
    coordinates = grid.flatten(0, -2).to(counts.table.dtype).unbind(1)[::-1]
    axes = [
        grid_sample.taps_along(counts, axis, images.shape[2 + axis], coordinate, *options)[0]
        for axis, coordinate in enumerate(coordinates)
    ]
    image = torch.arange(len(coordinates[0]), device=grid.device) // prod(grid.shape[1:-1])
    for index, taps in counts.corners(image, axes):
        counts.add(index, (weight_of(taps) != 0)[None].to(counts.table.dtype))
    return counts.images().amax() >= 3


def sampling_by_cudnn(call: Arguments) -> Assessment:
    """Apply `sampling` only to calls that cuDNN takes, or would take on a GPU."""
    if call.input is not None:  # on a GPU, this name would mean that cuDNN was passed over
        is_suited = (call.interpolation_mode, call.padding_mode, call.align_corners) == (0, 0, True)
        is_suited &= call.input.shape[1] <= 1024 and call.input.dtype != torch.bfloat16
        if not (is_suited and call.input.is_cpu and torch._C._get_cudnn_enabled()):
            return None
    return sampling(call)


def pixel_loss(call: Arguments) -> Assessment:
    """Tell whether a loss sums or averages over three or more pixels."""
    return None if call.reduction == losses.NONE else bool(call.target.numel() >= 3)


def lengths_of(given: Tensor | list[int]) -> list[int]:
    """Return CTC's lengths as a list, whether they came as one or as a tensor."""
    return given.tolist() if isinstance(given, Tensor) else given  # as the native kernel reads them


def ctc(call: Arguments) -> Assessment:
    """Tell whether a CTC loss is large enough for the atomic kernel, and repeats a label."""
    if routes.takes_other_route(call.log_probs):
        return None
    frames, batch, classes = call.log_probs.shape
    if 2 * frames + 24 * batch // 10 + 2 * classes // 10 <= 450:
        return False
    lengths = lengths_of(call.target_lengths)
    counts = torch.tensor(lengths, device=call.targets.device)
    labels = losses.padded_labels(call.targets, counts, max(lengths), call.blank).sort().values
    return ((labels[:, 1:] == labels[:, :-1]) & (labels[:, 1:] != call.blank)).any()


def histogram(call: Arguments) -> Assessment:
    """Say "possibly" if a count of `histc` could be too large for its type to hold exactly."""
    if not call.self.is_floating_point():
        return False if TORCH < (2, 9) else None
    return "possibly" if call.self.numel() * torch.finfo(call.self.dtype).eps > 2 else False


def tied_median(family: str, call: Arguments) -> Assessment:
    """Tell whether the median along an axis occurs twice, so that either index may come back."""
    if call.dim is None:
        return None
    value, _ = REPLACEMENTS[family].kernel(call.self, call.dim, True)
    return ((call.self == value).sum(call.dim) > 1).any()


def tied_rank(call: Arguments) -> Assessment:
    """Say "possibly" for `kthvalue` before torch 2.10, where a tie may move its index."""
    return "possibly" if TORCH < (2, 10) else None


def quantized(call: Arguments) -> Assessment:
    """Say "possibly" for a quantized tensor."""
    return "possibly" if call.self.is_quantized else None


def scan(call: Arguments) -> Assessment:
    """Tell whether a running sum or product covers one line that is too long for one block."""
    if not (is_inexact(call.self) or (call.dtype and call.dtype.is_floating_point)):
        return None
    is_line = scans.single_line(call.self, call.dim, call.dtype)
    if not is_line or call.self.numel() <= _SCAN_TILES[0]:
        return False
    return True if call.self.numel() > _SCAN_TILES[1] else "possibly"


def multinomial(call: Arguments) -> Assessment:
    """Say "possibly" for several draws with replacement from a single long distribution."""
    is_one_long_line = call.self.numel() == call.self.shape[-1] > _SCAN_TILES[0]
    return "possibly" if call.replacement and call.num_samples > 1 and is_one_long_line else None


def top_k(call: Arguments) -> Assessment:
    """Say "possibly" for the calls of `topk` that go to the CuTeDSL kernel, from torch 2.13."""
    values = call.self
    is_suited = call.k in (64, 128, 256, 512, 1024) and call.largest and call.sorted
    if TORCH < (2, 13) or not is_suited or values.dtype != torch.float32:
        return None
    is_wide = call.dim in (-1, values.dim() - 1) and values.shape[-1] % 4 == 0
    return "possibly" if is_wide and prod(values.shape[:-1]) >= _MULTIPROCESSORS else None


def small_embedding(call: Arguments) -> Assessment:
    """Tell whether an embedding's backward adds atomically, and an index occurs over 20 times."""
    count, width = call.indices.numel(), -(-call.grad_output.shape[-1] // 32) * 32
    if TORCH < (2, 11) or not width or not (count > 3072 or call.scale_grad_by_freq):
        return None
    rows = min(count, call.num_weights)
    blocks = -(-rows * width // min(width, 1024))
    is_atomic = blocks < 4 * _MULTIPROCESSORS and count // 10 + rows > 4 * blocks
    return repeats(call.indices.flatten(), 0, 21) if is_atomic else None


def timed_convolution(call: Arguments) -> Assessment:
    """Say "possibly" if `cudnn.benchmark` picks the algorithm by timing it."""
    is_timed = torch._C._get_cudnn_benchmark() and torch._C._get_cudnn_enabled()
    return "possibly" if is_timed and is_inexact(call.weight) else None


def convolution(call: Arguments) -> Assessment:
    """Say "possibly" for a backward or transposed convolution if cuDNN may use any algorithm."""
    is_free = torch._C._get_cudnn_enabled() and not torch._C._get_cudnn_deterministic()
    return "possibly" if is_free and (call.output_mask or call.transposed) else None


def recurrent(call: Arguments) -> Assessment:
    """Say "possibly" if cuDNN is on, and so would run the recurrent layer."""
    return "possibly" if torch._C._get_cudnn_enabled() else None


def attention(call: Arguments) -> Assessment:
    """Tell whether fused attention's keys span three blocks. Fewer keys possibly do."""
    if call.query.dtype == torch.float64 or call.query.dim() != 4:
        return None  # no fused kernel takes these
    return True if call.query.is_nested or call.key.shape[-2] > 2 * _KEYS_A_BLOCK else "possibly"


def flash_attention(call: Arguments) -> Assessment:
    """Say "possibly" unless flash-attn is known to have been asked for a fixed order."""
    return None if call.deterministic else "possibly"


def under_the_switch(call: Arguments) -> Assessment:
    """Say "possibly" if PyTorch's switch is on, strictly or not."""
    return "possibly" if flag.level() else None


def attention_under_warning(call: Arguments) -> Assessment:
    """Apply `attention` only while PyTorch's switch is set to `warn_only`."""
    return attention(call) if flag.level() == flag.WARNS else None


def factors_of(call: Arguments) -> list[str]:
    """Return the names of the arguments that hold a product's two factors."""
    names = "self", "sparse", "dense", "mat", "mat1", "mat2", "vec"
    return [name for name in names if name in call][-2:]


def sparse_product(call: Arguments) -> Assessment:
    """Say "possibly" for the product of a sparse matrix and a dense one."""
    factors = (call[name] for name in factors_of(call))
    return "possibly" if sparse.is_sparse_by_dense(*factors) else None


def sparse_batches(call: Arguments) -> Assessment:
    """Say "possibly" for `bmm` of a sparse batch of inexact numbers."""
    return "possibly" if call.self.is_sparse and is_inexact(call.self) else None


def without_workspace(call: Arguments) -> Assessment:
    """Match products that the switch refuses for want of `CUBLAS_WORKSPACE_CONFIG`.

    They never vary, and from torch 2.10 they are not refused.
    """
    is_set = os.environ.get("CUBLAS_WORKSPACE_CONFIG") in (":4096:8", ":16:8")
    return False if TORCH < (2, 10) and flag.level() and not is_set else None


def several_regions(call: Arguments) -> Assessment:
    """Say that three or more regions vary, and that fewer possibly do."""
    return True if len(call.rois) >= 3 else "possibly"


# Those that no call on dense tensors meets, so that the common products need no look.
NEVER_ON_DENSE = [sparse_product, sparse_batches, *[without_workspace] * (TORCH >= (2, 10))]
