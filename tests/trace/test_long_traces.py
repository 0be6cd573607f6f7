"""A trace that is too long for memory gives the report that it would in memory."""

import numpy as np
import pytest
from built_traces import Run

from samebits.compare.figures import figures_of
from samebits.diagnose.recordings import compare_recordings, explain_recordings
from samebits.trace import columns, memory
from samebits.trace.events import Loss


def training(folder, race_from, late_data):
    run = Run(folder)
    process = run.process()
    weights = process.data(1, "weights")
    for step in range(300):
        batch = process.op(
            "add", 2, process.draw(3, step), process.data(4, late_data and step > 250)
        )
        gradient = process.op("scatter", 5, batch, race=step >= race_from and race_from)
        weights = process.op("mul", 6, weights, gradient)
        process.event(Loss(step, weights.digest / 2**64))
        process.read(7, process.data(7, (step, race_from)), learned=False)
        process.step(8, weights)
    return run.finish()


@pytest.fixture
def shrink(monkeypatch):
    def shrink():
        monkeypatch.setattr(columns, "IN_MEMORY", 50)
        monkeypatch.setattr(columns, "_SORTED_AT_ONCE", 200)
        monkeypatch.setattr(columns.spans, "__defaults__", (97,))
        monkeypatch.setattr(memory, "_PAGE", 7)
        monkeypatch.setattr(memory, "_PAGES_IN_MEMORY", 2)

    return shrink


@pytest.mark.parametrize("explain", [explain_recordings, compare_recordings])
@pytest.mark.parametrize(
    ("race_from", "late_data", "step"), [(999, False, None), (130, False, 130), (999, True, 251)]
)
def test_the_report_is_the_same(tmp_path, shrink, explain, race_from, late_data, step):
    def results():
        a, b = training(tmp_path, 1000, False), training(tmp_path, race_from, late_data)
        report, comparison = explain(a, b)
        return report.to_dict(), figures_of(comparison), a.processes[0].rows.digest.flags.owndata

    *in_memory, was_in_memory = results()
    shrink()
    *from_files, is_in_memory = results()
    assert (from_files, was_in_memory, is_in_memory) == (in_memory, True, False)
    assert (in_memory[0]["first_difference"] or {}).get("step") == step


def test_digests_are_sorted_in_several_passes(shrink):
    shrink()
    digests = np.random.default_rng(0).integers(2**64, size=1000, dtype=np.uint64)
    assert (columns.in_order(lambda: np.split(digests, 10), 1000) == np.sort(digests)).all()
