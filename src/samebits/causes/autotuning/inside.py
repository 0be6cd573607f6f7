"""Decides whether a tuner may time its kernels, and holds Triton's, which is no framework's."""

from __future__ import annotations

from math import inf
from typing import Any

from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.probe.sites import Where

CAUSE = "autotuning"
CUDNN, TRITON, INDUCTOR = "cudnn.benchmark", "triton.autotune", "Inductor's autotuner"


class Inside:
    """Sights each tuner. One that is held takes the first of its kernels that works."""

    def __init__(self, session: Session) -> None:
        self._session = session
        session.patches.on_import("triton.runtime.autotuner", self._hook_triton)

    def holds(self, source: str, where: Where) -> bool:
        """Record that a line lets a tuner choose, and tell whether to stop that."""
        self._session.sight(CAUSE, source, where)
        return self._session.holds(CAUSE, source, where)

    def _hook_triton(self, module: Any) -> None:
        def run(original: Function, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
            # A choice from the disk would hide the timing from a check, and defeat the pin.
            tuner.cache_results, tuner._samebits_has_chosen = False, False
            return original(tuner, *args, **kwargs)

        def time(original: Function, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not self.holds(TRITON, _definition_of(tuner)):
                return original(tuner, *args, **kwargs)
            if tuner._samebits_has_chosen:
                return [inf] * 3
            times = original(tuner, *args, **kwargs)  # infinite if the GPU has no room for it
            times = times if isinstance(times, (list, tuple)) else [times]
            tuner._samebits_has_chosen = times[0] < inf
            return list(times)

        self._session.patches.wrap(module.Autotuner, "run", run)
        self._session.patches.wrap(module.Autotuner, "_bench", time)


def _definition_of(tuner: Any) -> Where:
    """Return the line of the decorators of a kernel of the user's, or else that of its launch."""
    code = tuner.base_fn.__code__
    own = sites.locate_among([(code.co_filename, code.co_firstlineno)])
    return own if own.file else sites.locate()
