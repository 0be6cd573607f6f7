"""`samebits compare` on TensorFlow, Keras and JAX, by their gradients and updates."""

import pytest
from frameworks.training_loops import FIT, JAX, TAPE

PROGRAMS = {"jax": JAX, "tape": TAPE, "fit": FIT, "fit-on-jax": FIT}


def rare(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


@pytest.fixture
def compare(project):
    def run(program, first, second):
        project.write(PROGRAMS[program])
        back_end = {"KERAS_BACKEND": "jax" if "jax" in program else "tensorflow"}
        sides = (f"python train.py {words}" for words in (first, second))
        return project.report("compare", *sides, env=back_end)["magnitude"]

    return run


@pytest.mark.parametrize(
    ("program", "first", "second"),
    [
        ("jax", "", "jit"),
        ("jax", "jit", "jit scan"),
        ("jax", "jit", "jit half"),
        rare("jax", "sgd", "sgd split"),
        ("tape", "function", "function split"),
        rare("tape", "", "order"),
        rare("tape", "function", "xla"),
        ("fit", "", "xla"),
        rare("fit", "", "half"),
        rare("fit-on-jax", "", "eager"),
    ],
)
def test_rounding(compare, program, first, second):
    found = compare(program, first, second)
    assert found["kind"] == "rounding", found


@pytest.mark.parametrize(
    ("program", "both", "change", "step", "phase"),
    [
        ("jax", "jit", "tanh", 0, None),
        ("jax", "jit", "schedule", 3, "optimizer"),
        rare("jax", "jit", "clip", 0, "optimizer"),
        rare("jax", "sgd", "decay", 0, "optimizer"),
        ("tape", "", "tanh", 0, None),
        ("tape", "function", "schedule", 3, "optimizer"),
        rare("tape", "function", "data", 0, "data"),
        ("fit", "dropout", "momentum", 0, "optimizer"),
        rare("fit", "", "tanh", 0, None),
        rare("fit", "", "seed", 0, "setup"),
        ("fit-on-jax", "", "decay", 0, "optimizer"),
    ],
)
def test_a_real_change_is_placed(compare, program, both, change, step, phase):
    found = compare(program, both, f"{both} {change}")
    assert (found["kind"], found["step"]) == ("real", step), found
    assert found["phase"] in ([phase] if phase else ["forward", "backward"]), found


def test_a_late_change_shows_behind_rounding(compare, project):
    found = compare("jax", "", "jit schedule")
    assert (found["kind"], found["step"], found["line"]) == ("real", 3, project.line("update"))


def test_an_optimizer_that_saves_up_gradients_is_not_called_a_bug(compare):
    assert compare("fit", "", "saving")["kind"] == "unclear"
