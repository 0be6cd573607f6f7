"""The arithmetic's C library. This module builds and finds it, and imports no framework."""

from __future__ import annotations

import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from samebits import native
from samebits.errors import SamebitsError

SOURCES = Path(__file__).parent
_FLAGS = (
    *("-shared", "-fPIC", "-O3", "-s", "-std=gnu11", "-fvisibility=hidden", "-fno-strict-aliasing"),
    "-ffp-contract=off",  # the bits depend on this one
    *("-fno-math-errno", "-fno-trapping-math"),  # these let loops be vectorised
)
_SCALAR = "-DSCALAR", "-fno-tree-vectorize", "-fno-tree-slp-vectorize"
_AVX2 = "-mavx2", "-mfma"
_AVX512 = *_AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"
_ON_ARM = {"scalar": _SCALAR, "neon": ()}
# For each kind of machine, from the plainest to the fastest.
BUILDS: dict[str, dict[str, tuple[str, ...]]] = {
    "x86_64": {"scalar": _SCALAR, "avx2": _AVX2, "avx512": _AVX512},
    "aarch64": _ON_ARM,
    "arm64": _ON_ARM,
}
_MISSING = (
    "hardware invariance needs a C library that this installation of samebits lacks. On Linux or "
    "macOS, with x86-64 or ARM64, install samebits from a wheel, or again with a C compiler at hand"
)


def find(instructions: str = "scalar", bits: int = 32) -> Path:
    """Return an installed build, or raise an error that says how to get it."""
    path = SOURCES / file_name(platform.machine(), instructions, bits)
    if not path.exists():
        raise SamebitsError(_MISSING)
    return path


def file_name(machine: str, instructions: str, bits: int) -> str:
    """Return the name of one build, which changes with the source."""
    return f"samebits-{machine}-{instructions}-{bits}-{native.digest_of_sources(SOURCES)}.so"


def build(folder: Path, machine: str = platform.machine()) -> list[Path]:
    """Compile every build for a kind of machine into a folder."""
    if machine not in BUILDS or sys.platform == "win32":
        raise native.UnavailableError("it needs Linux or macOS, on x86-64 or ARM64")

    def build_one(instructions: str, bits: int) -> Path:
        flags = *_FLAGS, *BUILDS[machine][instructions], f"-DBITS={bits}"
        sources = map(str, sorted(SOURCES.glob("*.c")))
        target = folder / file_name(machine, instructions, bits)
        return native.compile_to(target, [*flags, *sources, "-lm"])

    with ThreadPoolExecutor() as pool:
        return list(pool.map(build_one, *zip(*product(BUILDS[machine], (32, 64)), strict=True)))
