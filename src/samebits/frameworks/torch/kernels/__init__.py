"""Deterministic replacements for PyTorch's kernels, one module a family.

They are built only from operations that repeat on CUDA while PyTorch's switch is on.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch

from samebits.frameworks.torch.kernels import (  # noqa: F401  (each registers its family)
    compiled,
    decompositions,
    deformable,
    flag,
    flash_attention,
    grid_sample,
    indexing,
    interpolation,
    losses,
    overrides,
    padding,
    pooling,
    regions,
    scans,
    sparse,
    statistics,
)
from samebits.frameworks.torch.kernels.catalogue import REPLACEMENTS, DeclinedError
from samebits.frameworks.torch.kernels.overrides import Arguments, Op, family_of, outs_of, typed
from samebits.probe.patches import Function, Patches, Shared

# These keep a fixed order natively, but only under the strict switch.
ATTENTION = (
    "_scaled_dot_product_flash_attention_backward",
    "_scaled_dot_product_efficient_attention_backward",
    "_flash_attention_backward",  # nested tensors call these two
    "_efficient_attention_backward",
)

_thread = threading.local()


def use(patches: Patches) -> None:
    """Put the replacements in force until `patches` is closed."""
    _in_force.join(patches)


def _put_in_force(patches: Patches) -> None:
    register(patches)
    if overrides.ARE_POSSIBLE:
        decompositions.avoid(patches)
        compiled.fall_back(patches, "+samebits")
    flag.hold_on(patches)
    flash_attention.hold(patches)


_in_force = Shared(_put_in_force)


def register(patches: Patches) -> None:
    """Make the replacements reachable. They act only while they are in force."""

    def override(family: str) -> None:
        for op in overrides.overloads_of(family):
            for key in REPLACEMENTS[family].keys:
                overrides.add(op, key, replace, patches)

    if not overrides.ARE_POSSIBLE:
        return
    when_loaded(REPLACEMENTS, override, patches)
    for family in ATTENTION:
        for op in overrides.overloads_of(family):
            overrides.add(op, "CUDA", strictly, patches)
    attention = torch.ops.aten.scaled_dot_product_attention.default
    overrides.add(attention, "AutogradCUDA", _avoiding_cudnn, patches)


def when_loaded(families: Iterable[str], visit: Callable[[str], None], patches: Patches) -> None:
    """Visit each family once the program has imported the library that defines it."""

    def visit_one(family: str, module: object) -> None:
        visit(family)

    for family in families:
        patches.on_import(family.rpartition("::")[0] or "torch", partial(visit_one, family))


def are_in_force() -> bool:
    """Tell whether the replacements act now, in all threads or for this thread's one call."""
    return overrides.ARE_POSSIBLE and (_in_force.users > 0 or getattr(_thread, "is_holding", False))


@contextmanager
def for_one_call() -> Iterator[None]:
    """Put registered replacements in force for this thread, and the switch on."""
    before, _thread.is_holding = getattr(_thread, "is_holding", False), True
    try:
        with flag.at_least(flag.WARNS):
            yield
    finally:
        _thread.is_holding = before


def strictly(op: Op, native: Function, arguments: Arguments) -> Any:
    """Run the native kernel, under the strict switch if the replacements are in force."""
    with flag.at_least(flag.RAISES if are_in_force() else flag.OFF):
        return native(arguments)


def _avoiding_cudnn(op: Op, native: Function, arguments: Arguments) -> Any:
    """Only the strict switch drops cuDNN's attention, whose backward has no fixed order."""
    with suppress(RuntimeError):  # the program may allow no other kernel
        return strictly(op, native, arguments)
    return native(arguments)


def replace(op: Op, native: Function, arguments: Arguments) -> Any:
    """Run an operation's replacement, or the native kernel if it is not in force or declines.

    This handles every replaced operation, in its functional, in-place and `out=` forms.
    """
    replacement = REPLACEMENTS.get(family_of(op))
    if replacement is None or not are_in_force():
        return native(arguments)
    given = [value for name, value in typed(op, arguments).items() if name not in outs_of(op)]
    try:
        with (
            flag.at_least(flag.WARNS),
            torch._C._AutoDispatchBelowADInplaceOrView(),
            torch._C._DisableAutocast(),
        ):
            return overrides.deliver(op, arguments, replacement.kernel(*given))
    except DeclinedError:
        pass
    except (IndexError, RuntimeError, ValueError, ZeroDivisionError) as error:
        if not isinstance(error, torch.OutOfMemoryError):
            _raise_natively(native, arguments)
        raise
    return native(arguments)


def _raise_natively(native: Function, arguments: Arguments) -> None:
    """Raise PyTorch's own error if the arguments are to blame, since it has the better words."""
    try:
        native(arguments)
    except Exception as error:
        if "deterministic implementation" not in str(error):
            raise error from None
