"""Names modules and parameters as they are without the wrappers that distribute or compile them."""

from __future__ import annotations

import weakref
from collections import Counter

from torch import Tensor
from torch.nn import Module

# The attributes in which wrappers hold a model.
_WRAPPED = {
    "module",
    "_orig_mod",
    "_fsdp_wrapped_module",
    "_checkpoint_wrapped_module",
    "_forward_module",
    "_original_module",
}


class Names:
    """Gives each module a name that begins with its model's class, such as `GPT.blocks.0`."""

    def __init__(self) -> None:
        self._modules: dict[int, str] = {}
        self._models: dict[str, weakref.ref[Module]] = {}
        self._classes: Counter[str] = Counter()

    def of_module(self, module: Module, outer: str | None) -> tuple[str, bool]:
        """Return a module's name, and whether it is a model that has not been seen before.

        `outer` names the module that calls it, which may have made it just for this call.
        """
        if (name := self._modules.get(id(module))) is not None:
            return name, False
        name = _class_of(module)
        if is_model := next(module.parameters(), None) is not None:
            self._classes[name] += 1
            name += f" #{self._classes[name]}" * (self._classes[name] > 1)
            self._models[name] = weakref.ref(module)
        elif outer:
            name = f"{outer}.{name}"
        for path, part in module.named_modules():
            if id(part) not in self._modules:
                weakref.finalize(part, self._modules.pop, id(part), None).atexit = False
                self._modules[id(part)] = _joined(name, path)
        return self._modules[id(module)], is_model

    def of_parameters(self, model: str | None = None) -> dict[int, tuple[str, Tensor]]:
        """Return the name of each parameter of one model, or of all, by its id."""
        found: dict[int, tuple[str, Tensor]] = {}
        for name in [model] if model else list(self._models):
            if (module := self._models[name]()) is None:
                del self._models[name]
                continue
            for path, parameter in module.named_parameters():
                found.setdefault(id(parameter), (_joined(name, path), parameter))
        return found


def _joined(model: str, path: str) -> str:
    return ".".join([model, *(part for part in path.split(".") if part and part not in _WRAPPED)])


def _class_of(module: Module) -> str:
    while inner := [child for name, child in module.named_children() if name in _WRAPPED]:
        module = inner[0]
    return type(module).__name__.removeprefix("FSDP")
