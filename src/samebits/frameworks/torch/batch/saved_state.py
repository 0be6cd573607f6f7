"""Puts back what calling a model changes: tensors, modules' attributes and random state."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from samebits.errors import SamebitsError
from samebits.frameworks.torch.digest import is_dense

_STANDARD_ATTRIBUTES = frozenset(vars(Module()))


class SavedState:
    """The state of a model and of the random generators, each part saved before it changes."""

    def __init__(self) -> None:
        self.modules: dict[Module, list[tuple[Any, dict[str, Any]]]] = {}
        self._aliases: list[tuple[Tensor, Tensor]] = []
        self._lists: list[tuple[list[Any], list[Any]]] = []
        self._modes: dict[Module, bool] = {}
        self._values: dict[int, tuple[torch.UntypedStorage, torch.UntypedStorage]] = {}
        self._generators: dict[object, Callable[[], object]] = {}
        self._save_generator("torch", torch.get_rng_state, torch.set_rng_state)
        self._save_generator("random", random.getstate, random.setstate)
        if torch.cuda.is_initialized():
            self._save_generator("cuda", torch.cuda.get_rng_state_all, torch.cuda.set_rng_state_all)
        if numpy := sys.modules.get("numpy.random"):
            self._save_generator("numpy", numpy.get_state, numpy.set_state)

    def before_call(self, root: Module, *ignored: object) -> None:
        """Save a module and those inside it, once each. This also serves as a forward pre-hook."""
        for module in root.modules() if root not in self.modules else ():
            if module not in self.modules:
                with torch._C._DisableTorchDispatch():
                    self._save_module(module)

    def _save_module(self, module: Module) -> None:
        buffers = list(module.buffers(recurse=False))
        tensors = [*module.parameters(recurse=False), *buffers]
        if any(map(torch.nn.parameter.is_lazy, tensors)):
            raise SamebitsError(
                f"building a {type(module).__name__} cannot be undone: call the model once first"
            )
        own = [value for name, value in vars(module).items() if name not in _STANDARD_ATTRIBUTES]
        tables = [vars(module), module._buffers, module._parameters]
        tables += [value for value in own if isinstance(value, dict)]
        self.modules[module] = [(table, dict(table.items())) for table in tables]
        self._lists += [(value, list(value)) for value in own if isinstance(value, list)]
        self._modes[module] = module.training
        self._aliases += [(tensor, tensor.data) for tensor in tensors if is_dense(tensor)]
        for buffer in filter(is_dense, buffers):  # compiled code writes them unseen
            self.before_write(buffer)

    def before_write(self, tensor: Tensor) -> None:
        """Save the whole storage of a tensor, unless it is saved already."""
        storage = tensor.untyped_storage()
        if storage._cdata not in self._values:
            with torch._C._DisableTorchDispatch():
                self._values[storage._cdata] = storage, storage.clone()

    def before_draw(self, generator: torch.Generator) -> None:
        """Save the state of a generator, unless it is saved already."""
        self._save_generator(generator._cdata, generator.get_state, generator.set_state)  # type: ignore[attr-defined]

    def restore_model(self) -> None:
        """Put back the saved tensors and the modules' attributes, except `training`."""
        for storage, values in self._values.values():
            if storage.nbytes() != values.nbytes():
                storage.resize_(values.nbytes())
            storage.copy_(values)
        for tensor, alias in self._aliases:
            if not tensor.is_set_to(alias):  # after `.data =` or `resize_`
                tensor.data = alias
        for items, items_before in self._lists:
            items[:] = items_before
        for table, before in chain.from_iterable(self.modules.values()):
            # A scripted module's tables are no dicts, and can do little more than this.
            now = dict(table.items())
            for name in (before.keys() | now.keys()) - {"training"}:  # a remedy may have set that
                if name not in before:
                    del table[name]
                elif name not in now or now[name] is not before[name]:
                    table[name] = before[name]

    def restore_randomness(self) -> None:
        """Put every saved generator back to its first state."""
        for restore in self._generators.values():
            restore()

    def restore_all(self) -> None:
        """Put back the model, the generators and each module's training mode."""
        self.restore_model()
        self.restore_randomness()
        for module, is_training in self._modes.items():
            module.training = is_training

    def _save_generator(
        self, key: object, get: Callable[[], Any], put: Callable[[Any], object]
    ) -> None:
        if key not in self._generators:
            self._generators[key] = partial(put, get())
