"""Reads classes and attributes without running any code of theirs."""

from __future__ import annotations

import os
import struct
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

_POINTER = struct.calcsize("P")
# Wherever they are installed. `datasets` is not here, since users have modules of that name.
_NEVER_USERS = {
    *("jax", "jaxlib", "keras", "samebits", "tensorflow", "torch", "lightgbm", "networkx", "numpy"),
    *("optuna", "pandas", "polars", "pyarrow", "scipy", "sklearn", "tokenizers", "xgboost"),
}


def of_class(cls: type, name: str) -> Any:
    """Read one of `type`'s own attributes of a class, whatever its metaclass does."""
    return vars(type)[name].__get__(cls)


def module_of(cls: type) -> str:
    """Return the name of the module that defines a class."""
    with suppress(AttributeError):
        if type(module := of_class(cls, "__module__")) is str:
            return module
    return ""


def name_of(cls: type) -> str:
    """Return a class's name."""
    return str(of_class(cls, "__name__"))


def is_users(cls: type) -> bool:
    """Tell whether a class comes neither from an installed package nor from Python itself."""
    module = module_of(cls)
    if module.partition(".")[0] in _NEVER_USERS:
        return False
    file = None
    with suppress(KeyError, AttributeError):
        file = object.__getattribute__(sys.modules[module], "__dict__").get("__file__")
    if type(file) is not str:  # a notebook, a compiled module, or a script under `runpy`
        package = module.partition(".")[0]
        if package != module and package in sys.modules:
            file = object.__getattribute__(sys.modules[package], "__dict__").get("__file__")
        if type(file) is not str:
            return package not in sys.stdlib_module_names
    is_pythons = file.startswith(os.path.dirname(os.__file__) + os.sep)
    return not (is_pythons or "site-packages" in file or "dist-packages" in file)


class Layout:
    """Where the instances of one class keep their attributes."""

    def __init__(self, cls: type) -> None:
        spaces: list[Mapping[str, Any]] = [
            of_class(base, "__dict__") for base in of_class(cls, "__mro__")
        ]
        self.names = {name for space in spaces for name in space}
        self._slots = [
            (name, member)
            for space in spaces
            if "__slots__" in space
            for name, member in space.items()
            if type(member) is MemberDescriptorType
        ]
        self._caches = {
            name
            for space in spaces
            for name, member in space.items()
            if type(member) is cached_property
        }
        getters = (space.get("__dict__") for space in spaces)
        plain = (GetSetDescriptorType, MemberDescriptorType)
        self._dict: Any = next((getter for getter in getters if type(getter) in plain), None)
        pointers = sum(of_class(cls, name) > 0 for name in ("__dictoffset__", "__weakrefoffset__"))
        explained = object.__basicsize__ + _POINTER * (len(self._slots) + pointers)
        hides_dict = self._dict is None and of_class(cls, "__dictoffset__") != 0
        self.has_hidden_state: bool = hides_dict or of_class(cls, "__basicsize__") > explained

    def attributes(self, value: object) -> dict[str, Any]:
        """Return an instance's attributes, but for cached properties."""
        found = {} if self._dict is None else dict.copy(self._dict.__get__(value))
        for name, slot in self._slots:
            with suppress(AttributeError):
                found[name] = slot.__get__(value)
        return {
            name: x for name, x in found.items() if type(name) is str and name not in self._caches
        }


def state_of(value: object) -> dict[str, Any]:
    """Return the `__dict__` of a library's object, past a subclass's `__getattribute__`."""
    state: dict[str, Any] = object.__getattribute__(value, "__dict__")
    return state
