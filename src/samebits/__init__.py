"""Find why two runs of a deep-learning program differ, and fix it.

Importing this package imports no framework and changes nothing.

The probe imports it before pytest does, which would warn but for this word: PYTEST_DONT_REWRITE
"""

# The probe imports this module in every Python that a program starts, so it loads nothing itself.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from samebits.api.check import check
    from samebits.api.check_batch import check_batch
    from samebits.api.diff import diff
    from samebits.api.modes import batch_invariant, deterministic, hardware_invariant, rehearse_cuda
    from samebits.errors import SamebitsError
    from samebits.report.model import Report

__all__ = [
    "Report",
    "SamebitsError",
    "batch_invariant",
    "check",
    "check_batch",
    "deterministic",
    "diff",
    "hardware_invariant",
    "rehearse_cuda",
]
__version__ = "0.1.0"

_HOMES = {
    "Report": "samebits.report.model",
    "SamebitsError": "samebits.errors",
    "batch_invariant": "samebits.api.modes",
    "check_batch": "samebits.api.check_batch",
    "check": "samebits.api.check",
    "deterministic": "samebits.api.modes",
    "diff": "samebits.api.diff",
    "hardware_invariant": "samebits.api.modes",
    "rehearse_cuda": "samebits.api.modes",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'samebits' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
