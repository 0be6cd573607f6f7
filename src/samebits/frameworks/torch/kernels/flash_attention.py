"""Turns on the deterministic backward pass of flash-attn, which PyTorch's switch does not reach."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

import torch

from samebits.probe.patches import Patches

_SECOND = "flash_attn.flash_attn_interface"
_LATER = "flash_attn_interface", "flash_attn.cute.interface"
_LARGEST_HEAD = 192  # for which the later versions have a deterministic backward pass
_NO_SUCH_PASS = "this flash-attn has no deterministic backward pass for this head size or GPU"


def hold(patches: Patches) -> None:
    """Have every call act as with `deterministic=True`, whatever it passes, if it can."""

    def switch(name: str, module: Any) -> None:
        # Each autograd function keeps the argument on its context, where a property overrules it.
        argument = property(lambda context: context._samebits_can, partial(_decide, name))
        for value in vars(module).values():
            is_function = isinstance(value, type) and issubclass(value, torch.autograd.Function)
            if is_function and value.__module__ == name:
                patches.set(value._backward_cls, "deterministic", argument)

    for name in _SECOND, *_LATER:
        patches.on_import(name, partial(switch, name))
    # Transformers reads this. It also reaches compiled code, which has no real context.
    patches.set_variable("FLASH_ATTENTION_DETERMINISTIC", "1")


def _decide(module: str, context: Any, given: object) -> None:
    queries = context.to_save[0] if context.to_save and module in _LATER else None
    context._samebits_can = queries is None or (
        queries.shape[-1] <= _LARGEST_HEAD
        and not (queries.is_cuda and torch.cuda.get_device_capability(queries.device)[0] == 12)
    )
    if not context._samebits_can:
        warnings.warn(_NO_SUCH_PASS, stacklevel=2)
