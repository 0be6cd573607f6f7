"""Starts the probe in every Python that the program runs, then hands over to the user's own
`sitecustomize`.

This folder is all that samebits adds to PYTHONPATH. The file also reaches unrelated and old
interpreters, so it keeps to syntax that they all accept and never raises on its own account.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _load(spec):  # type: (object) -> None
    from importlib.util import module_from_spec

    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)


def _start_probe(settings):  # type: (str) -> None
    if sys.version_info < (3, 10):  # noqa: UP036
        raise RuntimeError("samebits needs Python 3.10 or later")
    from importlib.machinery import PathFinder

    installed_in = os.path.dirname(os.path.dirname(os.path.dirname(_HERE)))
    _load(PathFinder.find_spec("samebits", [installed_in]))
    from samebits.probe.start import start

    start(settings)


def _report_failure(settings, error):  # type: (str, Exception) -> None
    path = os.path.join(os.path.dirname(settings), str(os.getpid()) + ".unloaded")
    try:
        with open(path, "w") as file:
            file.write(sys.executable + ": " + repr(error))
    except (OSError, ValueError):
        pass  # the launcher still notices that this process left no trace


def _run_users_own():  # type: () -> None
    if sys.version_info >= (3, 5):  # noqa: UP036
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec("sitecustomize")
        if spec is not None:
            _load(spec)


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
_settings = os.environ.get("SAMEBITS_SETTINGS")
if _settings and os.path.exists(_settings):
    try:
        _start_probe(_settings)
    except Exception as _error:
        _report_failure(_settings, _error)
_run_users_own()
