"""Turns hardware invariance on: every kernel for the CPU is then exact, replaced or warned of."""

from __future__ import annotations

from functools import partial
from importlib.machinery import ExtensionFileLoader
from typing import Any

import torch

from samebits.errors import SamebitsError
from samebits.frameworks.torch import arithmetic
from samebits.frameworks.torch.arithmetic import (  # noqa: F401  (each registers its kernels)
    attention,
    convolution,
    dispatch,
    draws,
    elementwise,
    embeddings,
    functions,
    library,
    losses,
    norms,
    optimizers,
    products,
    python_floats,
    reductions,
    resampling,
    table,
)
from samebits.frameworks.torch.kernels import overrides
from samebits.frameworks.torch.kernels.overrides import Op, family_of
from samebits.frameworks.torch.private_names import on_import
from samebits.probe.patches import Function, Patches, Shared

_OTHER_LAYOUTS = "SparseCPU", "SparseCsrCPU", "QuantizedCPU", "NestedTensorCPU"
_DEVICES = {"cuda": "CUDA", "mps": "MPS", "xpu": "XPU"}
_ALLOCATIONS = "empty", "empty_strided"


def begin(patches: Patches) -> None:
    """Turn the mode on, in all threads, until `patches` is closed."""
    if not overrides.ARE_POSSIBLE:
        raise SamebitsError(
            f"hardware invariance needs torch 2.9 or later, not {torch.__version__}"
        )
    _shared.join(patches)


def _handler_of(op: Op) -> Function | None:
    """Return what runs this operation on dense tensors, or None if PyTorch may."""
    family = family_of(op)
    if family in table.EXACT or family in table.COMPOSED:
        return None
    if family in table.ELEMENTWISE:
        return elementwise.Elementwise(op)
    if family in table.KERNELS:
        return dispatch.Kernel(op, table.KERNELS[family])
    if family in table.HANDLERS:
        handler: Function = table.HANDLERS[family]
    elif family in table.EXACT_SERIALLY:
        handler = dispatch.exact_serially
    elif family in table.EXACT_BUT_FOR_ZEROS:
        handler = dispatch.without_negative_zeros
    elif family in table.EXACT_IF_REAL:
        handler = dispatch.exact_if_real
    else:
        return dispatch.uncovered
    return partial(dispatch.guarded, handler)


def _set_up(patches: Patches) -> None:
    library.choose()
    patches.set(arithmetic, "is_on", True)
    patches.on_close(dispatch.named.clear)
    _override_kernels(patches)
    _refuse_devices(patches)
    _avoid_choices(patches)
    python_floats.cover(patches)


_shared = Shared(_set_up)


def _override_kernels(patches: Patches) -> None:
    seen: set[tuple[str, str]] = set()

    def override_new() -> None:
        for key in "CPU", *_OTHER_LAYOUTS:
            for name in torch._C._dispatch_get_registrations_for_dispatch_key(key):
                if (name, key) not in seen:
                    seen.add((name, key))
                    _override(_named(name), key, patches)

    def load(original: Function, /, *args: Any) -> None:
        original(*args)
        override_new()

    override_new()
    for family in table.GENERIC:
        for op in overrides.overloads_of(family):
            if not overrides.outs_of(op):
                _override(op, "CPU", patches)
    for family, formula in table.COMPOSITES.items():
        handler = partial(dispatch.guarded, partial(dispatch.composed, formula))
        overrides.add(_named(f"aten::{family}"), "AutogradCPU", handler, patches)
    # Either may bring kernels of its own.
    patches.wrap(ExtensionFileLoader, "exec_module", load)
    patches.wrap(type(torch.ops), "load_library", load)


def _named(name: str) -> Op:
    namespace, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")


def _override(op: Op, key: str, patches: Patches) -> None:
    # Collectives only add, in an order that the number of ranks decides.
    if not op.is_view and op.namespace != "c10d" and (handler := _handler_of(op)):
        overrides.add(op, key, handler if key == "CPU" else dispatch.uncovered, patches)


def _refuse_devices(patches: Patches) -> None:
    """A new tensor is refused, and so is arithmetic on one that is there already."""
    device = torch._C._get_accelerator().type
    if device == "cpu":
        return
    key = _DEVICES.get(device, "PrivateUse1")
    for family in *_ALLOCATIONS, *table.ELEMENTWISE, *table.KERNELS, *table.HANDLERS:
        for op in overrides.overloads_of(family):
            if not op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
                overrides.add(op, key, partial(dispatch.refuse, device), patches)


def _avoid_choices(patches: Patches) -> None:
    """Switch off the paths that bypass the kernels, or that only some machines take."""

    def hold(getter: Function, setter: Function) -> None:
        patches.on_close(partial(setter, getter()))
        setter(False)

    def run_eagerly(dynamo: Any) -> None:
        stance = torch.compiler.set_stance("force_eager")
        patches.on_close(lambda: stance.__exit__(None, None, None))

    hold(torch._C._get_mkldnn_enabled, torch._C._set_mkldnn_enabled)
    hold(torch._C._jit_can_fuse_on_cpu, torch._C._jit_override_can_fuse_on_cpu)
    patches.set(torch.backends.mha, "_is_fastpath_enabled", False)
    patches.set(torch.backends.opt_einsum, "enabled", False)  # it may or may not be installed
    on_import(patches, "torch._dynamo", run_eagerly)
