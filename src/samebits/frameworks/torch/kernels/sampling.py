"""Reading images at fractional places, and sending gradients back to the cells that were read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.kernels.tensors import wide


class Tap(NamedTuple):
    """One of the cells that each sample reads along one axis."""

    offset: Tensor  # in a `Cells` table; past its end where the cell lies outside the image
    weight: Tensor
    slope: Tensor | float  # of the weight, as the sample moves along this axis


def is_cell_major(like: Tensor) -> bool:
    """Tell whether this device needs cells outermost to add at indices without a copy."""
    return not like.is_cpu


class Cells:
    """Images as a (channels, cells) table, with spare cells that stand for all outside.

    A whole column is added at a time, so that a GPU sorts samples rather than elements.
    """

    def __init__(self, like: Tensor) -> None:
        batch, channels, *self._sizes = self._shape = like.shape
        self.per_image = prod(self._sizes)
        self.outside = batch * self.per_image
        self._is_cell_major = is_cell_major(like)
        self._spares = 1 + self.outside // 16  # a GPU gives all of one cell's terms to one thread
        zeros, dtype, count = like.new_zeros, wide(like.dtype), self.outside + self._spares
        if self._is_cell_major:
            self.table = zeros(count, channels, dtype=dtype).T
        else:
            self.table = zeros(channels, count, dtype=dtype)

    @classmethod
    def of(cls, images: Tensor) -> Cells:
        """Make a table that holds these images' values. The constructor makes one of zeros."""
        cells = cls(images)
        cells.images().copy_(images)
        return cells

    def images(self) -> Tensor:
        """View the table as (batch, channels, *sizes), without the spare cells."""
        inside = self.table[:, : self.outside]
        return inside.unflatten(1, (self._shape[0], *self._sizes)).transpose(0, 1)

    def tap(self, axis: int, cell: Tensor, weight: Tensor, slope: Tensor | float = 0) -> Tap:
        """Make the tap that reads `cell`, which holds whole numbers as floats and may hold NaN."""
        stride = prod(self._sizes[axis + 1 :])
        inside = cell.clamp(0, self._sizes[axis] - 1)
        is_outside = (inside - cell).abs().nan_to_num_(1).clamp_(max=1).long()  # no mask is as fast
        offset = (
            inside.nan_to_num_(0).long().mul_(stride).add_(is_outside, alpha=self.table.shape[1])
        )
        return Tap(offset, weight, slope)

    def linear_taps(self, axis: int, place: Tensor) -> list[Tap]:
        """Make the two taps that interpolate linearly at `place` along an axis."""
        left = place.floor()
        share = place - left
        return [self.tap(axis, left, 1 - share, -1), self.tap(axis, left + 1, share, 1)]

    def corners(
        self, image: Tensor, axes: Sequence[Sequence[Tap]]
    ) -> Iterator[tuple[Tensor, tuple[Tap, ...]]]:
        """Yield each combination of one tap an axis, after the cell it names for each sample."""
        first = image * self.per_image
        outermost = [tap._replace(offset=tap.offset + first) for tap in axes[0]]
        spare = self.outside
        if self._is_cell_major:
            spare += torch.arange(len(image), device=image.device) % self._spares  # type: ignore[assignment]
        for taps in product(outermost, *axes[1:]):
            yield reduce(torch.add, (tap.offset for tap in taps)).clamp_(max=spare), taps

    def add(self, index: Tensor, terms: Tensor) -> None:
        """Add (channels, samples) terms to the cells that `index` names."""
        if self._is_cell_major:
            self.table.T.index_add_(0, index, terms.T)
        else:
            self.table.index_add_(1, index, terms)

    def read(self, index: Tensor) -> Tensor:
        """Return the cells that `index` names, as (channels, samples)."""
        return self.table.gather(1, index.expand(len(self.table), -1))


def weight_of(taps: Sequence[Tap]) -> Tensor:
    """Return the weight of a combination of taps, which is the product of theirs."""
    return reduce(torch.mul, (tap.weight for tap in taps))


def add_slope(total: Tensor, pull: Tensor, taps: Sequence[Tap], axis: int) -> None:
    """Add `pull` times the derivative of the taps' weight along one axis."""
    others, slope = weight_of([*taps[:axis], *taps[axis + 1 :]]), taps[axis].slope
    if isinstance(slope, Tensor):
        total.addcmul_(pull, others * slope)
    else:
        total.addcmul_(pull, others, value=slope)
