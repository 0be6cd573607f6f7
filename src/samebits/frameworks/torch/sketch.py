"""Sketches one tensor, by its values alone: not its strides, dtype or device."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import digest
from samebits.trace import sketch
from samebits.trace.sketch import EMPTY, Summary


def is_readable(tensor: object) -> bool:
    """Tell whether this is a tensor whose values can be sketched."""
    if not isinstance(tensor, Tensor) or torch.nn.parameter.is_lazy(tensor):
        return False
    local = digest.local_part(tensor)
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(local)
    if is_wrapped or not digest.is_dense(local):
        return local.is_sparse and not is_wrapped
    return local.untyped_storage().nbytes() > 0 or not local.numel()  # FSDP frees storages


def is_sharded(tensor: Tensor) -> bool:
    """Tell whether other ranks hold further parts of this tensor."""
    return hasattr(tensor, "placements")


def eps_of(tensor: Tensor) -> float:
    """Return the spacing of the tensor's dtype at 1, or 0 for integers."""
    is_inexact = tensor.is_floating_point() or tensor.is_complex()
    return torch.finfo(tensor.dtype).eps if is_inexact else 0.0


def width_of(tensor: Tensor) -> int:
    """Return the length of the rows that a batch is taken to consist of: images, or vectors."""
    return sketch.width_of(digest.local_part(tensor).shape)


def of_batch(tensor: Tensor) -> Summary:
    """Sketch a tensor so that the parts of a batch add up, however it was split."""
    values = _real(digest.local_part(tensor))
    if not values.numel():
        return EMPTY
    rows = values.reshape(-1, width_of(values))
    parts = (sketch.of_rows(*_doubles(rows[part])) for part in sketch.pieces(*rows.shape))
    return reduce(Summary.plus, parts)


def of_whole(tensor: Tensor, offset: int = 0) -> Summary:
    """Sketch a tensor whose order matters. The parts of a sharded one add up to the whole."""
    if is_sharded(tensor):
        return _of_shard(tensor)
    whole = EMPTY
    for piece in _flat_pieces(digest.local_part(tensor).detach()):
        whole = whole.plus(sketch.of_values(*_doubles(piece), offset + whole.elements))
    return whole


def _flat_pieces(tensor: Tensor) -> Iterator[Tensor]:
    """Yield the values in order. A sparse or transposed table is never copied whole."""
    if tensor.dim() and tensor.numel() and (tensor.is_sparse or not tensor.is_contiguous()):
        rows = len(tensor)
        for part in sketch.pieces(rows, tensor.numel() // rows):
            narrow = tensor.narrow_copy if tensor.is_sparse else tensor.narrow
            some = narrow(0, part.start, min(part.stop, rows) - part.start)
            yield from _flat_pieces(some.to_dense().contiguous())
    else:
        flat = _real(tensor).reshape(-1)
        yield from (flat[part] for part in sketch.pieces(len(flat), 1))


def _of_shard(tensor: Any) -> Summary:
    """Sketch this rank's part of a DTensor, in its place."""
    local, mesh = digest.local_part(tensor), tensor.device_mesh
    sizes, starts = list(tensor.shape), [0] * tensor.dim()
    for placement, ranks, rank in zip(
        tensor.placements, mesh.shape, mesh.get_coordinate(), strict=True
    ):
        if type(placement).__name__ == "Shard":
            each = -(-sizes[dim := placement.dim] // ranks)
            starts[dim] += min(each * rank, sizes[dim])
            sizes[dim] = min(each, max(sizes[dim] - each * rank, 0))
        elif rank or not placement.is_replicate():
            return EMPTY  # a copy; or a kind of part that leaves the whole without a sketch
    if sizes[1:] == list(tensor.shape[1:]):
        return of_whole(local, sum(starts[:1]) * math.prod(sizes[1:]))
    whole = local.new_zeros(tensor.shape)
    whole[tuple(slice(s, s + n) for s, n in zip(starts, sizes, strict=True))] = local
    return of_whole(whole)._replace(elements=local.numel())


def _real(tensor: Tensor) -> Tensor:
    tensor = tensor.detach()
    tensor = tensor.to_dense() if tensor.is_sparse else tensor
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _doubles(piece: Tensor) -> tuple[Any, Any]:
    """Return a copy in float64, and the library that is to work on it."""
    device = "cpu" if piece.is_mps else piece.device  # which has no float64
    copy = piece.to(device).to(torch.float64, copy=True, memory_format=torch.contiguous_format)
    # PyTorch would start its threads even for a small piece, and a later fork could then hang.
    if copy.is_cpu and (numpy := sys.modules.get("numpy")):
        return numpy, torch._C.TensorBase.numpy(copy)
    return torch, copy
