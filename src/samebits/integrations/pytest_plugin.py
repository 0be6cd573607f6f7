"""`@pytest.mark.reproducible`. pytest loads this in every run, so it imports nothing of ours."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Generator
from contextlib import nullcontext

import pytest

_MARK = "reproducible"
_SCRATCH = "SAMEBITS_PYTEST"  # set in the runs of a marked test, to a folder for their files
# What would make those runs hang, skip the test, or write over the files of the outer one.
_OVERRIDES: dict[str, object] = {
    "usepdb": False,
    "trace": False,
    "lf": False,
    "stepwise": False,
    "xmlpath": None,
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
}


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, None, None]:
    """In a check's runs of a test, override the options that would disturb them."""
    if scratch := os.environ.get(_SCRATCH):
        vars(config.option).update(_OVERRIDES, basetemp=os.path.join(scratch, str(os.getpid())))
    yield


def pytest_configure(config: pytest.Config) -> None:
    """Register the marker."""
    config.addinivalue_line(
        "markers",
        f"{_MARK}(*options): fail unless fresh runs of the test agree bit for bit. The options are "
        "those of `samebits check`.",
    )


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Item) -> Generator[None, None, None]:
    """In a check's runs of a marked test, have the arrays that it holds at its end compared."""
    session = getattr(sys.modules.get("samebits.probe.start"), "current", None)
    is_checked = session and session.checking and pyfuncitem.get_closest_marker(_MARK)
    with session.holding_locals() if session and is_checked else nullcontext():
        yield


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Run `samebits check` on a marked test, and fail the test unless the runs agree.

    This comes after the test itself, and so only if it has passed.
    """
    if (mark := item.get_closest_marker(_MARK)) is None or _SCRATCH in os.environ:
        return
    if mark.kwargs:
        pytest.fail(f'write the options as words: {_MARK}("--runs", "3")', pytrace=False)
    from samebits.probe import start
    from samebits.remedies.modes import as_options

    outer = start.current
    if outer and outer.recording.folder:
        return  # all of pytest is being checked or recorded
    samebits = sys.executable, "-m", "samebits"
    command = [sys.executable, "-m", "pytest", *_arguments_for(item)]
    if outer:  # under `samebits run`, the test is to repeat with those pins
        command = [*samebits, "run", *as_options(outer.modes), "--", *command]
    options = list(map(str, mark.args))
    is_limited = any(option.startswith(("--steps", "--seconds")) for option in options)
    with tempfile.TemporaryDirectory(prefix="samebits-") as scratch:
        check = subprocess.Popen(
            [*samebits, "check", *["--full"] * (not is_limited), *options, "--", *command],
            cwd=item.config.invocation_params.dir,
            env=_environment_for(item.config, scratch),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        try:
            report, errors = check.communicate()
        except BaseException:  # Ctrl-C or a time limit: it has the user's files to put back
            check.terminate()
            check.communicate()
            raise
    if check.returncode:
        pytest.fail(report or errors, pytrace=False)


def _arguments_for(item: pytest.Item) -> list[str]:
    """Return arguments that run this test alone, with the user's options for its fixtures."""
    config = item.config
    words = list(map(str, config.invocation_params.args))[::-1]
    for target in config.option.file_or_dir or ():
        if target in words:
            words.remove(target)
    path = os.path.relpath(item.path, config.invocation_params.dir)
    # What pytest captures would not be compared.
    return [*words[::-1], "--capture=no", f"{path}::{item.nodeid.partition('::')[2]}"]


def _environment_for(config: pytest.Config, scratch: str) -> dict[str, str]:
    outers = "PYTEST_XDIST_", "PYTEST_CURRENT_TEST", "SAMEBITS_SETTINGS", "SAMEBITS_NAME"
    kept = {name: value for name, value in os.environ.items() if not name.startswith(outers)}
    if config.pluginmanager.has_plugin("cacheprovider"):  # or the setting would be an error
        cache = shlex.quote(f"--override-ini=cache_dir={os.path.join(scratch, 'cache')}")
        kept["PYTEST_ADDOPTS"] = f"{kept.get('PYTEST_ADDOPTS', '')} {cache}"
    return kept | {_SCRATCH: scratch}
