"""Puts back what calling a model changes: tensors, modules' attributes and random state."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module


class Keeper:
    def __init__(self) -> None:
        self.modules: dict[Module, tuple[dict[str, Any], ...]] = {}
        self._values: dict[int, tuple[torch.UntypedStorage, torch.UntypedStorage]] = {}
        self._generators: dict[object, Callable[[], object]] = {}
        self._keep_random("torch", torch.get_rng_state, torch.set_rng_state)
        self._keep_random("random", random.getstate, random.setstate)
        if torch.cuda.is_initialized():
            self._keep_random("cuda", torch.cuda.get_rng_state_all, torch.cuda.set_rng_state_all)
        if numpy := sys.modules.get("numpy.random"):
            self._keep_random("numpy", numpy.get_state, numpy.set_state)

    def before_call(self, root: Module, *ignored: object) -> None:
        for module in root.modules() if root not in self.modules else ():
            # A lazy module changes its class as it is built, which cannot be undone.
            is_lazy = any(map(torch.nn.parameter.is_lazy, module.parameters(recurse=False)))
            if module not in self.modules and not is_lazy:
                self.modules[module] = (
                    dict(vars(module)),
                    dict(module._buffers),
                    dict(module._parameters),
                )
                for buffer in module.buffers(recurse=False):  # compiled code writes them unseen
                    if buffer.layout == torch.strided and not torch.nn.parameter.is_lazy(buffer):
                        self.before_write(buffer)

    def before_write(self, tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        if storage._cdata not in self._values:
            with torch._C._DisableTorchDispatch():
                self._values[storage._cdata] = storage, storage.clone()

    def before_draw(self, generator: torch.Generator) -> None:
        self._keep_random(generator._cdata, generator.get_state, generator.set_state)  # type: ignore[attr-defined]

    def restore_model(self) -> None:
        for storage, values in self._values.values():
            storage.copy_(values)
        for module, (attributes, buffers, parameters) in self.modules.items():
            is_training = module.training  # a remedy's business
            for table, before in (
                (vars(module), attributes),
                (module._buffers, buffers),
                (module._parameters, parameters),
            ):
                table.clear()
                table.update(before)
            module.training = is_training

    def restore_randomness(self) -> None:
        for restore in self._generators.values():
            restore()

    def restore_all(self) -> None:
        self.restore_model()
        self.restore_randomness()
        for module, (attributes, *_) in self.modules.items():
            module.training = attributes["training"]

    def _keep_random(
        self, key: object, get: Callable[[], Any], put: Callable[[Any], object]
    ) -> None:
        if key not in self._generators:
            self._generators[key] = partial(put, get())
