"""Compiles samebits's C libraries."""

from __future__ import annotations

import hashlib
import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path


class UnavailableError(Exception):
    """A library cannot be had here. The message says why."""


def digest_of_sources(folder: Path) -> str:
    """Return a few characters that change with the C files in a folder."""
    source = b"".join(path.read_bytes() for path in sorted(folder.glob("*.[ch]")))
    return hashlib.sha256(source).hexdigest()[:8]


def compile_to(target: Path, arguments: Sequence[str]) -> Path:
    """Make a file with the compiler that CC names, or else with `cc`."""
    unfinished = target.with_suffix(f".{os.getpid()}")
    compiler = shlex.split(os.environ.get("CC") or "cc")
    command = [*compiler, "-o", str(unfinished), *arguments]
    try:
        subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL)
        unfinished.replace(target)
    except FileNotFoundError as error:
        raise UnavailableError(f"there is no C compiler `{compiler[0]}`") from error
    except (OSError, subprocess.CalledProcessError) as error:
        said = getattr(error, "stderr", b"").decode(errors="replace").strip().partition("\n")[0]
        raise UnavailableError(f"the C compiler `{compiler[0]}` failed: {said or error}") from error
    return target
