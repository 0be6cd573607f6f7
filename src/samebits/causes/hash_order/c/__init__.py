"""The C library that hashes by serial number several times as fast as Python does."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

_FOLDER = os.path.dirname(__file__)
_NAME = f"samebits-serials-{os.uname().machine}.so" if sys.platform == "linux" else None
INSTALLED = _NAME and os.path.join(_FOLDER, _NAME)


def build(folder: Path) -> list[Path]:
    """Compile the library into a folder, and list the one file."""
    from samebits.native import UnavailableError, compile_to

    if _NAME is None:
        raise UnavailableError("it needs Linux")
    flags = "-shared", "-fPIC", "-O2", "-s", "-nostdlib", "-fno-stack-protector"
    return [compile_to(folder / _NAME, [*flags, os.path.join(_FOLDER, "serials.c")])]
