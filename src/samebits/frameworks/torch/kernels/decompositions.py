"""Stops PyTorch's deterministic switch from diverting GPU calls away from our kernels.

Under its switch PyTorch sends a few calls on a GPU through slow decompositions in Python, and
it and torchvision refuse others there. All look the function up by name at each call.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.private_names import on_import
from samebits.probe.patches import Function, Patches

_nn = torch._C._nn
_ALERTS = {
    "_histc_cuda with floating point input",  # these four are raised while compiling
    "median CUDA with indices output",
    "max_unpooling2d_forward_out",
    "max_unpooling3d_forward_out",
    "compute_grad_input",
    "ps_roi_align_backward_kernel",
    "ps_roi_pool_backward_kernel",
    "roi_align_backward_kernel",
    "roi_pool_backward_kernel",
}


def avoid(patches: Patches) -> None:
    """Bypass the decompositions and refusals that our kernels replace, until `patches` closes."""
    patches.wrap(torch._prims_common, "alert_not_deterministic", _alert)
    on_import(patches, "torch._decomp.decompositions", partial(_in_torch, patches))
    on_import(patches, "torchvision.ops.roi_align", partial(_in_torchvision, patches))


def _alert(original: Function, kernel: str) -> None:
    if kernel not in _ALERTS or torch.backends.mps.is_available():  # which has no replacements
        original(kernel)


def _in_torch(patches: Patches, module: Any) -> None:
    patches.wrap(module, "_upsample_linear_vec", partial(_on_cuda, _interpolate))
    patches.wrap(module, "_replication_pad", partial(_on_cuda, _replicate))
    pool = partial(_on_cuda, _nn.max_pool3d_with_indices)
    patches.wrap_if_present(module, "max_pool3d_with_indices", pool)  # from torch 2.13


def _in_torchvision(patches: Patches, module: Any) -> None:
    if hasattr(torch.ops.torchvision, "roi_align"):  # its compiled part may have failed to load
        patches.wrap(module, "_roi_align", partial(_on_cuda, torch.ops.torchvision.roi_align))


def _on_cuda(
    native: Function, decomposition: Function, image: Tensor, /, *args: Any, **kwargs: Any
) -> Any:
    return (native if image.is_cuda else decomposition)(image, *args, **kwargs)


def _interpolate(image: Tensor, *options: Any) -> Any:
    name = {3: "linear1d", 4: "bilinear2d", 5: "trilinear3d"}[image.dim()]
    return getattr(_nn, f"upsample_{name}")(image, *options)


def _replicate(image: Tensor, padding: list[int]) -> Tensor:
    return _nn.pad(image, padding, "replicate")
