"""Keeps the formulas that PyTorch would change merely because a dispatch mode is on.

It then computes singular vectors and eigenvectors along with their values, in case a gradient is
wanted, and the values come out with other bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from samebits.frameworks.torch.cuda.routes import is_real
from samebits.frameworks.torch.kernels import modes, overrides
from samebits.frameworks.torch.kernels.overrides import Arguments, Op
from samebits.probe.patches import Function, Patches

aten = torch.ops.aten


def _singular_values(matrix: Tensor, driver: str | None) -> Any:
    return aten._linalg_svd(matrix, False, False, driver=driver)[1]


def _eigenvalues(matrix: Tensor, triangle: str) -> Any:
    return aten._linalg_eigh(matrix, triangle, False)[0]


_WITHOUT_VECTORS: dict[Op, Function] = {
    aten.linalg_svdvals.default: _singular_values,
    aten.linalg_eigvalsh.default: _eigenvalues,
}


def keep(patches: Patches) -> None:
    """Take over these operations where autograd would decompose them, until `patches` closes."""
    for op in _WITHOUT_VECTORS if overrides.ARE_POSSIBLE else ():
        for key in "AutogradCPU", "AutogradCUDA":
            overrides.add(op, key, _choose, patches)


def decompose(op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Run a composite operation that has reached the mode, as it would run without one."""
    if op in _WITHOUT_VECTORS:
        return _WITHOUT_VECTORS[op](*Arguments.of(op, args, kwargs).values())
    return modes.decompose(op, *args, **kwargs)


def _choose(op: Op, native: Function, arguments: Arguments) -> Any:
    matrix, option = arguments.values()
    has_other_mode = torch._C._len_torch_dispatch_stack() != 1
    if has_other_mode or not is_real(matrix) or _needs_derivative(matrix):
        return native(arguments)
    return _WITHOUT_VECTORS[op](matrix, option)


def _needs_derivative(matrix: Tensor) -> bool:
    is_dual = unpack_dual(matrix).tangent is not None
    return is_dual or (matrix.requires_grad and torch.is_grad_enabled())
