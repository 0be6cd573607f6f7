"""The C library that sees a change to a file whoever makes it. This module builds and finds it."""

from __future__ import annotations

import os
import platform
import sys
from pathlib import Path

from samebits.native import UnavailableError, compile_to, digest_of_sources

SOURCES = Path(__file__).parent
_FLAGS = (
    *("-shared", "-fPIC", "-O1", "-s", "-Wl,-z,now"),
    "-fno-inline",  # keeps the buffers for paths off the stack of `write`
    # No versions of symbols, so that it also loads in a container with an older C library.
    *("-nostdlib", "-fno-stack-protector", "-U_FORTIFY_SOURCE"),
)


def file_name() -> str:
    """Return the library's name, which changes with its source and with the kind of machine."""
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        raise UnavailableError("it needs Linux on x86-64 or ARM64")
    return f"samebits-preload-{platform.machine()}-{digest_of_sources(SOURCES)}.so"


def build(folder: Path) -> list[Path]:
    """Compile the library into a folder, and list the one file."""
    # Before glibc 2.34, dlsym is in a library of its own.
    libraries = ["-Wl,--no-as-needed", "-l:libdl.so.2"] * (platform.libc_ver()[0] == "glibc")
    source = str(SOURCES / "preload.c")
    return [compile_to(folder / file_name(), [*_FLAGS, source, *libraries, "-lgcc"])]


def find(cache: Path) -> Path:
    """Return the library that was installed, or else one built in `cache`, once it has loaded."""
    import ctypes

    places = [folder / file_name() for folder in (SOURCES, cache)]
    library = next(filter(Path.exists, places), None) or build(cache)[0]
    if not os.path.isdir("/proc/self/fd"):
        raise UnavailableError("/proc is not mounted")
    try:
        ctypes.CDLL(str(library))
    except OSError as error:
        raise UnavailableError(f"its library does not load: {error}") from error
    return library
