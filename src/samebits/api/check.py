"""`samebits.check`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from samebits.api.modes import applying
from samebits.diagnose.planner import Options
from samebits.errors import BadValueError
from samebits.report.fields import UNKNOWN
from samebits.report.model import Report
from samebits.workflows.check import check_function

_BLIND_SPOTS = (
    "one process cannot reveal hash-order, thread-count, fs-order, persistent-state, the process "
    "id as a seed, or unseeded-rng in a global generator or in one made before the call: use "
    "`samebits check` on the whole program for those, and to protect the files that it writes"
)
_CARRIED_OVER = (
    "whatever the function uses up outside itself, such as a private generator or an iterator, "
    "carries over from one call to the next: create it inside the function"
)


def check(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    runs: int = 2,
    ignore_output: Sequence[str] = (),
) -> Report:
    """Call `fn(*args, **kwargs)` several times in this process, and explain any difference.

    Every call starts from the present global random state, which is left as it was. Models and
    optimizers that `fn` changes must be built inside it. `ignore_output` has globs for files and
    variables that are not to be compared, and "-" for the printed text.
    """
    if not callable(fn):
        raise BadValueError(f"check() needs a function to call, not a {type(fn).__name__}")
    if inspect.isgeneratorfunction(fn) or inspect.iscoroutinefunction(fn):
        raise BadValueError(
            "check() needs a function that does its work when called, not a generator or a "
            "coroutine"
        )
    if not isinstance(runs, int) or runs < 2:
        raise BadValueError(f"runs must be a whole number of at least 2, not {runs!r}")
    arguments = tuple(args) if isinstance(args, (tuple, list)) else (args,)
    globs = (ignore_output,) if isinstance(ignore_output, str) else tuple(ignore_output)
    options = Options(runs=runs, ignored_outputs=globs)
    report = check_function(fn, arguments, dict(kwargs or {}), options, applying)
    if report.fix and not report.fix.python:
        report.fix = None  # its pins need `samebits run`
    if any(finding.cause == UNKNOWN for finding in report.findings):
        report.notes.append(_CARRIED_OVER)
    report.notes += [_BLIND_SPOTS] * (report.verdict != "inconclusive")
    return report
