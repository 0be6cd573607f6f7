"""Whole runs of `samebits fix` in which a new seed could repeat another generator's stream."""

import textwrap

import pytest

# Each prints how many of its draws were the same as another.
PROGRAMS = {
    "the program counts its seeds": """
        import numpy as np

        draws = []
        for seed in [0, 1, 2]:
            draws += [np.random.default_rng(seed).random(), np.random.default_rng().random()]
    """,
    "it counts the seeds of a global generator": """
        import random

        noise, draws = random.Random(), []
        for trial in range(3):
            random.seed(trial)
            draws += [random.random(), noise.random()]
    """,
    "it repeats a seed of its own": """
        import random

        noise = random.Random()
        draws = [noise.random(), *{random.Random(5).random() for _ in range(2)}]
    """,
    "it has a seed in compiled code": """
        import numba
        import numpy as np

        @numba.njit
        def draw(seed):
            np.random.seed(seed)
            return np.random.random()

        draws = [draw(3), np.random.default_rng().random()]
    """,
    "two causes each need a seed": """
        import random
        import time

        draws = [random.Random().random()]
        draws += [random.Random(time.time_ns()).random()]
    """,
    "two causes each need a seed for every call": """
        import random
        import time

        def fresh():
            own = random.Random()
            return own.random()

        def timed():
            own = random.Random(time.time_ns())
            return own.random()

        draws = [draw() for draw in (fresh, timed) for _ in range(3)] + [fresh(), timed()]
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_generator_keeps_a_stream_of_its_own(project, name):
    project.write(textwrap.dedent(PROGRAMS[name]) + "print(draws, len(draws) - len(set(draws)))\n")
    done = project.run("samebits", "fix", "--write", "--", "python", "train.py")
    assert done.returncode == 0, done.stderr
    assert project.run("python", "train.py").stdout.split()[-1] == "0"
