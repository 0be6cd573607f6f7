"""Running products and `logcumsumexp` of a single line.

CUDA scans a single line with blocks that take whatever partial results are ready. It scans each
row of a table in a fixed order, so the line is cut into rows.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf, isqrt
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from samebits.frameworks.torch.kernels.catalogue import only_if, replaces
from samebits.frameworks.torch.kernels.tensors import widened


class Scan(NamedTuple):
    """A running operation, the function that joins two partial results, and its identity."""

    run: Callable[[Tensor, int], Tensor]
    join: Callable[[Tensor, Tensor], Tensor]
    identity: float


SUM = Scan(torch.cumsum, torch.add, 0)
PRODUCT = Scan(torch.cumprod, torch.mul, 1)
LOG_SUM = Scan(torch.logcumsumexp, torch.logaddexp, -inf)


def single_line(tensor: Tensor, dim: int, dtype: torch.dtype | None) -> bool:
    """Tell whether a scan runs along one line of inexact numbers, which can vary on CUDA."""
    dtype = dtype or tensor.dtype
    is_line = -tensor.dim() <= dim < tensor.dim() and tensor.numel() == tensor.shape[dim] > 1
    return is_line and (dtype.is_floating_point or dtype.is_complex)


def in_rows(scan: Scan, tensor: Tensor, width: int) -> Tensor:
    """Scan a single line as rows of this width, then join each row to those before it."""
    line = widened(tensor).reshape(-1)
    count = max(2, -(-len(line) // width))
    rows = pad(line, (0, count * width - len(line)), value=scan.identity).view(count, width)
    rows = scan.run(rows, 1)
    before = scan.run(rows[:-1, -1].expand(2, -1), 1)[0]  # twice, or it would be a single line
    rows[1:] = scan.join(before[:, None], rows[1:])
    return rows.view(-1)[: len(line)].to(tensor.dtype).view(tensor.shape)


@replaces("cumprod")
def _cumprod(tensor: Tensor, dim: int, dtype: torch.dtype | None) -> Tensor:
    only_if(single_line(tensor, dim, dtype))
    line = tensor.to(dtype or tensor.dtype)
    # In double, or a row could overflow where the running product does not.
    doubled = line.to(torch.promote_types(line.dtype, torch.float64))
    return in_rows(PRODUCT, doubled, isqrt(line.numel())).to(line.dtype)


@replaces("_logcumsumexp")
def _logcumsumexp(tensor: Tensor, dim: int) -> Tensor:
    only_if(single_line(tensor, dim, None))
    return in_rows(LOG_SUM, tensor, isqrt(tensor.numel()))
