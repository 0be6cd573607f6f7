"""Convolutions in one to three dimensions, as contractions of strided views."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import gcd
from typing import NamedTuple

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from samebits.frameworks.torch.arithmetic.contraction import contract
from samebits.frameworks.torch.arithmetic.sums import total
from samebits.frameworks.torch.arithmetic.table import replaces
from samebits.frameworks.torch.kernels.catalogue import only_if

Sizes = Sequence[int]


class _Axis(NamedTuple):
    """Window o reads the cells start + o * stride + t * dilation, for each tap t."""

    start: int
    windows: int
    stride: int
    taps: int
    dilation: int

    def end(self) -> int:
        return self.start + (self.windows - 1) * self.stride + (self.taps - 1) * self.dilation + 1


def _padded(x: Tensor, before: Sizes, after: Sizes) -> Tensor:
    amounts = [max(n, 0) for pair in zip(before[::-1], after[::-1], strict=True) for n in pair]
    return torch.constant_pad_nd(x, amounts) if any(amounts) else x


def _windows(x: Tensor, groups: int, axes: Sequence[_Axis]) -> Tensor:
    """View images as [group, batch, *windows, channel, *taps]. They are padded already."""
    (batch, channels, *sizes), (in_batch, in_channels, *steps) = x.shape, x.stride()
    pairs = list(zip(axes, steps, strict=True))
    only_if(
        all(a.start >= 0 and (a.end() <= n or not a.taps) for a, n in zip(axes, sizes, strict=True))
    )
    per_group = channels // groups
    return x.as_strided(
        (groups, batch, *[a.windows for a in axes], per_group, *[a.taps for a in axes]),
        (
            *(in_channels * per_group, in_batch, *[a.stride * step for a, step in pairs]),
            *(in_channels, *[a.dilation * step for a, step in pairs]),
        ),
        x.storage_offset() + sum(a.start * step for a, step in pairs),
    )


def _by_group(x: Tensor, groups: int) -> Tensor:
    """View images as [group, channel, batch, *cells]."""
    return x.unflatten(1, (groups, -1)).movedim(0, 2)


def _bias_by_group(bias: Tensor | None, groups: int, dims: int) -> Tensor | None:
    return None if bias is None else bias.reshape(groups, -1, *[1] * (dims + 1))


class _Convolution(NamedTuple):
    """The three sums between a convolution's wide side (its input) and its narrow side."""

    stride: Sizes
    padding: Sizes
    dilation: Sizes
    groups: int

    def windows(self, wide: Tensor, narrow: Tensor, weight: Tensor) -> Tensor:
        columns = narrow.shape[2:], self.stride, weight.shape[2:], self.dilation
        axes = [_Axis(0, *column) for column in zip(*columns, strict=True)]
        after = [
            a.end() - n - p for a, n, p in zip(axes, wide.shape[2:], self.padding, strict=True)
        ]
        return _windows(_padded(wide, self.padding, after), self.groups, axes)

    def gather(self, narrow: Tensor, wide: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Fill the narrow side."""
        groups, dims = self.groups, len(self.stride)
        operands = weight.unflatten(0, (groups, -1)), self.windows(wide, narrow, weight)
        contract(
            _by_group(narrow, groups), *operands, 1, dims + 1, _bias_by_group(bias, groups, dims)
        )
        return narrow

    def correlate(self, weight: Tensor, wide: Tensor, narrow: Tensor) -> Tensor:
        """Fill the weight's gradient."""
        groups, dims = self.groups, len(self.stride)
        order = 0, *range(dims + 2, 2 * dims + 3), *range(1, dims + 2)
        windows = self.windows(wide, narrow, weight).permute(order)
        contract(weight.unflatten(0, (groups, -1)), _by_group(narrow, groups), windows, 1, dims + 1)
        return weight

    def spread(self, wide: Tensor, narrow: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Fill the wide side. Cells that are a stride apart share their taps, and go together."""
        groups, dims = self.groups, len(self.stride)
        columns = wide.shape[2:], weight.shape[2:], self.stride, self.padding, self.dilation
        phases = [_phases(*column) for column in zip(*columns, strict=True)]
        before = [max(0, *(-a.start for *_, a in along)) for along in phases]
        ends = [max(a.end() for *_, a in along) for along in phases]
        padded = _padded(
            narrow, before, [e - n for e, n in zip(ends, narrow.shape[2:], strict=True)]
        )
        flipped = weight.flip(list(range(2, dims + 2))).unflatten(0, (groups, -1)).transpose(1, 2)
        out, bias = _by_group(wide, groups), _bias_by_group(bias, groups, dims)
        for phase in product(*phases):
            cells, taps, axes = zip(*phase, strict=True)
            moved = [a._replace(start=a.start + n) for a, n in zip(axes, before, strict=True)]
            windows = _windows(padded, groups, moved)
            contract(out[(..., *cells)], flipped[(..., *taps)], windows, 1, dims + 1, bias)
        return wide


def _phases(
    size: int, taps: int, stride: int, padding: int, dilation: int
) -> list[tuple[slice, slice, _Axis]]:
    """List each phase's cells, its taps of the flipped weight, and where they read."""
    reach, common, phases = dilation * (taps - 1) - padding, gcd(stride, dilation), []
    for cell in range(min(stride, size)):
        used = [t for t in range(taps) if (cell - reach + t * dilation) % stride == 0]
        start = (cell - reach + used[0] * dilation) // stride if used else 0
        axis = _Axis(start, len(range(cell, size, stride)), 1, len(used), dilation // common)
        own = slice(used[0], None, stride // common) if used else slice(0)
        phases.append((slice(cell, None, stride), own, axis))
    return phases


def _for_each_axis(weight: Tensor, *options: Sizes) -> list[list[int]]:
    dims = weight.dim() - 2
    expanded = [list(option) * (dims if len(option) == 1 else 1) for option in options]
    only_if(dims in (1, 2, 3) and all(len(option) == dims for option in expanded))
    return expanded


def _new_images(shape: Sizes, x: Tensor, weight: Tensor) -> Tensor:
    layouts = {suggest_memory_format(x), suggest_memory_format(weight)} - {torch.contiguous_format}
    layout = next(iter(layouts), torch.contiguous_format)
    return torch.empty(shape, dtype=x.dtype, device="cpu", memory_format=layout)


@replaces("_convolution")  # which `convolution` calls, and `torch.jit.trace` has to see
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    extra: Sizes,
    groups: int,
    *choices_of_cudnn: bool,
) -> Tensor:
    stride, padding, dilation, extra = _for_each_axis(weight, stride, padding, dilation, extra)
    only_if(min(*stride, *dilation, groups, *weight.shape) > 0 and min(*padding, *extra) >= 0)
    inputs, outputs = len(weight), weight.shape[1] * groups
    inputs, outputs = (inputs, outputs) if transposed else (outputs, inputs)
    only_if(x.dim() == weight.dim() and x.shape[1] == inputs)
    only_if(bias is None or bias.shape == (outputs,))
    columns = list(
        zip(x.shape[2:], weight.shape[2:], stride, padding, dilation, extra, strict=True)
    )
    if transposed:
        only_if(all(e < max(s, d) for _, _, s, _, d, e in columns))
        sizes = [(n - 1) * s - 2 * p + d * (k - 1) + e + 1 for n, k, s, p, d, e in columns]
    else:
        sizes = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d, _ in columns]
    only_if(min(sizes) > 0)
    sums = _Convolution(stride, padding, dilation, groups)
    out = _new_images((len(x), outputs, *sizes), x, weight)
    return (sums.spread if transposed else sums.gather)(out, x, weight, bias)


@replaces("convolution_backward")
def _convolution_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: Sizes | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    extra: Sizes,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    stride, padding, dilation = _for_each_axis(weight, stride, padding, dilation)
    sums = _Convolution(stride, padding, dilation, groups)
    to_input, sides = (sums.gather, (grad, x)) if transposed else (sums.spread, (x, grad))
    return (
        to_input(_new_images(x.shape, x, weight), grad, weight, None) if wanted[0] else None,
        sums.correlate(torch.empty_like(weight), *sides) if wanted[1] else None,
        total(grad, (0, *range(2, grad.dim()))).flatten() if wanted[2] else None,
    )
