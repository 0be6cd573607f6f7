"""Notes, during the forward pass, the choices by which CUDA would avoid a racy backward kernel.

The backward call does not show them, so they are left on a storage that it is given.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.kernels import overrides
from samebits.frameworks.torch.kernels.overrides import TORCH, Arguments, Op
from samebits.probe import sites
from samebits.probe.patches import Function, Patches

# Autograd's keys for the devices whose own kernels do not show what CUDA would run.
WITHOUT_CUDA = ["AutogradCPU", *["AutogradMPS"] * torch.backends.mps.is_built()]
_MARK = "_samebits_takes_other_route"
_CUDNN_LONGEST_TARGET = 255
_WITH_INDICES = torch.nn.functional.max_pool3d_with_indices.__code__


def watch(patches: Patches) -> None:
    """Mark the forward calls of `ctc_loss` and `max_pool3d` until `patches` is closed."""
    for family, handler in ("ctc_loss", _ctc), ("max_pool3d_with_indices", _max_pool3d):
        for op in overrides.overloads_of(family):
            for key in WITHOUT_CUDA:
                overrides.add(op, key, handler, patches)


def takes_other_route(tensor: Tensor) -> bool:
    """Tell whether the forward pass marked this tensor as one that avoids the racy backward."""
    return is_real(tensor) and getattr(tensor.untyped_storage(), _MARK, False)


def is_real(tensor: Tensor) -> bool:
    """Tell whether a tensor has values of its own, unlike one that `vmap` is following."""
    return not (is_placeholder(tensor) or torch._C._functorch.is_functorch_wrapped_tensor(tensor))


def is_placeholder(tensor: Tensor) -> bool:
    """Tell whether a tensor only stands for values, as in a compiler's trace or a subclass."""
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__ or tensor.is_meta


def _ctc(op: Op, native: Function, call: Arguments) -> Any:
    if is_real(call.log_probs):
        setattr(call.log_probs.untyped_storage(), _MARK, _cudnn_takes(call))
    return native(call)


def _cudnn_takes(call: Arguments) -> bool:
    frames, lengths = call.input_lengths, call.target_lengths
    is_suited = call.targets.dtype == torch.int32 and call.targets.dim() == 1 and call.blank == 0
    if not (is_suited and call.log_probs.dtype == torch.float32 and torch._C._get_cudnn_enabled()):
        return False
    if isinstance(frames, Tensor):
        if not frames.dtype == lengths.dtype == torch.int32:
            return False
        frames, lengths = (torch._C.TensorBase.tolist(t) for t in (frames, lengths))
    elif any(count != len(call.log_probs) for count in frames):
        return False
    return all(
        n <= min(count, _CUDNN_LONGEST_TARGET) for n, count in zip(lengths, frames, strict=False)
    )


def _max_pool3d(op: Op, native: Function, call: Arguments) -> Any:
    is_decomposed = TORCH >= (2, 11) and sites.caller().f_code is _WITH_INDICES
    values, winners = native(call)
    if is_decomposed and is_real(winners):
        setattr(winners.untyped_storage(), _MARK, True)
    return values, winners
