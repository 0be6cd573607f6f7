"""The 64-bit hash behind every digest.

xxh3 where the program's interpreter can load it. Under another Python version than samebits was
installed for, the standard library's SHA-1 stands in; a trace names which one it used.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from importlib import machinery, util
from types import ModuleType
from typing import Any

XXHASH_FOLDER = "SAMEBITS_XXHASH"


def xxhash_folders() -> list[str]:
    """Return the folders of our own copy of xxhash, which need not be on the program's path."""
    if XXHASH_FOLDER in os.environ:
        return [os.environ[XXHASH_FOLDER]]
    package = util.find_spec("xxhash")
    return list(package.submodule_search_locations or []) if package else []


def _load_xxhash() -> ModuleType | None:
    # Loaded under a private name, so that `import xxhash` in the program means what it did.
    name = "samebits.trace._xxhash"
    spec = machinery.PathFinder.find_spec(name, xxhash_folders())
    if spec is None or spec.loader is None:
        return None
    try:
        module = util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except ImportError:
        return None
    sys.modules.pop(name, None)
    return module


class _Sha1:
    def __init__(self, data: bytes | memoryview = b"") -> None:
        import hashlib

        self._hash = hashlib.sha1(data, usedforsecurity=False)
        self.update = self._hash.update

    def intdigest(self) -> int:
        return int.from_bytes(self._hash.digest()[:8], "little")


def _sha1(data: bytes | memoryview) -> int:
    return _Sha1(data).intdigest()


_xxhash = _load_xxhash()
NAME = "xxh3" if _xxhash else "sha1"
Hasher: Callable[[], Any] = _xxhash.xxh3_64 if _xxhash else _Sha1
of_bytes: Callable[[bytes | memoryview], int] = _xxhash.xxh3_64_intdigest if _xxhash else _sha1


def of_values(values: object) -> int:
    """Digest numbers, strings and nests of them, whose `repr` is the same in every run."""
    return of_bytes(repr(values).encode())


MIXER = 0x9E3779B97F4A7C15


def of_call(arguments: int, inputs: list[int]) -> int:
    """Identify a call by its plain arguments and its inputs' digests; see `Rows.call`."""
    mixed = 0
    for position, content in enumerate(inputs):
        mixed += content * (2 * position + 1)
    return (arguments + mixed * MIXER) & 0xFFFFFFFFFFFFFFFF
