"""The C library that sees a change to a file whoever makes it. This module builds and finds it.

The wheel's build runs this file by itself, so it imports nothing of ours.
"""

from __future__ import annotations

import hashlib
import os
import platform
import shlex
import subprocess
import sys
from pathlib import Path

SOURCES = Path(__file__).parent
_FLAGS = (
    *("-shared", "-fPIC", "-O1", "-s", "-Wl,-z,now"),
    "-fno-inline",  # keeps the buffers for paths off the stack of `write`
    # No versions of symbols, so that it also loads in a container with an older C library.
    *("-nostdlib", "-fno-stack-protector", "-U_FORTIFY_SOURCE"),
)


class UnavailableError(Exception):
    """The library cannot be had here. The message says why."""


def file_name() -> str:
    """Return the library's name, which changes with its source and with the kind of machine."""
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        raise UnavailableError("it needs Linux on x86-64 or ARM64")
    source = b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]")))
    return f"samebits-preload-{platform.machine()}-{hashlib.sha256(source).hexdigest()[:8]}.so"


def build(folder: Path) -> Path:
    """Compile the library into a folder, with the compiler that CC names or else `cc`."""
    target = folder / file_name()
    unfinished = target.with_suffix(f".{os.getpid()}")
    compiler = shlex.split(os.environ.get("CC") or "cc")
    # Before glibc 2.34, dlsym is in a library of its own.
    libraries = ["-Wl,--no-as-needed", "-l:libdl.so.2"] * (platform.libc_ver()[0] == "glibc")
    files = str(SOURCES / "preload.c"), "-o", str(unfinished)
    command = [*compiler, *_FLAGS, *files, *libraries, "-lgcc"]
    try:
        subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL)
        unfinished.replace(target)
    except FileNotFoundError as error:
        raise UnavailableError(f"there is no C compiler `{compiler[0]}`") from error
    except (OSError, subprocess.CalledProcessError) as error:
        said = getattr(error, "stderr", b"").decode(errors="replace").strip().partition("\n")[0]
        raise UnavailableError(f"the C compiler `{compiler[0]}` failed: {said or error}") from error
    return target


def find(cache: Path) -> Path:
    """Return the library that was installed, or else one built in `cache`, once it has loaded."""
    import ctypes

    places = [folder / file_name() for folder in (SOURCES, cache)]
    library = next(filter(Path.exists, places), None) or build(cache)
    if not os.path.isdir("/proc/self/fd"):
        raise UnavailableError("/proc is not mounted")
    try:
        ctypes.CDLL(str(library))
    except OSError as error:
        raise UnavailableError(f"its library does not load: {error}") from error
    return library
