"""Products of a sparse matrix and a dense one. `mm`, `mv` and `sparse.mm` all come to these two."""

from __future__ import annotations

import torch
from torch import Tensor

from samebits.frameworks.torch.kernels.catalogue import only_if, replaces
from samebits.frameworks.torch.kernels.tensors import sorted_segments, weighted_sums, widened

_KEYS = "SparseCUDA", "SparseCsrCUDA"
_LAYOUTS = torch.sparse_coo, torch.sparse_csr, torch.sparse_csc


def is_sparse_by_dense(one: Tensor, other: Tensor) -> bool:
    """Tell whether one factor is a plain sparse matrix and the other is dense and inexact."""
    sparse, dense = (other, one) if one.layout == torch.strided else (one, other)
    is_plain = sparse.layout in _LAYOUTS and sparse.dim() == sparse.sparse_dim() == 2
    is_inexact = dense.is_floating_point() or dense.is_complex()
    return is_plain and dense.layout == torch.strided and is_inexact


def _by_row(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The columns and values of the entries, row by row, and where each row begins."""
    if matrix.layout == torch.sparse_csr:
        return matrix.col_indices(), matrix.values(), matrix.crow_indices()
    if matrix.layout == torch.sparse_csc:
        rows, values = matrix.row_indices(), matrix.values()
        columns = torch._convert_indices_from_csr_to_coo(matrix.ccol_indices(), rows)[0]
    else:
        (rows, columns), values = matrix._indices(), matrix._values()
    order, starts = sorted_segments(rows.contiguous(), len(matrix))
    return columns.index_select(0, order), values.index_select(0, order), starts


def _product(sparse: Tensor, dense: Tensor) -> Tensor:
    if sparse.layout == torch.strided:
        return _product(dense.t(), sparse.t()).t()
    if not (dense.numel() and len(sparse)):
        return widened(dense).new_zeros(len(sparse), dense.shape[1])
    columns, values, starts = _by_row(sparse)
    rows, values = widened(dense).resolve_conj().contiguous(), widened(values)

    def sums(rows: Tensor, weights: Tensor) -> Tensor:
        return weighted_sums(rows, columns, starts[:-1], weights.contiguous())

    if not rows.is_complex():
        return sums(rows, values)
    pairs = rows.view(rows.real.dtype)
    by_real = sums(pairs, values.real).view(rows.dtype)
    return by_real + 1j * sums(pairs, values.imag).view(rows.dtype)


@replaces("addmm", keys=_KEYS)
def _addmm(base: Tensor, one: Tensor, other: Tensor, beta: complex, alpha: complex) -> Tensor:
    only_if(is_sparse_by_dense(one, other) and base.layout == torch.strided)
    only_if(one.dim() == other.dim() == 2 and one.shape[1] == other.shape[0])
    only_if(base.dtype == one.dtype == other.dtype)
    result = _product(one, other).mul_(alpha)
    base = base.expand_as(result)
    return (result.add_(base, alpha=beta) if beta else result).to(base.dtype).contiguous()


@replaces("addmv", keys=_KEYS[1:])
def _addmv(base: Tensor, matrix: Tensor, vector: Tensor, beta: complex, alpha: complex) -> Tensor:
    only_if(vector.dim() == 1 and base.dim() <= 1)
    return _addmm(base.unsqueeze(-1), matrix, vector[:, None], beta, alpha)[:, 0]
