"""The backward of reflection and replication padding: each border is folded back, axis by axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor
from torch.nn.functional import pad

from samebits.frameworks.torch.kernels.catalogue import only_if, replaces
from samebits.frameworks.torch.kernels.tensors import fill_in_pieces, new_like, wide

Fold = Callable[[Tensor, Tensor, Tensor, int], None]


def _mirror(centre: Tensor, before: Tensor, after: Tensor, dim: int) -> None:
    size, left, right = centre.shape[dim], before.shape[dim], after.shape[dim]
    only_if(max(left, right) < size)
    if left:
        centre.narrow(dim, 1, left).add_(before.flip(dim))
    if right:
        centre.narrow(dim, size - 1 - right, right).add_(after.flip(dim))


def _collapse(centre: Tensor, before: Tensor, after: Tensor, dim: int) -> None:
    for edge, border in (0, before), (-1, after):
        if border.shape[dim]:
            centre.select(dim, edge).add_(border.sum(dim))


def _backward(fold: Fold, dims: int, grad: Tensor, image: Tensor, padding: Sequence[int]) -> Tensor:
    only_if(len(padding) == 2 * dims and image.dim() - dims in (1, 2))
    only_if(grad.dtype == image.dtype and grad.shape[:-dims] == image.shape[:-dims])
    borders = {-1 - n: padding[2 * n : 2 * n + 2] for n in range(dims)}
    only_if(all(grad.shape[d] == image.shape[d] + sum(both) for d, both in borders.items()))

    def compute(grad: Tensor) -> Tensor:
        # A negative amount crops, and a cell that was cropped may still have been mirrored.
        sums = pad(grad.to(wide(grad.dtype)), [max(0, -amount) for amount in padding])
        for dim, (left, right) in reversed(borders.items()):
            before, sums, after = sums.split([max(left, 0), image.shape[dim], max(right, 0)], dim)
            fold(sums, before, after, dim)
        return sums

    return fill_in_pieces(new_like(grad, image.shape), compute, grad, axes=image.dim() - dims)


for _n in 1, 2, 3:
    replaces(f"reflection_pad{_n}d_backward")(partial(_backward, _mirror, _n))
    replaces(f"replication_pad{_n}d_backward")(partial(_backward, _collapse, _n))
