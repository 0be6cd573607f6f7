"""Convolutions, normalisations, and the other kernels that treat each sample on its own."""

from __future__ import annotations

from collections.abc import Hashable
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from samebits.frameworks.torch.batch.invariant.groups import in_groups, larger_off_cpu, precise
from samebits.frameworks.torch.batch.invariant.pointwise import evenly
from samebits.frameworks.torch.batch.invariant.reductions import moments
from samebits.frameworks.torch.batch.invariant.table import form_of
from samebits.frameworks.torch.kernels.catalogue import only_if
from samebits.frameworks.torch.kernels.overrides import Arguments, Op, call, outs_of
from samebits.frameworks.torch.kernels.tensors import widened

_POSITIONS = 512  # in a call; with fewer, a convolution's time goes into reading its weights
_MOST_SAMPLES = 8
_ROWS = 128


def _key(op: Op, arguments: Arguments, *batched: str) -> Hashable:
    others = (value for name, value in arguments.items() if name not in batched)
    return op, repr([(v.shape, v.stride()) if isinstance(v, Tensor) else v for v in others])


def _laid_out(result: Tensor, *given: Tensor | None) -> Tensor:
    """Put the channels last if an argument has them so, as natively: programs rely on it."""
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(result.dim())
    if layout and any(t is not None and suggest_memory_format(t) == layout for t in given):
        return result.contiguous(memory_format=layout)
    return result


def _group_size(images: Tensor) -> int:
    wanted = min(_MOST_SAMPLES, -(-_POSITIONS // prod(images.shape[2:])))
    return larger_off_cpu(1 << (wanted - 1).bit_length(), images)


@form_of(
    "convolution",
    "_convolution",
    "col2im",
    *(f"{op}{n}d" for op in ("avg_pool", "_adaptive_avg_pool", "grid_sampler_") for n in (2, 3)),
    "cudnn_grid_sampler",
    "upsample_linear1d",
    "upsample_bilinear2d",
    "upsample_trilinear3d",
    "upsample_bicubic2d",
    "_upsample_bilinear2d_aa",
    "_upsample_bicubic2d_aa",
)
def _by_sample(op: Op, arguments: Arguments) -> Tensor:
    names = [next(iter(arguments)), *["grid"] * ("grid" in arguments)]
    dtype = arguments[names[0]].dtype
    only_if(all(value.dtype == dtype for value in arguments.values() if isinstance(value, Tensor)))
    arguments = arguments.but(
        **{n: precise(v) for n, v in arguments.items() if isinstance(v, Tensor)}
    )
    batches = [arguments[name] for name in names]
    only_if(not outs_of(op) and batches[0].dim() > 2 and len({len(b) for b in batches}) == 1)

    def kernel(*groups: Tensor, **weight: Tensor) -> Tensor:
        return call(op, arguments.but(**dict(zip(names, groups, strict=True)), **weight))

    key, size = _key(op, arguments, *names), _group_size(batches[0])
    (result,) = in_groups(kernel, key, size, *batches, weight=arguments.weight)
    given = () if "grid" in arguments else (batches[0], arguments.weight)
    return _laid_out(result.to(dtype), *given)


@form_of("native_layer_norm", "_fused_rms_norm")
def _by_row(op: Op, arguments: Arguments) -> tuple[Tensor, ...]:
    given, shape = arguments.input, arguments.normalized_shape
    only_if(not outs_of(op) and list(given.shape[-len(shape) :]) == list(shape))
    results = in_groups(
        lambda rows, **weight: call(op, arguments.but(input=rows, **weight)),
        _key(op, arguments, "input"),
        larger_off_cpu(_ROWS, given),
        given.reshape(-1, *shape),
        weight=arguments.weight,
    )
    return tuple(result.view(*given.shape[: -len(shape)], *result.shape[1:]) for result in results)


@form_of("native_group_norm")
def _group_norm(op: Op, arguments: Arguments) -> tuple[Tensor, ...]:
    def kernel(group: Tensor, **weight: Tensor) -> Any:
        return call(op, arguments.but(input=group, N=len(group), **weight))

    given, key = arguments.input, _key(op, arguments, "input", "N")
    result, *saved = in_groups(kernel, key, _group_size(given), given, weight=arguments.weight)
    return _laid_out(result, given), *saved


@form_of(
    "native_batch_norm",
    "cudnn_batch_norm",
    "_native_batch_norm_legit",
    "_native_batch_norm_legit_no_training",
)
def _batch_norm(op: Op, arguments: Arguments) -> tuple[Tensor, ...]:
    given = arguments.input
    # Instance normalisation arrives as training on a batch of one.
    only_if(not outs_of(op) and (not arguments.training or len(given) == 1))
    # For what the backward pass and the running statistics need.
    _, *saved = call(op, arguments if arguments.training else arguments.but(input=given[:1]))
    values, by_channel = widened(given), [-1] + [1] * (given.dim() - 2)
    if arguments.training:
        variance, centre = moments(values, range(2, given.dim()))
    else:
        variance, centre = (
            widened(t).view(by_channel) for t in (arguments.running_var, arguments.running_mean)
        )
    eps = arguments.epsilon if arguments.eps is None else arguments.eps
    scale = evenly(torch.rsqrt, variance + eps)
    scale = scale if arguments.weight is None else scale * arguments.weight.view(by_channel)
    bias = arguments.bias
    shift = -centre * scale if bias is None else bias.view(by_channel) - centre * scale
    return (values * scale).add_(shift).to(given.dtype), *saved


@form_of("_fft_r2c", "_fft_c2c", "_fft_c2r")
def _fourier(op: Op, arguments: Arguments) -> Tensor:
    only_if(not outs_of(op))
    dims, last = arguments.dim, list(range(-len(arguments.dim), 0))
    signals = arguments.self.movedim(dims, last)
    own = arguments.but(dim=list(range(1, len(dims) + 1)))
    (result,) = in_groups(
        lambda group: call(op, own.but(self=group)),
        _key(op, own, "self"),
        larger_off_cpu(_MOST_SAMPLES, signals),
        signals.reshape(-1, *signals.shape[last[0] :]),
    )
    return result.view(*signals.shape[: last[0]], *result.shape[1:]).movedim(last, dims)
