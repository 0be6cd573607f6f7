"""Remembers each folder's last check, so that `samebits fix` can go on from it.

A record is a line of JSON with the check's arguments, and then a pickle of its findings. Only the
same installation reads the pickle: any other checks again.
"""

from __future__ import annotations

import hashlib
import json
import os
import pickle
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from samebits import __version__
from samebits.diagnose.evidence import Evidence
from samebits.diagnose.patching import Proved
from samebits.report.model import Report
from samebits.run.command import Reach
from samebits.workspace.home import HOST, home, subfolder
from samebits.workspace.inputs import Fingerprints

_FOLDER = "last"
_KEPT = 30 * 24 * 3600  # seconds
_OF_THE_SHELL = "_", "OLDPWD", "PWD", "SHLVL", "COLUMNS", "LINES"  # which change between commands


class KeptCheck(NamedTuple):
    """What a check found, and the patch that has since been proved for it."""

    report: Report
    evidence: Evidence
    reach: Reach
    variables: dict[str, str]  # digests of the environment
    proved: Proved | None = None

    def changed_files(self) -> list[str]:
        """List the files that are not as the check's runs found them."""
        fingerprints = Fingerprints()
        return [path for path, was in self.evidence.inputs if fingerprints.of(path) != was]

    def changed_variables(self) -> list[str]:
        """Name the environment variables that are not as they were."""
        now, then = variables(), self.variables
        return [f"${name}" for name in sorted({*now, *then}) if now.get(name) != then.get(name)]


class LastCheck(NamedTuple):
    """The arguments of a check, and its findings if it had any that can be used."""

    arguments: dict[str, Any]
    findings: KeptCheck | None = None


def variables() -> dict[str, str]:
    """Digest each environment variable, since some are secrets."""
    digests = ((name, hashlib.sha256(os.fsencode(value))) for name, value in os.environ.items())
    return {name: digest.hexdigest()[:16] for name, digest in digests if name not in _OF_THE_SHELL}


def save(check: LastCheck) -> None:
    """Replace this folder's record, and remove old ones. Raises OSError."""
    folder = subfolder(_FOLDER)
    for old in folder.iterdir():
        with suppress(OSError):
            if old.stat().st_mtime < time.time() - _KEPT:
                old.unlink()
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        file.write(json.dumps([__version__, check.arguments]).encode() + b"\n")
        pickle.dump(check.findings, file)
    os.replace(file.name, _path())


def forget() -> None:
    """Remove this folder's record, so that none is taken for that of a later check."""
    with suppress(OSError):
        _path().unlink()


def load() -> LastCheck | None:
    """Return this folder's record, if it has one."""
    with suppress(OSError, ValueError), _path().open("rb") as file:
        version, arguments = json.loads(file.readline())
        with suppress(Exception):  # its classes may have changed
            return LastCheck(arguments, pickle.load(file) if version == __version__ else None)
        return LastCheck(arguments)
    return None


def _path() -> Path:
    name = hashlib.sha256(os.fsencode(f"{HOST} {os.path.realpath('.')}")).hexdigest()[:32]
    return home() / _FOLDER / name
