"""Builds small traces by hand, so that logic is tested without starting a framework."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from samebits.trace import frames
from samebits.trace.digest import of_values
from samebits.trace.events import (
    LEARNED,
    SAVE,
    STEP,
    End,
    Form,
    Manifest,
    Outcome,
    Role,
    Sighting,
    Site,
    Start,
    World,
)
from samebits.trace.reader import Trace
from samebits.trace.writer import Writer

FILE = "/project/train.py"


class Value(NamedTuple):
    row: int
    digest: int


class Process:
    """Each method writes what an adapter would. A result depends on exactly what it is given."""

    def __init__(self, folder, name, born, level, digest):
        self.steps = self._reads = 0
        self.end = End(None, False)
        self.path = folder / (name + frames.PROCESS_SUFFIX)
        self._level, self._known = level, {Site: {}, Form: {}}
        self._writer = Writer(str(self.path))
        self.event(Start(name, 100 + born, born, level, digest, "3.12.0", True))

    def event(self, event):
        self._writer.event(event)

    def site(self, op, kind, line, phase="forward", module=None):
        return self._number(Site(op, kind, FILE, line, None, module, phase, True))

    def data(self, line, content):
        """Values from outside the framework."""
        return self._row("aten::lift_fresh", "arrival", line, 0, of_values(content), [])

    def op(self, name, line, *inputs, argument=None, race=None, phase="forward", kind="op"):
        """`race` changes the result although the inputs stay the same."""
        key = of_values((name, argument))
        digest = of_values((key, [value.digest for value in inputs], race))
        return self._row(f"aten::{name}", kind, line, key, digest, inputs, phase)

    def load(self, line, saved):
        """A value that another process had."""
        return self._row("aten::set_", "op", line, 0, saved.digest, [])

    def draw(self, line, state, phase="forward"):
        generator = self._row("aten::randn", "generator", line, 0, of_values(state), [])
        return self.op("randn", line, generator, phase=phase)

    def all_reduce(self, line, ticket, part, result, ranks=2, learned=True):
        form = Form(LEARNED if learned else "", (ranks,), "")
        sent = self._row("c10d::allreduce_", "sent", line, ticket, part.digest, [part], form=form)
        return self._row("c10d::allreduce_", "received", line, 0, of_values(result), [sent])

    def step(self, line, parameters):
        self.steps, self._reads = self.steps + 1, 0
        self._outcome(STEP, line, parameters, "SGD #1", self.steps - 1, True)

    def read(self, line, value, learned=True):
        self._reads += 1
        self._outcome("item", line, value, None, 0, learned)

    def save(self, line, value, learned=True):
        self._reads += 1
        self._outcome(SAVE, line, value, None, 0, learned)

    def sight(self, cause, source, line, value=None, detail="", is_early=False):
        site = self.site(cause, "arrival", line)
        self.event(Sighting(cause, source, site, self.steps, of_values(value), detail, is_early))

    def join(self, rank, ranks):
        self.event(Role("main", rank))
        self.event(World(ranks))

    def close(self):
        if self.end:
            self.event(self.end)
        self._writer.flush()

    def _outcome(self, op, line, value, optimizer, nth, learned):
        self._row(op, "outcome", line, 0, of_values([value.digest]), [value])
        site, rows = self.site(op, "outcome", line), self._writer.rows
        counts = self.steps, self._reads
        self.event(Outcome(site, value.digest, rows, 0, None, optimizer, nth, learned, *counts))

    def _row(self, op, kind, line, key, digest, inputs, phase="forward", form=None):
        if self._level == "steps":
            return Value(0, digest)
        site = self.site(op, kind, line, phase)
        form = self._number(form or Form("float32", (4,), "cpu"))
        rows = [value.row for value in inputs]
        return Value(self._writer.row(site, form, key, digest, rows, False), digest)

    def _number(self, event):
        known = self._known[type(event)]
        if event not in known:
            known[event] = len(known)
            self.event(event)
        return known[event]


class Run:
    """A trace in the making, in a new folder under `parent`."""

    def __init__(self, parent):
        self._folder = Path(tempfile.mkdtemp(dir=parent))
        self._processes = []

    def process(self, name="main-0", level="ops", digest="xxh3"):
        self._processes.append(Process(self._folder, name, len(self._processes), level, digest))
        return self._processes[-1]

    def finish(self, status=0, problems=(), inputs=()):
        """A status of None is a run that samebits cut."""
        for process in self._processes:
            process.close()
        sizes = {process.path.name: process.path.stat().st_size for process in self._processes}
        writer = Writer(str(self._folder / frames.MANIFEST))
        writer.event(Manifest(["python", "train.py"], status, sizes, list(problems), inputs=inputs))
        writer.flush()
        return Trace(self._folder)
