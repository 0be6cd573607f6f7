"""Runs commands under a check's protection, without the rest of a check."""

import itertools
import os
import subprocess
import sys
import tempfile
import textwrap
from contextlib import contextmanager

from samebits.probe.settings import Settings, Supervision
from samebits.run import launch
from samebits.workspace.home import new_check_folder
from samebits.workspace.runs import Workspace


class Protected:
    def __init__(self, folder, is_preloaded=True, clears_away=False):
        self.folder, self.warnings = folder, []
        self.workspace = Workspace(
            new_check_folder(), str(folder), self.warnings.append, clears_away
        )
        assert self.workspace.library, "the library was not built"
        if not is_preloaded:
            self.workspace.library = None
        self._numbers = itertools.count(1)

    @contextmanager
    def start(self, *command, hidden=(), env=None, hands_on=False):
        """Gives the process and its protection. The files are restored after the block."""
        with self.workspace.protecting(f"run-{next(self._numbers)}", hidden, hands_on) as run:
            control = tempfile.mkdtemp(dir=self.workspace.check)
            with launch.start(
                list(map(os.fspath, command)),
                Settings(control, supervision=Supervision(guards=run.addresses)),
                run.environment | (env or {}),
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            ) as process:
                yield process, run

    def run(self, *command, **options):
        """Gives what the command printed, and the files that it used."""
        with self.start(*command, **options) as (process, run):
            output, _ = process.communicate(timeout=120)
            assert (process.returncode, run.failure) == (0, None)
            return output, run.files()

    def notes(self):
        return "\n".join(self.workspace.summary())

    def python(self, source, **options):
        return self.run(*python(source), **options)

    def kept_bytes(self):
        """The room that copies take in the check's folder. A hard link takes none."""
        copies = self.workspace.check.glob("originals/*/*.copy")
        return sum(copy.stat().st_blocks * 512 for copy in copies)


def python(source):
    return sys.executable, "-c", textwrap.dedent(source)
