"""Reads a pickle as plain data. Nothing in it is imported or called."""

from __future__ import annotations

import math
import pickle
import re
from collections.abc import Mapping
from typing import IO, Any, ClassVar

from samebits.trace import digest

# What `torch.save` wrote before it used archives, and still writes for a tensor in a plain pickle.
_TORCH_MAGIC = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)
_PIECE = 1 << 20


class Object:
    """Stands in for every class and function that a pickle names, and for what they make."""

    name = ""

    def __new__(cls, *args: Any, **kwargs: Any) -> Object:
        """Keep the arguments, however the pickle makes it."""
        made = super().__new__(cls)
        vars(made).update(args=[*args, *kwargs.values()], state=None, items={}, elements=[])
        return made

    args: list[Any]
    state: Any
    items: dict[Any, Any]
    elements: list[Any]

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def __call__(self, *args: Any) -> Object:  # noqa: D102
        return Object(self, *args)

    def extend(self, elements: list[Any]) -> None:
        """Take the elements of a kind of list."""
        self.elements += elements

    def __repr__(self) -> str:
        return f"{self.name}{self.args}"


class _Reader(pickle._Unpickler):
    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def __init__(self, file: IO[bytes], storages: Mapping[str, int]) -> None:
        super().__init__(file, encoding="latin-1")
        self._file, self._storages = file, storages
        self._classes: dict[str, type[Object]] = {}

    def find_class(self, module: str, name: str) -> Any:
        if name in ("set", "frozenset") and module.strip("_").startswith("builtin"):
            return frozenset
        return self._classes.setdefault(name, type(name, (Object,), {"name": name}))

    def persistent_load(self, identifier: Any) -> Any:
        if not (isinstance(identifier, tuple) and identifier[2] in self._storages):
            return None
        return identifier[1], self._storages[identifier[2]].to_bytes(8, "little")

    def _build(self) -> None:
        pickle._Unpickler.dispatch[pickle.BUILD[0]](self)  # type: ignore[arg-type]
        if getattr(made := self.stack[-1], "name", "") == "NumpyArrayWrapper":
            made.state = self._joblib_array(made.state)

    def _joblib_array(self, about: dict[str, Any]) -> object:
        """joblib puts an array's bytes between the opcodes."""
        code, state = about["dtype"].args[0], about["dtype"].state
        if code.startswith("O"):
            return load(self._file)
        if about.get("numpy_array_alignment_bytes"):
            self._file.read(self._file.read(1)[0])
        left = math.prod(about["shape"]) * (state[5] if state[5] > 0 else int(code[1:]))
        hasher = digest.Hasher()
        while left and (piece := self._file.read(min(left, _PIECE))):
            hasher.update(piece)
            left -= len(piece)
        return code, about["shape"], hasher.intdigest().to_bytes(8, "little")

    dispatch[pickle.BUILD[0]] = _build


def is_pickle(start: bytes) -> bool:
    """Tell whether a file that begins so may be a pickle."""
    return bool(re.match(rb"\x80[\x02-\x05]", start))


def is_old_checkpoint(start: bytes) -> bool:
    """Tell whether these bytes are in PyTorch's older format, which names storages by address."""
    return start.startswith(_TORCH_MAGIC)


def load(file: IO[bytes], storages: Mapping[str, int] | None = None) -> object:
    """Read one pickle, given the digests of a checkpoint's storages. It can raise any error."""
    return _Reader(file, storages or {}).load()
