"""Random numbers and evenly spaced ones. The generator is used up as it is natively."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import partial
from math import pi
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.arithmetic.dispatch import FLOATS, rounded
from samebits.frameworks.torch.arithmetic.loops import apply
from samebits.frameworks.torch.arithmetic.table import HANDLERS, replaces
from samebits.frameworks.torch.kernels.catalogue import only_if
from samebits.frameworks.torch.kernels.overrides import Arguments, Op, deliver
from samebits.frameworks.torch.kernels.tensors import wide
from samebits.probe.patches import Function

handles = partial(replaces, table=HANDLERS)

_GROUP = 16  # normal numbers that PyTorch makes together
# In a generator's state: the second number of the last pair, and whether it is still unused.
_SPARE, _SPARE_AT = struct.Struct("=d8xi"), 5024


@handles("uniform")
def _uniform(op: Op, native: Function, arguments: Arguments) -> Tensor:
    """Natively, a draw between 0 and 1 is exact."""
    x, low, high = arguments.self, arguments["from"], arguments.to
    only_if(x.dtype in FLOATS and 0 <= high - low <= torch.finfo(x.dtype).max)
    if (low, high) == (0, 1) and x.dtype is wide(x.dtype):
        return native(arguments)
    draws = native(
        arguments.but(**{"self": torch.empty_like(x, dtype=wide(x.dtype)), "from": 0.0, "to": 1.0})
    )
    ends = draws.new_tensor([low, high])
    values = apply("addcmul", ends[0], draws, ends[1] - ends[0], p=1).to(x.dtype)
    return x.copy_(values.masked_fill_(values == ends[1].to(x.dtype), low))


def _fill(x: Tensor, values: Tensor) -> Tensor:
    return x.copy_(rounded(values, x.dtype))


def _doubles(like: Tensor, generator: torch.Generator | None) -> Tensor:
    return torch.empty_like(like, dtype=torch.float64).uniform_(generator=generator)


def _in_groups(draws: Tensor) -> Tensor:
    first, second = (half.flatten() for half in draws.view(-1, 2, _GROUP // 2).unbind(1))
    radius, angle = (-2 * (1 - first).log()).sqrt(), second * (2 * pi)
    halves = [(radius * wave).view(-1, _GROUP // 2) for wave in (angle.cos(), angle.sin())]
    return torch.cat(halves, 1).flatten()


def _in_pairs(like: Tensor, generator: torch.Generator | None) -> Tensor:
    """Return normal numbers in float64, and leave an odd one over in the generator."""
    generator, out = (
        generator or torch.default_generator,
        torch.empty_like(like, dtype=torch.float64),
    )
    if not (count := out.numel()):
        return out
    spare, has_spare = _SPARE.unpack(
        bytes(generator.get_state()[_SPARE_AT:][: _SPARE.size].tolist())
    )
    draws = out.new_empty((count - has_spare + 1) // 2, 2).uniform_(generator=generator)
    radius, angle = (-2 * (-draws[:, 1]).log1p()).sqrt(), draws[:, 0] * (2 * pi)
    pairs = torch.stack([radius * angle.cos(), radius * angle.sin()], 1).flatten()
    values = torch.cat([out.new_tensor([spare] * has_spare), pairs])
    state, left = generator.get_state(), values[count:].tolist()
    state[_SPARE_AT:][: _SPARE.size] = state.new_tensor(list(_SPARE.pack(sum(left), len(left))))
    generator.set_state(state)
    out.as_strided([count], [1]).copy_(values[:count])
    return out


def _fill_normally(
    x: Tensor, mean: float, deviation: float, generator: torch.Generator | None
) -> Tensor:
    only_if(x.dtype in FLOATS and deviation >= 0)
    if (count := x.numel()) < _GROUP or not x.is_contiguous():
        values = _in_pairs(x, generator)
    else:
        whole = count - count % _GROUP
        # Half precision has no room for the draws of a last, partial group, and makes none.
        drawn = count if x.dtype is wide(x.dtype) else whole
        values = x.new_empty(count, dtype=wide(x.dtype))
        values[:drawn].uniform_(generator=generator)
        for piece in values[:whole].split(_GROUP << 12):
            piece.copy_(_in_groups(piece))
        if whole < count:
            values[-_GROUP:] = _in_groups(values[-_GROUP:].uniform_(generator=generator))
        values = values.view(x.shape)
    return _fill(x, apply("scale_and_shift", values, mean, p=deviation, may_overwrite=True))


@handles("normal")
def _normal(op: Op, native: Function, arguments: Arguments) -> Tensor:
    mean, deviation, generator = arguments.mean, arguments.std, arguments.generator
    if arguments.self is not None:
        return _fill_normally(arguments.self, mean, deviation, generator)
    tensors = [x for x in (mean, deviation) if isinstance(x, Tensor)]
    x = tensors[0].new_empty(torch.broadcast_tensors(*tensors)[0].shape)
    if isinstance(deviation, Tensor):
        only_if((deviation >= 0).all())
        return deliver(op, arguments, _fill_normally(x, 0, 1, generator).mul_(deviation).add_(mean))
    return deliver(op, arguments, _fill_normally(x, 0, deviation, generator).add_(mean))


@handles("log_normal")
def _log_normal(op: Op, native: Function, arguments: Arguments) -> Tensor:
    x = arguments.self
    only_if(x.dtype in FLOATS and arguments.std > 0)
    return _fill(x, (_in_pairs(x, arguments.generator) * arguments.std + arguments.mean).exp())


@handles("bernoulli")
def _bernoulli(op: Op, native: Function, arguments: Arguments) -> Any:
    """Given a number, some builds would draw from MKL's generator. Given a tensor, none does."""
    if not isinstance(arguments.p, float):
        return native(arguments)
    only_if(0 <= arguments.p <= 1)
    chance = torch.scalar_tensor(arguments.p, dtype=torch.float64)
    return arguments.self.bernoulli_(chance, generator=arguments.generator)


def _by_inversion(is_valid: Callable[..., bool], invert: Callable[..., Tensor]) -> Function:
    def handle(op: Op, native: Function, arguments: Arguments) -> Tensor:
        x, *parameters, generator = arguments.values()
        only_if(is_valid(x, *parameters))
        return _fill(x, invert(_doubles(x, generator), *parameters))

    return handle


HANDLERS.update(
    exponential=_by_inversion(
        lambda x, rate: x.dtype in FLOATS and rate > 0, lambda u, rate: (-u).log1p() * (-1 / rate)
    ),
    cauchy=_by_inversion(
        lambda x, median, width: x.dtype in FLOATS and width > 0,
        lambda u, median, width: median + width * (pi * (u - 0.5)).tan(),
    ),
    geometric=_by_inversion(
        lambda x, p: 0 < p < 1, lambda u, p: (u.log() / u.new_tensor(-p).log1p()).ceil()
    ),
)


@handles("arange", "range", "linspace", "logspace")
def _spaced(op: Op, native: Function, arguments: Arguments) -> Tensor:
    out, start, end = native(arguments), arguments.start, arguments.end
    only_if(not out.is_complex())
    if arguments.step is not None and not out.is_floating_point():
        return out
    count = out.numel()
    places = torch.arange(count).double()
    if arguments.step is not None:
        values = apply("scale_and_shift", places, start, p=arguments.step)
    else:  # each half is counted from its own end, so that both ends are exact
        if not out.is_floating_point():
            start, end = int(start), int(end)
        step = (end - start) / max(count - 1, 1)
        is_first = places < max(count // 2, 1)
        values = torch.where(is_first, start + places * step, end - (count - 1 - places) * step)
    values = values if arguments.base is None else apply("pow", arguments.base, values)
    return _fill(out, values.view(out.shape))
