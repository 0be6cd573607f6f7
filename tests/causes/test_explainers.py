"""What the causes make of built traces, and what they keep to themselves."""

import ast
import asyncio
import random
import sys
import threading
from pathlib import Path
from time import sleep as pause

import pytest
from built_traces import Run

import samebits
from samebits.api.modes import applying
from samebits.causes.scheduling_order.explain import SchedulingOrder
from samebits.causes.scheduling_order.inside import PAUSE, SHARED
from samebits.causes.sources import framework_sources
from samebits.causes.suspects import Case, sighted
from samebits.compare import compare
from samebits.probe.settings import Steering
from samebits.registry import CAUSES
from samebits.run.experiment import Experiment
from samebits.run.function import FunctionRunner

SOURCE = Path(samebits.__file__).parent


def test_a_cause_is_named_only_in_its_package_and_the_registry():
    named = {
        (node.value, path.relative_to(SOURCE).parts[:2])
        for path in SOURCE.rglob("*.py")
        if path != SOURCE / "remedies/libraries.py"  # a table, whose rows each have a cause
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and node.value in CAUSES
    }
    homes = {(cause, ("causes", cause.replace("-", "_"))) for cause in CAUSES}
    assert named == homes | {(cause, ("registry.py",)) for cause in CAUSES}


def test_the_adapters_words_are_read_without_their_frameworks(project):
    script = "import sys, samebits.causes.sources as s; s.framework_sources(); print(*sys.modules)"
    loaded = set(project.run(sys.executable, "-c", script).stdout.split())
    assert "samebits.frameworks.jax.sources" in loaded
    assert not loaded & {"torch", "tensorflow", "jax", "numpy"}
    assert all(s.summary and s.edit for s in framework_sources().values() if s.can_be_held)


@pytest.mark.parametrize(("pauses", "blamed"), [((), 20), ((20,), 21), ((20, 21), None)])
def test_a_shared_draw_that_only_sets_a_pause_is_not_blamed(tmp_path, pauses, blamed):
    def build(n):
        process = (run := Run(tmp_path)).process()
        for line in 20, 21:
            process.sight(SchedulingOrder.cause, SHARED, line, detail="a generator")
        for line in pauses:
            process.sight(SchedulingOrder.cause, PAUSE, line)
        process.read(31, process.data(30, n))
        return run.finish()

    comparison = compare(build(0), build(1))
    finding = SchedulingOrder().last_resort(Case(comparison, comparison.difference, Steering()))
    assert (finding and finding.line) == blamed


def test_a_pause_is_known_by_the_call_and_not_by_the_text(tmp_path, line_of):
    def job():
        pause(random.random() / 1000)  # pause
        len("sleep(") + random.random()  # draw
        asyncio.run(wait())

    async def wait():
        await asyncio.sleep(random.random() / 1000)  # wait

    def program():
        random.random()
        (thread := threading.Thread(target=job)).start()
        thread.join()

    trace = FunctionRunner(program, (), {}, tmp_path, applying).run(Experiment("a trial"))
    seen = {(s.unit.source, s.unit.line) for s in sighted(SchedulingOrder.cause, trace)}
    assert (SHARED, line_of("draw")) in seen
    assert {line for source, line in seen if source == PAUSE} == {line_of("pause"), line_of("wait")}
