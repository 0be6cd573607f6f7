"""Trainings have the stored hashes, whatever the instruction set."""

import json

import pytest
import stored_bits
from stored_bits import MACHINES, TRAININGS


@pytest.mark.parametrize("machine", MACHINES)
def test_three_trainings(project, machine):
    done = project.run("python", stored_bits.__file__, env=MACHINES[machine])
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == TRAININGS
