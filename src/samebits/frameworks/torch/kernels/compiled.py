"""Has `torch.compile` call the kernels that are overridden, rather than write its own.

It decomposes operations at three stages: before autograd, after it, and as it lowers them.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch._C import DispatchKey

from samebits.frameworks.torch.kernels import overrides
from samebits.frameworks.torch.kernels.catalogue import REPLACEMENTS
from samebits.frameworks.torch.kernels.overrides import Op
from samebits.frameworks.torch.private_names import on_import
from samebits.probe.patches import Function, Patches

# Under the switch Inductor falls back for scatters by itself, and it never sees a sparse product.
_LEFT_ALONE = {"scatter", "scatter_reduce", "addmm", "addmv"}
_BEFORE_AUTOGRAD = {DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd}


def fall_back(patches: Patches, tag: str) -> None:
    """Make compiled code call the overridden kernels until `patches` is closed.

    `tag` keeps what is compiled from now on apart in PyTorch's caches.
    """

    def tag_caches(config: Any) -> None:
        before = config.cache_key_tag
        config.cache_key_tag = before + tag
        patches.on_close(lambda: setattr(config, "cache_key_tag", before))

    _forget_compiled()
    patches.on_close(_forget_compiled)
    on_import(patches, "torch.compiler.config", tag_caches)
    on_import(patches, "torch._inductor.decomposition", partial(_keep_whole, patches))
    on_import(patches, "torch._inductor.lowering", partial(_call_kernels, patches))
    on_import(patches, "torch._dynamo", lambda dynamo: _keep_interpolation_whole(patches))


def _forget_compiled() -> None:
    # Dynamo recompiles when the switch changes. If it is on already, nothing would tell it to.
    if "torch._dynamo" in sys.modules and torch.are_deterministic_algorithms_enabled():
        torch._dynamo.reset_code_caches()


def _replaced() -> Iterator[tuple[Op, Op]]:
    """Yield each operation as a graph holds it, with the overridden one that it leads to."""
    for family in REPLACEMENTS.keys() - _LEFT_ALONE:
        if "::" not in family:
            yield from ((op, op) for op in overrides.overloads_of(family))
    yield torch.ops.aten.logcumsumexp.default, torch.ops.aten._logcumsumexp.default


def _is_overridden(op: Op, device: torch.device) -> bool:
    return overrides.has(op, device.type.upper())


def _set(table: dict[Any, Function], key: object, function: Function, patches: Patches) -> None:
    before = table.get(key)
    table[key] = function
    patches.on_close(lambda: table.__setitem__(key, before) if before else table.pop(key))


def _keep_whole(patches: Patches, module: Any) -> None:
    def decompose(overridden: Op, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if _is_overridden(overridden, args[0].device):
            return NotImplemented
        return original(*args, **kwargs)

    patches.on_close(module.fast_random_decomps.cache_clear)
    for op, overridden in _replaced():
        if original := module.decompositions.get(op):
            _set(module.decompositions, op, partial(decompose, overridden, original), patches)
    module.fast_random_decomps.cache_clear()


def _call_kernels(patches: Patches, module: Any) -> None:
    def lower(
        op: Op, overridden: Op, original: Function | None, /, *args: Any, **kwargs: Any
    ) -> Any:
        if original and not _is_overridden(overridden, args[0].get_device()):
            return original(*args, **kwargs)
        # Inductor asserts the native kernel's strides, which for these inputs are the plain ones.
        args, kwargs = module.require_contiguous_strides(None, *args, **kwargs)
        return module.fallback_handler(op, add_to_fallback_set=False)(*args, **kwargs)

    for op, overridden in _replaced():
        lowering = partial(lower, op, overridden, module.lowerings.get(op))
        _set(module.lowerings, op, lowering, patches)


def _keep_interpolation_whole(patches: Patches) -> None:
    """Stop its decomposition before autograd, or the backward operation would never appear."""

    def run(
        op: Op, backward: Op, original: Function, image: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        if not _is_overridden(backward, image.device):
            return original(image, *args, **kwargs)
        with torch._C._DisablePythonDispatcher():
            return op(image, *args, **kwargs)

    for family in REPLACEMENTS:
        if family.startswith("upsample_"):
            backward = getattr(torch.ops.aten, family).default
            for op in overrides.overloads_of(family.removesuffix("_backward")):
                patches.on_close(op._dispatch_cache.clear)
                for key in op.py_kernels.keys() & _BEFORE_AUTOGRAD:
                    kernel = partial(run, op, backward, op.py_kernels[key])
                    _set(op.py_kernels, key, kernel, patches)
                op._dispatch_cache.clear()
