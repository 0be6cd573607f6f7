"""Products of matrices and vectors, and the QR decomposition that `orthogonal_` needs."""

from __future__ import annotations

import torch
from torch import Tensor

from samebits.frameworks.torch.arithmetic.contraction import contract, product
from samebits.frameworks.torch.arithmetic.table import replaces
from samebits.frameworks.torch.kernels.catalogue import only_if


def _affine(bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    only_if(bias.dim() <= a.dim())
    if alpha == beta == 1:
        return product(a, b, bias)
    scaled = product(a, b).mul_(alpha)
    return scaled.add_(bias.expand(scaled.shape) * beta) if beta else scaled


@replaces("mm")
def _mm(a: Tensor, b: Tensor) -> Tensor:
    only_if(a.dim() == b.dim() == 2)
    return product(a, b)


@replaces("bmm")
def _bmm(a: Tensor, b: Tensor) -> Tensor:
    only_if(a.dim() == b.dim() == 3)
    return product(a, b)


@replaces("dot", "vdot")
def _dot(a: Tensor, b: Tensor) -> Tensor:
    only_if(a.dim() == b.dim() == 1)
    if a._is_zerotensor() or b._is_zerotensor():  # of forward-mode gradients: it has no memory
        return torch.zeros((), dtype=a.dtype)
    return contract(a.new_empty(()), a, b, 0, 1)


@replaces("addmm")
def _addmm(bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    only_if(a.dim() == b.dim() == 2)
    return _affine(bias, a, b, beta, alpha)


@replaces("baddbmm")
def _baddbmm(bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    only_if(a.dim() == b.dim() == 3)
    return _affine(bias, a, b, beta, alpha)


@replaces("addbmm")
def _addbmm(bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    only_if(a.dim() == b.dim() == 3 and len(a) == len(b))
    return _affine(bias, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta, alpha)


@replaces("addmv")
def _addmv(bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    only_if(a.dim() == 2 and b.dim() == 1)
    return _affine(bias[..., None], a, b[:, None], beta, alpha)[:, 0]


@replaces("addr")
def _addr(bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    only_if(a.dim() == b.dim() == 1)
    return _affine(bias, a[:, None], b[None], beta, alpha)


@replaces("linalg_cross")
def _cross(a: Tensor, b: Tensor, dim: int) -> Tensor:
    only_if(a.dim() == b.dim() and a.shape[dim] == b.shape[dim] == 3)
    return a.roll(-1, dim) * b.roll(1, dim) - a.roll(1, dim) * b.roll(-1, dim)


@replaces("linalg_qr")
def _qr(matrix: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    """Householder's method in float64, with LAPACK's signs."""
    only_if(matrix.dim() >= 2 and mode in ("reduced", "complete", "r"))
    r, (rows, columns) = matrix.to(torch.float64, copy=True), matrix.shape[-2:]
    reflections = []
    for j in range(min(rows - 1, columns)):
        v = r[..., j:, j : j + 1].clone()
        head, rest = v[..., :1, :], product(v[..., 1:, :].mT, v[..., 1:, :])
        head += (head * head + rest).sqrt().copysign(head)
        scaled = torch.where(rest == 0, 0, v * (2 / (head * head + rest)))
        r[..., j:, j:].addcmul_(scaled, product(v.mT, r[..., j:, j:]), value=-1)
        reflections.append((j, v, scaled))
    kept = rows if mode == "complete" else min(rows, columns)
    q = torch.eye(rows, kept, dtype=r.dtype).repeat(*matrix.shape[:-2], 1, 1)
    for j, v, scaled in reversed(reflections):
        q[..., j:, j:].addcmul_(scaled, product(v.mT, q[..., j:, j:]), value=-1)
    q, r = (x.mT.contiguous().mT for x in (q, r[..., :kept, :].triu()))  # by columns, as natively
    return q.new_empty(0) if mode == "r" else q, r
