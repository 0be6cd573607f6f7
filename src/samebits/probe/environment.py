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

# With the few that adapters add, the only variables that a trace ever holds.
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
    """The facts about a process's surroundings that its trace has been given so far."""

    def __init__(self, frameworks: list[Describer]) -> None:
        self._frameworks = frameworks
        self._known: dict[str, str] = {}

    def new_facts(self) -> list[Fact]:
        """Return the facts that are new, or have changed, since the last call."""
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
        version, owner = _attribute(name, "__version__"), _owner(name)
        if version and owner in (sites.LIBRARY, sites.FRAMEWORK):
            yield Fact(name, version, "library")


def users_files() -> list[str]:
    """Return the paths of the user's own modules that have been imported.

    One that runs no operation may still hold a setting.
    """
    names = list(sys.modules)
    others = {name for name in names if "." not in name and _owner(name) not in (sites.USER, None)}
    own = (name for name in names if name.partition(".")[0] not in others)
    files = (sites.owners[file] for name in own if (file := _attribute(name, "__file__")))
    return [path for owner, path in files if owner is sites.USER and path.endswith(".py")]


def _owner(module: str) -> str | None:
    return sites.owners[file][0] if (file := _attribute(module, "__file__")) else None


def _attribute(module: str, name: str) -> str | None:
    try:  # not `getattr`, which would wake a lazy module
        value = object.__getattribute__(sys.modules[module], "__dict__").get(name)
    except (AttributeError, KeyError):
        return None
    return str(value) if isinstance(value, str) else None
