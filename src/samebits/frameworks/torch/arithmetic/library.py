"""Loads the build of the C library that suits this processor."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_char_p, c_double, c_int, c_long, c_void_p
from functools import cache, lru_cache
from typing import Any, TypeVar, cast

import torch

from samebits.errors import BadValueError, SamebitsError
from samebits.frameworks.torch.arithmetic import c

F = TypeVar("F", bound=Callable[..., Any])

VARIABLE = "SAMEBITS_INSTRUCTIONS"
_SIGNATURES = {
    "contract": [c_char_p, c_int, *[c_void_p] * 4],
    "softmax": [c_int, c_long, c_long, c_int, *[c_void_p] * 3],
    "sums": [c_int, c_long, c_long, c_long, c_int, c_double, *[c_void_p] * 4],
}

address = torch._C.TensorBase.data_ptr  # `Tensor.data_ptr` is watched during a recording
thread_count = torch.get_num_threads
CPU = torch.device("cpu")
in_use: dict[torch.dtype, ctypes.CDLL] = {}
_caches: list[Any] = []


def planned(plan: F) -> F:
    """Cache a function that prepares a call of the library, until another build is chosen."""
    _caches.append(cached := lru_cache(maxsize=4096)(plan))
    return cast(F, cached)


def usable() -> list[str]:
    """List the instruction sets that this processor has builds for, from the plainest on."""
    count: int = _load("scalar", 32).usable_builds()
    return list(c.BUILDS[platform.machine()])[:count]


def choose(instructions: str | None = None) -> None:
    """Use the build for this instruction set, or for the variable's, or else the fastest."""
    names = usable()
    chosen = instructions or os.environ.get(VARIABLE) or names[-1]
    if chosen not in names:
        raise BadValueError(f"{VARIABLE} is {chosen!r}, but this processor has {', '.join(names)}")
    in_use.update({torch.float32: _load(chosen, 32), torch.float64: _load(chosen, 64)})
    for plans in _caches:
        plans.cache_clear()


@contextmanager
def one_thread() -> Iterator[None]:
    """Have PyTorch's kernels work serially. Other Python threads are not affected."""
    before, set_count = torch.get_num_threads(), _openmp().omp_set_num_threads
    set_count(1)
    try:
        yield
    finally:
        set_count(before)


@cache
def _openmp() -> ctypes.CDLL:
    pytorch = ctypes.CDLL(torch._C.__file__)  # which also finds what its libraries define
    if not hasattr(pytorch, "GOMP_parallel"):
        raise SamebitsError("hardware invariance needs a PyTorch that was built with OpenMP")
    return pytorch


@cache
def _load(instructions: str, bits: int) -> ctypes.CDLL:
    library = ctypes.CDLL(str(c.find(instructions, bits)))
    for name, types in _SIGNATURES.items():
        getattr(library, name).argtypes = types
    in_parallel = ctypes.cast(_openmp().GOMP_parallel, c_void_p)
    c_void_p.in_dll(library, "in_parallel").value = in_parallel.value
    return library
