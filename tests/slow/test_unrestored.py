"""Each state, forgotten alone, is named alone."""

import pytest
from resuming import PROGRAM, RESUMED_AT, unrestored

import samebits

NAMED = {
    "model": "the model's parameters were",
    "optimizer": "the optimizer's state was",
    "scheduler": "the learning-rate scheduler was",
    "order": "the data order was",
    "private": "a private random generator was",
    "torch": "the global generator of `torch` was",
    "random": "the global generator of `random` was",
    "numpy": "the global generator of `numpy.random` was",
}


@pytest.fixture(scope="module")
def wholes(shared_project):
    shared_project.write(PROGRAM)
    return [
        shared_project.record(level, "--level", level, "train.py", "whole")
        for level in ("ops", "steps")
    ]


@pytest.mark.parametrize("forgotten", NAMED)
def test_at_both_levels(wholes, shared_project, forgotten):
    resumed = shared_project.record(forgotten, "train.py", "resume", forgotten)
    by_ops, by_steps = (samebits.diff(whole, resumed) for whole in wholes)
    assert by_ops.resumed_at == by_steps.resumed_at == RESUMED_AT
    assert unrestored(by_ops) == [NAMED[forgotten]]
    vague = "the data order, a private generator or a buffer was"
    assert unrestored(by_steps) == [vague if forgotten == "private" else NAMED[forgotten]]
