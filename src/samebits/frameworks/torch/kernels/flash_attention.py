"""Turns on the deterministic backward pass of flash-attn, which PyTorch's switch does not reach."""

from __future__ import annotations

from typing import Any

from samebits.probe.patches import Patches

_MODULES = "flash_attn.flash_attn_interface", "flash_attn_interface", "flash_attn.cute.interface"


def hold(patches: Patches) -> None:
    """Have every call act as with `deterministic=True`, whatever it passes."""

    def switch(module: Any) -> None:
        # Each autograd function keeps the argument on its context, where a property overrules it.
        for value in vars(module).values():
            if isinstance(value, type) and (context := vars(value).get("_backward_cls")):
                always = property(lambda context: True, lambda context, given: None)
                patches.set(context, "deterministic", always)

    for name in _MODULES:
        patches.on_import(name, switch)
    # Transformers reads this. It also reaches compiled code, which has no real context.
    patches.set_variable("FLASH_ATTENTION_DETERMINISTIC", "1")
