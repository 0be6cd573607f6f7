"""A resumed run against one that was never interrupted."""

import pytest
from resuming import PROGRAM, RESUMED_AT, unrestored

import samebits

WORKERS = {"WORKERS": "2"}


@pytest.fixture(scope="module")
def whole(shared_project):
    shared_project.write(PROGRAM)
    return shared_project.record("whole", "train.py", "whole", env=WORKERS)


def test_a_sound_resume_is_identical_from_its_step_on(whole, shared_project):
    resumed = shared_project.record("sound", "train.py", "resume", env=WORKERS)
    for report in samebits.diff(whole, resumed), samebits.diff(resumed, whole):
        assert (report.resumed_at, report.compared.steps) == (RESUMED_AT, 12)
        assert str(report).startswith("identical from step 8 on")


def test_every_state_that_was_not_restored_is_named(whole, shared_project):
    forgotten = "order", "torch", "optimizer", "scheduler"
    resumed = shared_project.record("faulty", "train.py", "resume", *forgotten, env=WORKERS)
    for report in samebits.diff(whole, resumed), samebits.diff(resumed, whole):
        assert report.first_difference.step == RESUMED_AT
        assert unrestored(report) == [
            "the data order was",
            "the global generator of `torch` was",
            "the optimizer's state was",
            "the learning-rate scheduler was",
        ]
