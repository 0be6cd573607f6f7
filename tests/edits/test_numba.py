"""numba's generators are seeded from compiled code, and its racing loops run in turn."""

import pytest
from editing import changed_lines, patches, text_of, use

from samebits.causes.unseeded_rng import NUMBA, NUMBA_THREADS


def added(patch):
    return [line[1:] for line in changed_lines(patch) if line[0] == "+" and line[1:]]


def seeded(source, generator=NUMBA, **options):
    return patches(source, "unseeded-rng", source=generator, **options)


WALK = """
    import random

    import numpy as np
    from numba import njit


    def set_seed(seed):
        np.random.seed(seed)


    @njit
    def walk():
        return {}


    set_seed(5)
    for epoch in range(3):
        walk()  # <-
"""
SEEDER = ["@njit", "def seed_numba(seed):", "np.random.seed(seed)"]


def test_it_is_seeded_beside_the_others_with_a_stream_of_its_own():
    patch = seeded(WALK.format("np.random.rand()"))[0]
    assert sorted(added(patch)) == sorted([*SEEDER, "seed_numba(seed + 1)"])
    assert "    np.random.seed(seed)\n    seed_numba(seed + 1)\n" in text_of(patch)


def test_each_generator_that_compiled_code_uses_is_seeded():
    patch = seeded(WALK.format("np.random.rand() + random.random()"))[0]
    assert "random.seed(seed + 1)" in added(patch)


def test_with_no_other_seed_it_is_seeded_once_before_the_loop():
    source = "import numba\n\nfor epoch in range(3):\n    walk()  # <-\n"
    assert text_of(seeded(source, uses=[use(times=2)])[0]) == (
        "import numba\nimport numpy as np\n\n\n@numba.njit\ndef seed_numba(seed):\n"
        "    np.random.seed(seed)\n\n\nseed_numba(0)\nfor epoch in range(3):\n    walk()\n"
    )


PATHS = """
    import numpy as np
    from numba import njit, prange

    @njit(parallel=True)
    def simulate(seed):
        ends = np.zeros(50)
        for path in prange(50):
            ends[path] = np.random.rand()
        return ends

    ends = {}  # <-
"""


def test_a_loop_that_runs_once_seeds_each_turn_from_its_index():
    patch = seeded(PATHS.format("simulate(4)"), NUMBA_THREADS)[0]
    assert added(patch) == ["np.random.seed(seed + path)"]


def test_a_loop_that_runs_again_has_other_streams_each_time():
    patch = seeded(PATHS.format("[simulate(4) for _ in range(2)]"), NUMBA_THREADS)[0]
    assert {
        "first_seed = np.random.randint(2, 2**30)",
        "np.random.seed(first_seed + path)",
        "np.random.seed(first_seed - 1)",
        "seed_numba(0)",
    } <= set(added(patch))
    assert "parallel=True" in text_of(patch)
    assert len(changed_lines(patch)) <= 12


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("@nb.njit(parallel=True)", "@nb.njit"),
        ("@nb.njit(cache=True, parallel=True)", "@nb.njit(cache=True)"),
    ],
)
def test_a_racing_loop_runs_in_turn_with_a_note(old, new):
    source = f"import numba as nb\n{old}\ndef inner(): ...\ndef outer(): inner()\nouter()  # <-"
    (patch,) = patches(source, "library-call", packages=("numba",))
    assert changed_lines(patch) == [f"-{old}", f"+{new}"]
    assert "slower" in patch.notes[0]
