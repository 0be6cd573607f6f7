"""What a process can tell of its machine, its libraries and its settings."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache

from samebits.probe import sites
from samebits.trace.events import Fact, Scope

Describer = Callable[[], Iterable[Fact]]

# The only variables that a trace ever holds.
VARIABLES: dict[Scope, tuple[str, ...]] = {
    "cpu": (
        "ATEN_CPU_CAPABILITY",
        "OMP_NUM_THREADS",
        "OMP_DYNAMIC",
        "MKL_NUM_THREADS",
        "MKL_DYNAMIC",
        "MKL_CBWR",
        "MKL_ENABLE_INSTRUCTIONS",
        "OPENBLAS_NUM_THREADS",
        "OPENBLAS_CORETYPE",
        "ONEDNN_MAX_CPU_ISA",
        "DNNL_MAX_CPU_ISA",
        "ONEDNN_DEFAULT_FPMATH_MODE",
        "NPY_DISABLE_CPU_FEATURES",
    ),
    "gpu": (
        "CUBLAS_WORKSPACE_CONFIG",
        "NVIDIA_TF32_OVERRIDE",
        "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
        "NCCL_ALGO",
        "NCCL_PROTO",
    ),
    "program": ("PYTHONHASHSEED", "WORLD_SIZE"),
}


class Environment:
    def __init__(self, frameworks: list[Describer]) -> None:
        self._frameworks = frameworks
        self._known: dict[str, str] = {}

    def news(self) -> list[Fact]:
        """What is not yet known, or no longer as it was."""
        facts: dict[str, Fact] = {}
        own: list[Describer] = [_variables, _machine, _numpy_blas, _libraries]
        for describe in self._frameworks + own:
            with suppress(Exception):  # a fact fewer is no reason to lose the recording
                for fact in describe():
                    facts.setdefault(fact.name, fact)
        news = [fact for fact in facts.values() if self._known.get(fact.name) != fact.value]
        self._known.update((fact.name, fact.value) for fact in news)
        return news


def _variables() -> Iterator[Fact]:
    for scope, names in VARIABLES.items():
        yield from (Fact(name, os.environ.get(name, "unset"), scope) for name in names)


@cache
def _machine() -> list[Fact]:
    system = os.uname() if hasattr(os, "uname") else None
    architecture = system.machine if system else os.environ.get("PROCESSOR_ARCHITECTURE", "")
    processor = _processor() or os.environ.get("PROCESSOR_IDENTIFIER") or architecture
    facts = [
        Fact("processor", processor, "cpu"),
        Fact("python", sys.version.split()[0], "library"),
        Fact("platform", f"{sys.platform} {architecture}", "cpu"),
    ]
    with suppress(AttributeError, ValueError, OSError):
        facts.append(Fact("C library", os.confstr("CS_GNU_LIBC_VERSION") or "", "cpu"))
    return facts


def _processor() -> str | None:
    with suppress(OSError), open("/proc/cpuinfo", encoding="ascii", errors="replace") as lines:
        named = (line for line in lines if line.startswith(("model name", "CPU part")))
        return next(named, "").partition(":")[2].strip()
    return None


def _numpy_blas() -> Iterator[Fact]:
    if config := getattr(sys.modules.get("numpy.__config__"), "CONFIG", None):
        blas = config["Build Dependencies"]["blas"]
        yield Fact("NumPy's BLAS", f"{blas['name']} {blas['version']}", "library")


def _libraries() -> Iterator[Fact]:
    for name in [name for name in list(sys.modules) if "." not in name]:
        # Not `getattr`, which would wake a lazy module.
        try:
            names = object.__getattribute__(sys.modules[name], "__dict__")
        except (AttributeError, KeyError):
            continue
        version, file = names.get("__version__"), names.get("__file__")
        is_known = isinstance(version, str) and isinstance(file, str)
        if is_known and sites.owners[file][0] in (sites.LIBRARY, sites.FRAMEWORK):
            yield Fact(name, str(version), "library")
