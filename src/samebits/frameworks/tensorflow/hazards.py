"""The operations that TensorFlow refuses on a GPU under `enable_op_determinism`.

They were read from the error messages in version 2.21, and none has been run on a GPU.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from samebits.frameworks.arrays.rows import Origin
from samebits.probe.recorder import Recorder
from samebits.trace.events import Hazard

_ATOMIC = "its kernel adds atomically"
_ALWAYS = (
    "AdjustContrastv2",
    "Bincount",
    "CropAndResizeGradBoxes",
    "CropAndResizeGradImage",
    "DenseBincount",
    "Dilation2DBackpropFilter",
    "Dilation2DBackpropInput",
    "FakeQuantWithMinMaxVarsGradient",
    "FakeQuantWithMinMaxVarsPerChannelGradient",
    "MaxPoolGradWithArgmax",
    "ResizeNearestNeighborGrad",
    "SparseTensorDenseMatMul",
)
_NORMALISERS = "FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3"
_POOLS = "MaxPoolGrad", "MaxPoolGradV2", "MaxPool3DGrad"
SUSPECTS = {*_ALWAYS, *_NORMALISERS, *_POOLS, "Svd"}


def why_refused(
    op: str, attribute: Callable[[str], Any], inputs: Sequence[Any], under_xla: bool
) -> str | None:
    """Return why this operation would be refused, or None. `attribute` looks one up by name."""
    if op in _NORMALISERS and not attribute("is_training"):
        return "batch normalisation is differentiated outside training"
    if op in _POOLS and under_xla:
        return "XLA compiles it"
    if op == "Svd" and inputs[0].shape.rank and inputs[0].shape[-1] == 1:
        return "the matrix has one column"
    return _ATOMIC if op in _ALWAYS else None


class Forecast:
    """The count of calls that would be refused, which is written as the trace closes."""

    def __init__(self) -> None:
        self._calls: Counter[tuple[int, str]] = Counter()
        self._recorder: Recorder | None = None

    def count(self, recorder: Recorder, origin: Origin, why: str) -> None:
        """Count one such call at its site."""
        if recorder is not self._recorder:
            self._recorder, self._calls = recorder, Counter()
            recorder.closing_events.append(self._events)
        op, where, phase, module = origin
        self._calls[recorder.site(op, "op", where, module, phase), why] += 1

    def _events(self) -> Iterator[Hazard]:
        for (site, why), calls in self._calls.items():
            yield Hazard(site, calls, "possibly", "raises", False, False, why)
