"""Conditions for writes through indices: do enough terms meet in one place for order to show?

Two terms added to a zero commute; three do not. On a GPU the answer stays there, as a tensor. None
means that the hazard does not apply to the call.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.kernels.overrides import Arguments


class Suspicion(NamedTuple):
    """An unconfirmed answer on a GPU: if `holds` is true, the call possibly varies."""

    holds: Tensor


Answer = bool | Tensor | Suspicion
Entries = Callable[[Arguments], tuple[Tensor, Tensor]]  # each term's flat place, and its value


def repeats(index: Tensor, dim: int, times: int) -> Answer:
    """Tell whether some value occurs at least so many times along this axis."""
    if not index.numel() or not index.dim() or index.shape[dim] < times:
        return False
    index = index.movedim(dim, -1)
    index = index[tuple(slice(None if stride else 1) for stride in index.stride()[:-1])]
    ordered = index.sort().values
    return (ordered[..., times - 1 :] == ordered[..., : 1 - times]).any()


def is_inexact(tensor: Tensor) -> bool:
    """Tell whether a tensor is floating-point or complex, so that its sums round."""
    return tensor.is_floating_point() or tensor.is_complex()


def _numbered(tensor: Tensor) -> Tensor:
    return torch.arange(tensor.numel(), device=tensor.device).view(tensor.shape)


def trimmed(source: Tensor, index: Tensor) -> Tensor:
    """Cut a scatter's source down to the shape of its index, which is the part that is read."""
    return source[tuple(map(slice, index.shape))] if source.dim() else source


def scattered(call: Arguments) -> tuple[Tensor, Tensor]:
    """Return the flat places that a scatter writes to, and the values."""
    return _numbered(call.self).gather(call.dim, call.index), trimmed(call.src, call.index)


def selected(call: Arguments) -> tuple[Tensor, Tensor]:
    """Return the flat places that `index_add` or `index_copy` writes to, and the values."""
    return _numbered(call.self).index_select(call.dim, call.index), call.source


def taken(call: Arguments) -> tuple[Tensor, Tensor]:
    """Return the flat places that `put` writes to, and the values."""
    return call.index % call.self.numel(), call.source


def indexed(call: Arguments) -> tuple[Tensor, Tensor]:
    """Return the flat places that `index_put` writes to, and the values."""
    places = torch.ops.aten.index(_numbered(call.self), call.indices)
    return places, call["values"].expand_as(places)


def _confirmed(call: Arguments, suspicion: Answer, check: Callable[[], Tensor]) -> Answer:
    """Confirm a cheap answer by `check`, except on a GPU, where that would mean reading it."""
    if isinstance(suspicion, Tensor) and not call.self.is_cpu:
        return Suspicion(suspicion)
    return bool(suspicion) and bool(check())


def sums_vary(call: Arguments, duplicates: Answer, entries: Entries) -> Answer:
    """Tell whether three or more nonzero terms meet in one place, in a sum that can round.

    `duplicates` is the cheap answer to whether any index repeats.
    """

    def check() -> Tensor:
        places, terms = (tensor.flatten() for tensor in entries(call))
        start = call.self.flatten() * (call.include_self is not False)
        counts = (start != 0).int().index_add_(0, places, (terms != 0).int())
        if terms.dtype in (torch.float32, torch.float64) and call.alpha in (None, 1):
            # Counting, as for the degrees of a graph, is exact.
            whole = torch.cat([start, terms])
            if (
                bool(whole.frac().eq(0).all())
                and whole.abs().sum() * torch.finfo(whole.dtype).eps < 1
            ):
                return counts.new_zeros((), dtype=torch.bool)
        return counts.max() >= 3

    return is_inexact(call.self) and _confirmed(call, duplicates, check)


def writes_clash(call: Arguments, duplicates: Answer, entries: Entries) -> Answer:
    """Tell whether different values are written to one place.

    `duplicates` is the cheap answer to whether any index repeats.
    """

    def check() -> Tensor:
        places, values = (tensor.flatten() for tensor in entries(call))
        places, order = places.sort()
        values = values.index_select(0, order)
        return ((places[1:] == places[:-1]) & (values[1:] != values[:-1])).any()

    return _confirmed(call, duplicates, check)


def _is_mask(index: Tensor) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


def index_put(call: Arguments) -> Answer | None:
    """Tell whether `x[index] = values` writes different values to one place."""
    given = [index for index in call.indices if index is not None]
    has_mask = any(map(_is_mask, given))
    if call.accumulate or call["values"].numel() <= 1 or all(map(_is_mask, given)):
        return None  # accumulating sorts first, on CUDA
    if has_mask:  # the places of its ones are not known without reading it
        return call.self.is_cpu and writes_clash(call, True, indexed)
    places: Any = 0
    for size, index in zip(call.self.shape, call.indices, strict=False):
        if index is not None:
            is_mixed = not all(other.device == index.device for other in given)
            places = places * size + (index.to(call.self.device) if is_mixed else index) % size
    return writes_clash(call, repeats(places.flatten(), 0, 2), indexed)


def scatter_sum(call: Arguments) -> Answer | None:
    """Tell whether a scatter that sums or averages depends on the order of its terms."""
    if call.src is None or call.reduce not in (None, "add", "sum", "mean"):
        return None
    return sums_vary(call, repeats(call.index, call.dim, 2), scattered)


def scatter_write(call: Arguments) -> Answer | None:
    """Tell whether a scatter with no reduction writes different values to one place."""
    if call.src is None or call.reduce is not None:
        return None
    return writes_clash(call, repeats(call.index, call.dim, 2), scattered)


def scatter_product(call: Arguments) -> Answer | None:
    """Tell whether a scatter that multiplies inexact numbers repeats an index."""
    if call.src is None or call.reduce not in ("prod", "multiply"):
        return None
    return is_inexact(call.self) and repeats(call.index, call.dim, 2)


def index_add(call: Arguments) -> Answer:
    """Tell whether `index_add` depends on the order of its terms."""
    return sums_vary(call, repeats(call.index, 0, 2), selected)


def index_copy(call: Arguments) -> Answer:
    """Tell whether `index_copy` writes different values to one place."""
    return writes_clash(call, repeats(call.index, 0, 2), selected)


def index_reduce(call: Arguments) -> Answer:
    """Tell whether the mean or product of `index_reduce` depends on the order of its terms."""
    if call.reduce == "mean":
        return index_add(call)
    return call.reduce == "prod" and is_inexact(call.self) and repeats(call.index, 0, 2)


def put(call: Arguments) -> Answer:
    """Tell whether `put` depends on the order in which it adds or writes."""
    if not call.index.numel():
        return False
    duplicates = repeats(taken(call)[0].flatten(), 0, 2)
    return (sums_vary if call.accumulate else writes_clash)(call, duplicates, taken)


def unpooled(call: Arguments) -> tuple[Tensor, Tensor]:
    """Return the flat places that `max_unpool` writes to, and the values."""
    places = call.indices.flatten(-len(call.output_size)).flatten(0, -2)
    planes = torch.arange(len(places), device=places.device)[:, None]
    return places + planes * torch.Size(call.output_size).numel(), call.self


def unpool(call: Arguments) -> Answer:
    """Tell whether `max_unpool` writes different values to one place."""
    places = call.indices.flatten(-len(call.output_size))
    return writes_clash(call, repeats(places, -1, 2), unpooled)


def bincount(call: Arguments) -> Answer | None:
    """Tell whether three or more inexact weights fall into one bin."""
    return None if call.weights is None else is_inexact(call.weights) and repeats(call.self, 0, 3)


def bag_maximum(call: Arguments) -> Answer | None:
    """Tell whether one row is the maximum of three or more bags of an `EmbeddingBag`."""
    return repeats(call.maximum_indices, 0, 3) if call.mode == 2 else None
