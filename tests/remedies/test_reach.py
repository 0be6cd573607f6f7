"""The fix's line of Python is offered only where it can reach, and said not to have been run."""

import pytest
from built_traces import Run
from scripted import Scripted, Use

from samebits.probe.places import Pin
from samebits.probe.settings import Modes
from samebits.remedies.reach import python_can_reach

SEED, RACE = Modes(pins=(Pin("unseeded-rng"),)), Modes(pins=(Pin("racy-kernel"),))


@pytest.mark.parametrize("modes", [SEED, RACE, Modes(is_batch_invariant=True)])
@pytest.mark.parametrize(
    ("name", "can_reach"),
    [
        ("main-0.fork0", True),
        ("main-0.fork0.fork1", True),
        ("main-0.spawn0-0", False),
        ("main-0.spawn0-0.fork0", False),
        ("main-0.python0-0", False),
        ("main-0.fork0.child-0", False),
        ("main-1", False),
    ],
)
def test_a_call_reaches_its_own_process_and_the_forks(tmp_path, modes, name, can_reach):
    (run := Run(tmp_path)).process()
    other = run.process(name)
    other.sight("unseeded-rng", "a generator", 5)
    other.data(6, 0)
    assert python_can_reach(modes, run.finish()) == can_reach


@pytest.mark.parametrize("modes", [SEED, RACE])
def test_a_subprocess_that_needs_no_cure_does_not_matter(tmp_path, modes):
    main = (run := Run(tmp_path)).process()
    main.sight("unseeded-rng", "a generator", 5)
    main.data(6, 0)
    run.process("main-0.python0-0").sight("clock", "time.time", 9)
    assert python_can_reach(modes, run.finish())


def test_a_generator_made_before_the_first_line_is_out_of_reach(tmp_path):
    (run := Run(tmp_path)).process().sight("unseeded-rng", "a generator", 5, is_early=True)
    trace = run.finish()
    assert (python_can_reach(SEED, trace), python_can_reach(RACE, trace)) == (False, True)


def test_the_text_and_the_page_say_that_only_the_command_was_run(tmp_path):
    script = Scripted(tmp_path, [Use("generator", 10)])
    report = script.check()
    assert report.fix.verified and report.fix.python
    assert not any(experiment.statement for experiment in script.experiments)
    for shown in str(report), report._repr_html_():
        assert "only the command was run, not this Python" in shown
