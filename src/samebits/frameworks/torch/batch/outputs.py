"""Finds each sample's part of a result, and measures how two results differ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.structures import Path, parts_of, tensors_of

_ROUNDING = 200  # epsilons, of the largest value
_MOST_ROUNDING = 0.03


class Deviation(NamedTuple):
    """The largest difference between two results, and whether rounding could explain it."""

    largest: float
    relative: float  # to the largest value
    is_rounding: bool

    def __str__(self) -> str:
        return f"by up to {self.largest:.2g} ({self.relative:.1g} of the largest value)"


def bits(tensor: Tensor) -> Tensor:
    """Return a tensor's values as one line of bytes."""
    line = tensor.detach().resolve_conj().resolve_neg().flatten().contiguous()
    return line.as_strided(line.shape, [1]).view(torch.uint8)  # a lone value keeps any stride


def deviation_between(ones: Sequence[Tensor], others: Sequence[Tensor]) -> Deviation | None:
    """Measure how two lists of tensors differ, or return None if every bit agrees.

    Shapes need not agree, since a model may squeeze a batch of one.
    """
    if [t.numel() for t in ones] != [t.numel() for t in others]:
        return Deviation(torch.inf, torch.inf, False)
    gaps = [
        _gap(a, b) for a, b in zip(ones, others, strict=True) if not torch.equal(bits(a), bits(b))
    ]
    return max(gaps, key=lambda gap: gap.relative, default=None)


def _gap(one: Tensor, other: Tensor) -> Deviation:
    a, b = (
        t.detach().cpu().flatten().to(torch.cdouble if t.is_complex() else torch.double)
        for t in (one, other)
    )
    agree = (a == b) | (a.isnan() & b.isnan())
    largest = float((a - b).abs().masked_fill(agree, 0).nan_to_num(torch.inf, torch.inf).max())
    relative = largest / (float(torch.maximum(a.abs(), b.abs()).nan_to_num(0, 0).max()) or 1)
    eps = torch.finfo(one.dtype).eps if one.is_floating_point() or one.is_complex() else 0
    return Deviation(largest, relative, relative <= min(_ROUNDING * eps, _MOST_ROUNDING))


def foldings(length: int, size: int) -> list[int]:
    """Return each `inner` for which an axis can hold the batch as (outer, size, inner)."""
    if length % size:
        return []
    return [n for n in range(length // size, 0, -1) if length // size % n == 0]


class Layout:
    """Where the batch lies in a model's results, learnt from copies of one sample."""

    def __init__(self, results: dict[int, Any], dim: int) -> None:
        """`results` is by batch size. With one size there is only `dim` to go by."""
        sizes = sorted(results, key=lambda size: (size == 1, size))[:2]
        lists = (set(_lists_of(results[size], size)) for size in sizes)
        self._lists = set.intersection(*lists) if len(sizes) > 1 else set()
        self._axes: dict[Path, list[tuple[int, int]]] = {}  # dimension and inner size
        self.unbatched: list[Path] = []
        self.is_folded = False  # into a longer axis
        size, others = sizes[0], dict(tensors_of(results[sizes[-1]]))
        for path, tensor in tensors_of(results[size]):
            if self._list_above(path) is not None:
                continue
            other = others.get(path, tensor)
            if len(sizes) > 1 and other.dim() == tensor.dim():
                dims = [
                    d
                    for d, n in enumerate(tensor.shape)
                    if n and n * sizes[1] == other.shape[d] * size
                ]
            else:
                order = sorted(
                    range(tensor.dim()), key=lambda d: (tensor.shape[d] != size, d != dim)
                )
                dims = [d for d in order if foldings(tensor.shape[d], size)][:1]
            if dims:
                self._axes[path] = [(d, _inner(tensor, d, size)) for d in dims]
                self.is_folded |= any(tensor.shape[d] > size for d in dims)
            else:
                self.unbatched.append(path)

    def refine(self, result: Any, size: int) -> None:
        """Choose the foldings anew, from a batch of copies whose first row is another sample."""
        for path, tensor in tensors_of(result):
            if path in self._axes:
                self._axes[path] = [(d, _inner(tensor, d, size, 1)) for d, _ in self._axes[path]]

    def __bool__(self) -> bool:
        return bool(self._axes or self._lists)

    def of_sample(self, result: Any, size: int, position: int) -> list[Tensor]:
        """Return the parts of a result that belong to the sample at this position."""
        parts = []
        for path, tensor in tensors_of(result):
            if (depth := self._list_above(path)) is not None:
                parts += [tensor] * (path[depth] == position)
            elif path in self._axes:
                for dim, inner in reversed(self._axes[path]) if size > 1 else ():
                    tensor = tensor.unflatten(dim, (-1, size, inner)).select(dim + 1, position)
                parts.append(tensor)
        return parts

    def _list_above(self, path: Path) -> int | None:
        return next((n for n in range(len(path)) if path[:n] in self._lists), None)


def _lists_of(value: Any, size: int, path: Path = ()) -> Iterator[Path]:
    if isinstance(value, (list, tuple)) and len(value) == size:
        yield path
    for key, part in parts_of(value) or ():
        yield from _lists_of(part, size, (*path, key))


def _inner(tensor: Tensor, dim: int, size: int, first_copy: int = 0) -> int:
    """Return the folding under which the copies look most alike."""

    def spread(inner: int) -> float:
        copies = tensor.detach().unflatten(dim, (-1, size, inner))
        copies = copies.narrow(dim + 1, first_copy, size - first_copy)
        gap = deviation_between([copies], [copies.roll(1, dim + 1)])
        return gap.largest if gap else 0

    return min(foldings(tensor.shape[dim], size), key=spread)
