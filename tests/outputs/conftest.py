import sys
import textwrap
from pathlib import Path

import pytest

from samebits.compare import edits
from samebits.compare.outputs import OutputMatcher
from samebits.compare.written import is_variable
from samebits.probe.settings import Modes, Recording
from samebits.trace.reader import Trace
from samebits.workflows.record import Destination, record

# `R` is a result that differs between the runs, and `work()` takes another time in each.
START = """\
import os, sys, time
R = float(os.environ["RESULT"])
def work(): time.sleep(R / 100)
"""


class Programs:
    """Records small programs without a framework, in the current folder."""

    def __init__(self, monkeypatch):
        self._monkeypatch, self._runs = monkeypatch, 0

    def record(self, source, result="0.72", keeps_text=True):
        self._runs += 1
        self._monkeypatch.setenv("RESULT", result)
        Path("job.py").write_text(START + textwrap.dedent(source))
        to = Destination(Path(f"../trace-{self._runs}"), False, None, None)
        done = record([sys.executable, "job.py"], Modes(), Recording(keeps_text=keeps_text), to)
        assert done == (0, [])
        return Trace(to.trace)

    def mismatches(self, source, edited=None, ignored=(), of_variables=False):
        a, b = self.record(source), self.record(edited or source, "1.5")
        self.matcher = OutputMatcher(a, b, edits.line_up(a, b)[0], ignored)
        return [m for m in self.matcher.mismatches() if is_variable(m.either[0]) == of_variables]


@pytest.fixture
def programs(project, home, monkeypatch):
    monkeypatch.chdir(project.folder)
    return Programs(monkeypatch)
