"""Tries the table of hazards, the kernels and the digest on a GPU, or in the rehearsal."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from samebits.frameworks.torch import digest, kernels
from samebits.frameworks.torch.cuda import buffer, rehearsal, samples
from samebits.frameworks.torch.cuda.hazards import HAZARDS, Hazard
from samebits.frameworks.torch.kernels import flag
from samebits.probe.patches import Patches

_REPEATS = 12
_REFUSAL = "does not have a deterministic implementation"
_CLOSE = 1e-3  # of the largest value, in float32


class Result(NamedTuple):
    """What was tried, and what came of it."""

    name: str
    value: str
    is_fault: bool = False


def examine(device: str) -> Iterator[Result]:
    """Yield a result for the digest and for each row that has a sample. A CPU rehearses."""
    with closing(Patches()) as patches, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if device == "cpu":
            rehearsal.begin(patches)
        yield _attempt("the digest", lambda: _try_digest(device))
        tried = [row for row in HAZARDS if row.call in samples.MAKERS | samples.OF_CUDNN]
        yield from (_attempt(row.call, lambda row=row: _try_row(row, device)) for row in tried)  # type: ignore[misc]
        rest = [row.call for row in HAZARDS if row not in tried]
        yield Result("rows with no trial", f"{len(rest)} of {len(HAZARDS)}: {'; '.join(rest)}")


def _attempt(name: str, trial: Callable[[], tuple[list[str], list[str]]]) -> Result:
    try:
        seen, wrong = trial()
    except Exception as error:
        seen, wrong = [], [f"{type(error).__name__}: {error}".partition("\n")[0]]
    return Result(name, "; ".join(wrong + seen), bool(wrong))


def _try_digest(device: str) -> tuple[list[str], list[str]]:
    digests, slow, wrong = buffer.Buffer(), list[str](), []
    digests.on_fallback = slow.append
    for dtype in torch.bool, torch.half, torch.float, torch.cdouble:
        whole = torch.randn(8, 30, 50).relu().to(dtype)
        there = whole.to(device)
        for part in lambda x: x, lambda x: x.movedim(0, -1), lambda x: x[1:, :, ::3]:
            if int(digests.add(part(there), 0)) != int(digests.add(part(whole).contiguous(), 0)):  # type: ignore[no-untyped-call]
                wrong.append(f"it is not the CPU's for {dtype}")
    how = f"made without Triton, more slowly ({slow[0]})" if slow else "agrees with the CPU's"
    return [] if wrong else [how], list(dict.fromkeys(wrong))


def _try_row(row: Hazard, device: str) -> tuple[list[str], list[str]]:
    """Return what was observed, and what of that goes against the table."""
    call = samples.sample(row.call, device)
    native, distinct = _repeated(call)
    seen, wrong = ["varies" if distinct > 1 else "did not vary"], []
    try:
        with flag.at_least(flag.RAISES):
            under_flag = "fixed" if _repeated(call)[1] == 1 else "silent"
    except RuntimeError as error:
        if _REFUSAL not in str(error):
            raise
        under_flag = "raises"
    # A race that the flag leaves may fail to show.
    if under_flag != row.under_flag and (under_flag, row.under_flag) != ("fixed", "silent"):
        wrong.append(f"under PyTorch's flag it is `{under_flag}`, and not `{row.under_flag}`")
    with closing(Patches()) as patches:
        kernels.use(patches)
        ours, distinct = _repeated(call)
    if distinct > 1:
        wrong.append(f"under samebits.deterministic() it gave {distinct} results")
    if row.call not in samples.WITH_TIES and not all(map(_is_close, ours, native)):
        wrong.append("under samebits.deterministic() it is far from the native result")
    return seen, wrong


def _repeated(call: tuple[Any, ...]) -> tuple[list[Tensor], int]:
    """Return a call's values and gradients, and how many different ones its repeats gave."""
    results = [_values_and_gradients(*call) for _ in range(_REPEATS)]
    return results[0], len({tuple(int(digest.of_tensor(t)) for t in each) for each in results})


def _values_and_gradients(function: Callable[..., Any], *args: Tensor) -> list[Tensor]:
    outputs = tree_leaves(function(*args))
    if roots := [output for output in outputs if output.requires_grad]:
        chance = torch.Generator().manual_seed(0)
        slopes = [torch.randn(root.shape, generator=chance).to(root) for root in roots]
        inputs = [arg for arg in args if arg.requires_grad]
        outputs += torch.autograd.grad(roots, inputs, slopes, allow_unused=True)
    return [output.detach().cpu() for output in outputs if output is not None]


def _is_close(ours: Tensor, native: Tensor) -> bool:
    a, b = ours.to_dense().double(), native.to_dense().double()
    return a.shape == b.shape and bool((a - b).abs().max() <= _CLOSE * b.abs().max())
