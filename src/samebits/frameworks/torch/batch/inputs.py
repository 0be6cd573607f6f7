"""Makes other batches out of the one that was given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.errors import BadValueError
from samebits.frameworks.torch.kernels.tensors import unpermuted
from samebits.frameworks.torch.structures import Path, name_of, rebuilt, tensors_of

Sample = dict[Path, Tensor]  # one row of each batched input
Batch = Sequence[Sample]


class Inputs:
    """A model's arguments, split into samples along the batch dimension `dim`."""

    def __init__(self, args: Sequence[Any], kwargs: Mapping[str, Any], dim: int) -> None:
        self.dim = dim
        self._given = {"args": tuple(args), "kwargs": dict(kwargs)}
        tensors = {path: t for path, t in tensors_of(self._given) if t.dim()}
        sizes = {
            path: t.shape[dim] if -t.dim() <= dim < t.dim() else None for path, t in tensors.items()
        }
        size = max(filter(None, sizes.values()), default=0)
        if not size or set(sizes.values()) - {size, 1}:  # a size of 1 is broadcast
            shapes = (f"{name_of(path)} has shape {list(t.shape)}" for path, t in tensors.items())
            listed = ", ".join(shapes)
            raise BadValueError(
                f"the inputs have no common batch size along dimension {dim}: "
                f"{listed or 'they hold no tensor with a dimension'}. Bind what is not batched "
                "into the callable, as in `lambda x: model(x, mask)`"
            )
        batched = {path: t.detach() for path, t in tensors.items() if sizes[path] == size}
        self.samples = [
            {path: t.select(dim, n) for path, t in batched.items()} for n in range(size)
        ]

    def arguments(self, batch: Batch) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Build fresh positional and keyword arguments that hold these samples."""

        def replace(path: Path, given: Tensor) -> Tensor:
            if path not in batch[0]:
                return given.detach().clone().requires_grad_(given.requires_grad)
            rows = torch.stack([sample[path] for sample in batch], self.dim)
            # In the given layout, since kernels are chosen by it.
            axis, strides = self.dim % given.dim(), given.stride()
            order = sorted(
                range(given.dim()), key=lambda d: (d != axis or strides[d] > 0, -strides[d])
            )
            laid = unpermuted(rows.permute(order).contiguous(), order)
            return laid.requires_grad_(given.requires_grad)

        copy = rebuilt(self._given, replace)
        return copy["args"], copy["kwargs"]


def are_alike(one: Sample, other: Sample) -> bool:
    """Tell whether two samples have equal values in every input."""
    return all(torch.equal(one[path], other[path]) for path in one)


def variant_of(sample: Sample, seed: int, scale: float, is_drastic: bool = False) -> Sample:
    """Make another sample that the model should accept: signs and indices keep their range.

    Only a drastic one has other masks, lengths and constants, which a model is likelier to refuse.
    """
    generator = torch.Generator().manual_seed(seed)

    def draw(like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=generator, device="cpu").to(like.device)

    def varied(values: Tensor) -> Tensor:
        is_real = values.is_floating_point()
        is_measured = values.is_complex() or (is_real and values.nan_to_num(0, 0, 0).frac().any())
        if not is_measured and values.unique().numel() <= 2:
            return nudged(values) if is_drastic else values
        moved = values.flatten()[draw(values).flatten().argsort()].view(values.shape)
        return (moved * (scale * (1 - draw(values) / 2))).to(values.dtype) if is_measured else moved

    def nudged(values: Tensor) -> Tensor:
        if values.is_floating_point():
            return (values + scale * draw(values)).to(values.dtype)
        chosen = draw(values) < (0.5 if values.numel() > 4 else 1)
        smaller = ~values if values.dtype == torch.bool else (values * 0.75).to(values.dtype)
        return torch.where(chosen, smaller, values)

    other = {path: varied(values) for path, values in sample.items()}
    if is_drastic or not are_alike(sample, other):
        return other
    return variant_of(sample, seed, scale, is_drastic=True)
