"""`--ignore` holds its line still, so that it hides no other fault."""

import os
import secrets
import time
import uuid

import numpy as np
import pytest
import torch
from built_traces import FILE
from helpers import causes, train
from scripted import KINDS, Scripted, Use

from samebits.api.modes import applying
from samebits.diagnose.journal import Journal
from samebits.diagnose.planner import Options
from samebits.probe.places import Place
from samebits.run.function import FunctionRunner
from samebits.workflows.check import check

AT_TEN = (Place(FILE, 10),)
AT_A_LINE = sorted(set(KINDS) - {"outside", "cache"})


@pytest.mark.parametrize("kind", AT_A_LINE)
def test_a_program_with_no_other_fault_takes_two_runs(tmp_path, kind):
    report = Scripted(tmp_path, [Use(kind, 10, enters_at=10)]).check(ignore=AT_TEN)
    assert (report.verdict, report.runs_launched) == ("identical", 2)
    assert report.notes[0].startswith(f"ignored: {FILE}:10 was held still")


@pytest.mark.parametrize("kind", AT_A_LINE)
def test_a_second_fault_is_found_with_the_line_held_in_every_run(tmp_path, kind):
    script = Scripted(tmp_path, [Use(kind, 10, enters_at=10), Use("generator", 20, step=2)])
    report = script.check(ignore=AT_TEN)
    assert (causes(report.to_dict()), report.fix.verified) == ([("unseeded-rng", 20)], True)
    assert {experiment.steering.ignored.lines for experiment in script.experiments} == {AT_TEN}


def test_what_feeds_only_the_ignored_line_is_held_with_it(tmp_path):
    feeds = [Use("generator", 5, enters_at=10), Use("set", 7, enters_at=10)]
    assert Scripted(tmp_path, feeds).check(ignore=AT_TEN).verdict == "identical"
    report = Scripted(tmp_path, [*feeds, Use("generator", 20)]).check(ignore=AT_TEN)
    assert causes(report.to_dict()) == [("unseeded-rng", 20)]


def test_training_that_could_not_be_compared_is_not_identical(tmp_path):
    hidden = Use("outside", 10, enters_at=10)
    report = Scripted(tmp_path, [hidden]).check(ignore=AT_TEN)
    assert report.verdict == "inconclusive"
    assert "8 outcomes could not be compared" in report.reason
    report = Scripted(tmp_path, [hidden, Use("generator", 20)]).check(ignore=AT_TEN)
    assert report.verdict == "diverged"
    assert not (report.fix and report.fix.verified)


def ignoring(line, function, folder):
    runner = FunctionRunner(function, (), {}, folder, applying)
    return check(runner, Options(ignore=(Place(__file__, line),)), Journal()).report


@pytest.mark.parametrize(
    "chance",
    [
        lambda: torch.tensor(list(os.urandom(4))) / 255,
        lambda: torch.tensor(list(uuid.uuid4().bytes[:4])) / 255,
        lambda: torch.tensor(np.random.default_rng().random(4), dtype=torch.float32),
        lambda: torch.tensor(time.time() % 1),
        lambda: torch.empty(4),
    ],
    ids=["urandom", "uuid", "generator", "clock", "memory"],
)
def test_real_sources_are_held(tmp_path, line_of, chance):
    def program(has_fault):
        noise = chance()

        def each_step(step, x, model):
            return (x + noise) * (np.random.default_rng().random() if has_fault else 1)  # second

        train(each_step, steps=2)

    line = chance.__code__.co_firstlineno
    assert ignoring(line, lambda: program(False), tmp_path).verdict == "identical"
    report = ignoring(line, lambda: program(True), tmp_path)
    assert causes(report.to_dict()) == [("unseeded-rng", line_of("second"))]


def test_a_held_clock_trips_no_time_limit_and_hides_no_other_reading(tmp_path, line_of):
    def program(has_fault):
        noise = torch.tensor((start := time.time()) % 1)  # start
        if time.time() - start < 600:
            scale = time.time() % 1 if has_fault else 1  # reading
            train(lambda step, x, model: (x + noise) * scale)

    report = ignoring(line_of("start"), lambda: program(False), tmp_path)
    assert (report.verdict, report.compared.steps) == ("identical", 4)
    report = ignoring(line_of("start"), lambda: program(True), tmp_path)
    assert causes(report.to_dict()) == [("clock", line_of("reading"))]


def test_a_line_that_cannot_be_held_is_passed_over_only_beside_the_training(tmp_path, line_of):
    def program(is_trained_on):
        noise = torch.tensor(secrets.randbits(20) / 2**20)  # secret
        train(lambda step, x, model: x + noise if is_trained_on else x)
        return noise

    report = ignoring(line_of("secret"), lambda: program(False), tmp_path)
    assert str(report).startswith("identical: every outcome that was not ignored matched")
    assert ignoring(line_of("secret"), lambda: program(True), tmp_path).verdict == "inconclusive"
