"""The calls by which training libraries seed every global generator."""

from __future__ import annotations

import sys
from types import FunctionType, ModuleType

from samebits.causes.unseeded_rng import GLOBAL

_SEEDED = "random", "numpy", "torch"  # by each of the next
_SEEDERS = {
    "lightning": "lightning.seed_everything(0, workers=True)",
    "pytorch_lightning": "pytorch_lightning.seed_everything(0, workers=True)",
    "transformers": "transformers.set_seed(0)",
    "accelerate": "accelerate.utils.set_seed(0)",
    "torch_geometric": "torch_geometric.seed_everything(0)",
}


def seeder_of(generator: str) -> str | None:
    """Return the call by which the program's training library seeds this generator, or None.

    It looks at what is imported, so it works only in the program's process.
    """
    if generator.removeprefix(GLOBAL) not in _SEEDED or "torch" not in sys.modules:
        return None
    loaded = [package for package in _SEEDERS if package in sys.modules]
    named = _named_by_script() if loaded[1:] else set()  # they import each other
    return next((_SEEDERS[p] for p in sorted(loaded, key=lambda p: p not in named)), None)


def _named_by_script() -> set[str]:
    values = list(vars(sys.modules["__main__"]).values())
    modules = [value.__name__ for value in values if type(value) is ModuleType]
    modules += [str(v.__module__) for v in values if issubclass(type(v), (type, FunctionType))]
    return {module.partition(".")[0] for module in modules}


def caveat_of(call: str) -> str:
    """Return what to add to the advice to make a library's seeding call, or an empty string."""
    if call == _SEEDERS["transformers"]:
        return "; a `Trainer` applies its `seed` only once it is made, after the model is built"
    return ", and so before the model is built" * (call in _SEEDERS.values())
