"""Every task gets a stream of its own, in every round, and other callers still work."""

import random
import textwrap

import numpy as np
import pytest
from editing import changed_lines, patches, program_of, text_of, use

from samebits.diagnose.patching import candidates_for
from samebits.edits.faults import Fault
from samebits.edits.patch.applying import Patch
from samebits.report.fields import Clues

IN_POOL = [use(role="pool", process=f"main-0.fork{n}", times=2) for n in (1, 2)]
ON_THREADS = [use(times=2, is_on_main_thread=False)]


@pytest.fixture(autouse=True)
def keep_global_generators():
    states = random.getstate(), np.random.get_state()
    yield
    random.setstate(states[0])
    np.random.set_state(states[1])


def added(patch):
    return [line[1:] for line in changed_lines(patch) if line[0] == "+" and line[1:]]


def assert_repeats_with_distinct_draws(patch, count):
    runs = []
    for _ in range(2):
        exec(text_of(patch), variables := {})
        runs.append(variables["results"])
    assert runs[0] == runs[1] and len(set(runs[0])) == len(runs[0]) == count


def in_workers(body, parameters="x", **modules):
    # One thread stands for a worker's process, whose global generator no other task uses meanwhile.
    source = f"""\
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing.pool import ThreadPool

SEED = 7
xs, results = [0.0, 0.0, 0.0], []


def draw({parameters}):
    "One sample."
    return random.random()  # <-


with ThreadPool(1) as pool, ThreadPoolExecutor(1) as executor:
{textwrap.indent(body, "    ")}
"""
    clues = {"source": "the global generator of random", "detail": "in a task"}
    return patches(source, "unseeded-rng", IN_POOL, **clues)


def test_a_parameter_that_numbers_the_tasks_is_used():
    patch = in_workers("results = pool.map(draw, range(3))")[0]
    assert added(patch) == ["random.seed(SEED + 1 + x)"]
    assert_repeats_with_distinct_draws(patch, 3)


@pytest.mark.parametrize(
    ("body", "parameters", "written"),
    [
        ("pool.map(draw, xs)", "x", "pool.starmap(draw, zip(xs, itertools.count(SEED + 1)))"),
        ("list(pool.imap(draw, xs))", "x", "list(pool.imap(draw, enumerate(xs, SEED + 1)))"),
        (
            "pool.starmap(draw, zip(xs, xs))",
            "x, y",
            "pool.starmap(draw, zip(xs, xs, itertools.count(SEED + 1)))",
        ),
        (
            "pool.starmap(draw, [(x, 1) for x in xs])",
            "x, y, z=2",
            "pool.starmap(draw, [(*args, n) for args, n in "
            "zip([(x, 1) for x in xs], itertools.count(SEED + 1))])",
        ),
        (
            "list(executor.map(partial(draw, y=1), xs))",
            "x, y",
            "list(executor.map(partial(draw, y=1), xs, itertools.count(SEED + 1)))",
        ),
        (
            "[executor.submit(draw, 0).result() for _ in range(3)]",
            "x",
            "[executor.submit(draw, 0, seed=SEED + 1 + i).result() for i in range(3)]",
        ),
        (
            "[pool.apply_async(draw, (x,)).get() for x in xs]",
            "x",
            "[pool.apply_async(draw, (x, SEED + 1 + i)).get() for i, x in enumerate(xs)]",
        ),
        (
            "[pool.apply_async(draw).get() for x in xs]",
            "",
            '[pool.apply_async(draw, kwds={"seed": SEED + 1 + i}).get() for i, x in enumerate(xs)]',
        ),
    ],
)
def test_a_seed_is_passed_in(body, parameters, written):
    patch = in_workers(f"results = {body}", parameters)[0]
    assert added(patch)[-2:] == ["random.seed(seed)", f"results = {written}"]
    assert_repeats_with_distinct_draws(patch, 3)


@pytest.mark.parametrize(
    "round_",
    [
        "pool.map(draw, range(3))",
        "pool.imap(draw, xs)",
        "executor.map(draw, range(3))",
        "[executor.submit(draw, n).result() for n in range(3)]",
    ],
)
def test_a_second_round_has_new_streams(round_):
    (patch,) = in_workers(f"for epoch in range(2):\n    results += {round_}")
    assert "task_seeds = itertools.count(SEED + 1)" in added(patch)
    assert_repeats_with_distinct_draws(patch, 6)


def test_a_direct_caller_keeps_its_own_stream():
    body = "random.seed(SEED)\nresults = [draw(0), draw(0), *pool.map(draw, xs)]"
    patch = in_workers(body)[0]
    assert added(patch)[1:4] == [
        "def draw(x, seed=None):",
        "if seed is not None:",
        "random.seed(seed)",
    ]
    assert_repeats_with_distinct_draws(patch, 5)


def test_no_patch_that_would_break_another_caller():
    assert not in_workers("results = [draw(0), *pool.imap(draw, xs)]")
    assert not in_workers("results = [draw(0, 1), *pool.map(draw, xs)]", "x, y=2")


def test_joblib_and_a_task_in_another_file():
    source = """
        from joblib import Parallel, delayed
        from bootstrap import refit

        def main(seed=13):
            return Parallel(2)(delayed(refit)(50) for _ in range(8))

        main()
        """
    module = """
        import numpy as np

        def refit(size: int):
            return np.random.randint(size)  # <-
        """
    clues = {"source": "the global generator of numpy", "detail": "in a task"}
    (patch,) = patches(source, "unseeded-rng", IN_POOL, {"bootstrap.py": module}, **clues)
    assert added(patch) == [
        "def refit(size: int, seed: int | None = None):",
        "if seed is not None:",
        "np.random.seed(seed)",
        "return Parallel(2)(delayed(refit)(50, seed=seed + 1 + i) for i in range(8))",
    ]


def test_a_generator_that_a_helper_of_the_task_makes():
    source = """
        import random
        from concurrent.futures import ThreadPoolExecutor

        def noise():
            return random.Random().random()  # <-

        def work(x):
            return x + noise()

        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(work, [0, 0, 0])) + [work(0)]
        """
    patch = patches(source, "unseeded-rng", ON_THREADS, source="random.Random()")[0]
    assert added(patch)[1:3] == ["def noise(seed=None):", "return random.Random(seed).random()"]
    assert_repeats_with_distinct_draws(patch, 4)


SHARING = """
    import random
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np

    np.random.seed(3)
    shared = np.random.default_rng(3)

    def noise():
        return np.random.normal()

    def work({parameters}):
        return {draw}  # <-

    def epoch(pool):
        return {submit}

    with ThreadPoolExecutor(3) as pool:
        results = epoch(pool) + epoch(pool)
    """


def on_threads(draw, submit="list(pool.map(work, range(3)))", parameters="x"):
    source = SHARING.format(draw=draw, submit=submit, parameters=parameters)
    return patches(source, "scheduling-order", ON_THREADS, source="shared")


@pytest.mark.parametrize(
    ("draw", "lines"),
    [
        ("np.random.normal()", ["rng = np.random.default_rng(seed)", "return rng.normal()"]),
        ("np.random.randn()", ["rng = np.random.RandomState(seed)", "return rng.randn()"]),
        ("random.gauss(0, 1)", ["rng = random.Random(seed)", "return rng.gauss(0, 1)"]),
        ("noise()", ["rng = np.random.default_rng(seed)", "return noise(rng=rng)"]),
    ],
)
def test_threads_get_generators_of_their_own(draw, lines):
    drawn, counted = on_threads(draw)
    assert added(drawn)[-4:] == [
        *lines,
        "task_seeds = itertools.count(np.random.randint(2**31))",
        "return list(pool.map(work, range(3), task_seeds))",
    ]
    assert_repeats_with_distinct_draws(drawn, 6)
    assert_repeats_with_distinct_draws(counted, 6)


def test_a_generator_that_is_handed_to_each_task():
    submit = "[job.result() for job in [pool.submit(work, shared) for _ in range(3)]]"
    (patch,) = on_threads("rng.normal()", submit, "rng")
    assert "pool.submit(work, np.random.default_rng(shared.integers(2**62)))" in added(patch)[0]
    assert_repeats_with_distinct_draws(patch, 6)


def test_a_task_that_a_lambda_calls():
    patch = on_threads("random.random()", "list(pool.map(lambda x: work(x), range(3)))")[0]
    assert "rng = random if seed is None else random.Random(seed)" in added(patch)
    assert_repeats_with_distinct_draws(patch, 6)


def test_a_random_pause_is_left_alone():
    patch = on_threads("time.sleep(random.random()) or np.random.normal()")[0]
    assert "return time.sleep(random.random()) or rng.normal()" in added(patch)


def test_two_generators_of_one_kind_never_get_one_seed():
    assert not on_threads("shared.normal() - np.random.normal()")


def test_a_seed_that_is_out_of_reach_is_still_followed():
    source = """
        import random
        from concurrent.futures import ThreadPoolExecutor

        def work(index):
            return random.random()  # <-

        def load():
            with ThreadPoolExecutor(3) as pool:
                return list(pool.map(work, range(3)))

        def main(seed):
            random.seed(seed)
            return load()

        results = main(CHOSEN)
        """
    text = text_of(patches(source, "scheduling-order", ON_THREADS, source="shared")[0])
    runs = [{"CHOSEN": seed} for seed in (0, 1)]
    for variables in runs:
        exec(text, variables)
    assert len({*runs[0]["results"], *runs[1]["results"]}) == 6


CLASS = """
    import random
    import threading

    class Loader:
        def __init__(self, seed):
            self.rng = random.Random(seed)

        def fetch(self, name):
            self.rows.append({draw}.random())  {marker}

        def load(self, names):
            self.rows = []
            threads = [threading.Thread(target=self.fetch, args=(name,)) for name in names]
            for thread in threads:
                thread.start()  {other}
            for thread in threads:
                thread.join()
            return self.rows

    results = Loader(5).load("abc")
    """


def test_threads_that_share_both_a_private_generator_and_a_list():
    source = CLASS.format(draw="self.rng", marker="", other="# <-")
    only_ordered, patch, *_ = patches(source, "scheduling-order", source="threads")
    assert "self.rng.random()" in text_of(only_ordered)
    assert added(patch)[1:5] == [
        "def fetch(self, name, seed):",
        "rng = random.Random(seed)",
        "self.rows.append((seed, rng.random()))",
        "task_seeds = itertools.count(self.rng.getrandbits(64))",
    ]
    assert_repeats_with_distinct_draws(patch, 3)


def test_two_faults_can_each_pass_a_number():
    program, draw = program_of(CLASS.format(draw="random.Random()", marker="# <-", other="#"))
    faults = (
        Fault("unseeded-rng", draw, uses=(use(draw, times=2, is_on_main_thread=False),)),
        Fault("scheduling-order", draw._replace(line=draw.line + 6), Clues("threads")),
    )
    seeded, ordered = (candidates_for(fault, program) for fault in faults)
    patch = Patch(seeded[0] + ordered[-1], program.sources)
    assert added(patch)[0] == "def fetch(self, name, index, seed):"
    assert "args=(name, i, 6 + i)" in text_of(patch)
    assert_repeats_with_distinct_draws(patch, 3)
