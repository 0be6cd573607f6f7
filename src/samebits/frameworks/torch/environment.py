"""PyTorch's versions and the settings that bear on its numbers. Looking never starts a GPU."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, reduce

import torch

from samebits.frameworks.torch import arithmetic
from samebits.frameworks.torch.kernels.overrides import TORCH
from samebits.probe import signals
from samebits.probe.session import Session
from samebits.trace.events import Fact, Note, Scope

_OLDEST_TESTED = 2, 9
_TOO_OLD = (
    f"samebits is tested with torch 2.9 and later, and this is {torch.__version__}: it "
    "does its best, without its own kernels"
)

# Under `torch.backends`. A version has some of them, and some cannot be read once others are set.
SWITCHES: dict[str, Scope] = {
    "mkldnn.enabled": "cpu",
    "mkldnn.deterministic": "cpu",
    "cuda.matmul.allow_tf32": "gpu",
    "cuda.matmul.fp32_precision": "gpu",
    "cuda.matmul.allow_fp16_reduced_precision_reduction": "gpu",
    "cuda.matmul.allow_bf16_reduced_precision_reduction": "gpu",
    "cudnn.allow_tf32": "gpu",
    "cudnn.conv.fp32_precision": "gpu",
    "cudnn.rnn.fp32_precision": "gpu",
    "cudnn.enabled": "gpu",
    "cudnn.benchmark": "gpu",
    "cudnn.deterministic": "gpu",
}


def follow(session: Session) -> None:
    """Add PyTorch's facts to the recorded environment, and warn of a version that is too old."""
    session.describers += [_versions, _settings, _gpu]
    if TORCH < _OLDEST_TESTED and session.control:
        signals.send(session.control, f"torch{signals.WARNED}", _TOO_OLD)
    if TORCH < _OLDEST_TESTED and session.recorder is not None:
        session.recorder.once(Note(f"warning: {_TOO_OLD}"))


def switches() -> dict[str, object]:
    """Return the current value of each of `SWITCHES` that can be read."""
    found: dict[str, object] = {}
    for path in SWITCHES:
        with suppress(AttributeError, RuntimeError):
            found[path] = reduce(getattr, path.split("."), torch.backends)
    return found


@cache
def _versions() -> list[Fact]:
    facts = [
        Fact("torch", str(torch.__version__), "framework"),
        Fact("instruction set", torch.backends.cpu.get_cpu_capability(), "cpu"),
        Fact("CUDA", str(torch.version.cuda or torch.version.hip or "none"), "gpu"),
    ]
    # `show` asks CUDA for its devices, after which a forked child cannot use them.
    is_cpu_build = not (torch.version.cuda or torch.version.hip)
    built = torch.__config__.parallel_info() + (torch.__config__.show() if is_cpu_build else "")
    patterns = {
        "BLAS": (r"Math Kernel Library Version (\S+)", r"BLAS_INFO=(\w+)"),
        "oneDNN": (r"(?:MKL-DNN|oneDNN) v(\S+)",),
    }
    for name, choices in patterns.items():
        if found := next(filter(None, (re.search(choice, built) for choice in choices)), None):
            facts.append(Fact(name, "MKL " * ("Math" in found[0]) + found[1], "cpu"))
    return facts


def _settings() -> Iterator[Fact]:
    yield Fact("threads", str(torch.get_num_threads()), "cpu")
    is_deterministic = torch.are_deterministic_algorithms_enabled()
    yield Fact("deterministic algorithms", str(is_deterministic), "setting")
    invariant = f"hardware-invariant, version {arithmetic.VERSION}"
    yield Fact("arithmetic", invariant if arithmetic.is_on else "native", "setting")
    yield Fact("default dtype", str(torch.get_default_dtype()), "setting")
    for path, value in switches().items():
        yield Fact(f"torch.backends.{path}", str(value), SWITCHES[path])
    with suppress(RuntimeError):
        yield Fact("float32 matmul precision", torch.get_float32_matmul_precision(), "setting")


def _gpu() -> Iterator[Fact]:
    if not torch.cuda.is_initialized():
        yield Fact("GPU", "none in use", "gpu")
        return
    yield Fact("GPU", torch.cuda.get_device_name(), "gpu")
    with suppress(OSError), open("/proc/driver/nvidia/version", encoding="ascii") as driver:
        if found := re.search(r"\d+\.\d+(\.\d+)?", driver.readline()):
            yield Fact("GPU driver", found[0], "gpu")
    yield Fact("cuDNN", str(torch.backends.cudnn.version()), "gpu")
