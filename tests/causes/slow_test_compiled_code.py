"""Whole checks of faults that lie in numba, in NumPy's C code and in the workers of pools."""

import pytest


def blamed(report):
    return [(f["cause"], f["line"], f["confidence"]) for f in report["findings"]]


def assert_found(project, cause, advice, *options):
    report = project.check(*options)
    assert blamed(report) == [(cause, project.line("fault"), "confirmed")]
    assert advice in report["findings"][0]["advice"]
    assert report["fix"]["verified"]
    return report


NUMBA = {
    "after a warm-up": """
        @numba.njit(cache=True)
        def inner():
            return np.random.rand()
        @numba.njit
        def outer():
            return inner()
        outer()
        print(outer())  # fault
    """,
    "with only the other generator seeded": """
        numba.njit(lambda: np.random.seed(0))()
        print(numba.njit(lambda: np.random.rand())())
        print(numba.njit(lambda: random.random())())  # fault
    """,
    "vectorized": """
        noisy = numba.vectorize(["f8(f8)"])(lambda x: x + np.random.rand())
        print(noisy(np.ones(3)))  # fault
    """,
    "in a class": """
        @numba.experimental.jitclass([])
        class Die:
            def __init__(self):
                pass
            def throw(self):
                return np.random.rand()
        print(Die().throw())  # fault
    """,
    "in workers": """
        from joblib import Parallel, delayed
        draw = numba.njit(lambda: np.random.rand())
        def task():
            return draw()  # fault
        print(Parallel(2)(delayed(task)() for _ in range(4)))
    """,
}
HEAD = "\n        import random, numba, numpy as np\n        np.random.seed(0)"


@pytest.mark.parametrize("shape", NUMBA)
def test_an_unseeded_draw_in_numba_is_found(project, shape):
    project.write(HEAD + NUMBA[shape])
    assert_found(project, "unseeded-rng", "numba.njit(lambda s: np.random.seed(s))(0)")


def test_the_threads_of_a_parallel_loop_each_get_a_stream(project):
    project.write("""
        import numba, numpy as np
        @numba.njit(parallel=True)
        def draws():
            np.random.seed(0)
            out = np.zeros(8)
            for i in numba.prange(8):
                out[i] = np.random.rand()
            return out
        print(*draws())  # fault
    """)
    project.env["NUMBA_NUM_THREADS"] = "3"
    assert_found(project, "unseeded-rng", "inside the `prange` loop")
    assert len(set(project.run("samebits", "run", "train.py").stdout.split())) == 8


def test_a_program_that_seeds_numba_is_clean_and_keeps_its_bits(project):
    project.write("""
        import multiprocessing, numba, numpy as np
        seed, jitted = numba.njit(lambda s: np.random.seed(s)), numba.njit(lambda: np.random.rand())
        def draw():
            return jitted()
        seed(3)
        print(draw(), multiprocessing.get_context("fork").Pool(2, seed, [4]).apply(draw))
    """)
    report = project.check()
    assert (report["verdict"], report["notes"]) == ("identical", [])
    plain, pinned = (project.run(*words, "train.py") for words in (["python"], ["samebits", "run"]))
    assert plain.stdout == pinned.stdout != ""


def test_deterministic_seeds_numba_and_puts_it_back(project):
    project.write("""
        import random, samebits, numpy as np
        with samebits.deterministic(0):
            import numba
            draw = numba.njit(lambda: (np.random.rand(), random.random()))
            first = *draw(), np.random.rand(), random.random()
        numba.njit(lambda: np.random.seed(5))()
        with samebits.deterministic(0):
            assert draw() == first[:2] and len(set(first)) == 4
        with samebits.deterministic(1):
            assert not set(draw()) & set(first)
        assert draw()[0] == np.random.RandomState(5).rand()
    """)
    done = project.run("python", "train.py", env={"PYTHONHASHSEED": "0"})
    assert (done.returncode, done.stderr) == (0, "")


POOLS = {
    "loky": "Parallel(2)(delayed(task)(i) for i in range(40))",
    "spawn": "multiprocessing.get_context('spawn').Pool(2).map(task, range(40))",
    "fork": "multiprocessing.get_context('fork').Pool(2).map(task, range(40))",
}


@pytest.mark.parametrize("pool", POOLS)
def test_an_unseeded_draw_in_a_task_is_found_at_its_line(project, pool):
    project.write(f"""
        import multiprocessing, numpy as np
        from joblib import Parallel, delayed
        def task(i):
            return np.random.rand()  # fault
        if __name__ == "__main__":
            print({POOLS[pool]})
    """)
    assert_found(project, "unseeded-rng", "give each task a seed of its own")


def test_a_generator_made_in_a_thread_of_joblib_is_found(project):
    project.write("""
        import numpy as np
        from joblib import Parallel, delayed
        def task():
            return np.random.default_rng().random()  # fault
        print(Parallel(3, "threading")(delayed(task)() for _ in range(40)))
    """)
    assert_found(project, "unseeded-rng", "default_rng(0)")


def test_results_of_joblib_in_any_order_are_found(project):
    project.write("""
        import os, time
        from joblib import Parallel, delayed
        def task(i):
            time.sleep(os.urandom(1)[0] / 9000)
            return i
        run = Parallel(8, "threading", return_as="generator_unordered")  # fault
        print(list(run(delayed(task)(i) for i in range(24))))
    """)
    assert ("scheduling-order", project.line("fault"), "confirmed") in blamed(project.check())


def test_state_in_the_workers_of_joblib_is_found(project):
    project.write("""
        import time
        import numpy as np
        from joblib import Parallel, delayed
        def task():
            time.sleep(0.002)
            return np.random.rand()
        run = Parallel(2, initializer=lambda: np.random.seed(0))
        print(run(delayed(task)() for _ in range(400)))  # fault
    """)
    assert_found(project, "scheduling-order", "keep no state in the workers")


def test_a_masked_ufunc_is_found_in_a_module_beside_a_set(project):
    project.write("import steps\nprint(steps.rates())")
    project.write(
        """
        from numpy import arange, log
        def rates():
            counts = arange(6.0)
            return log(counts, where=counts > 0), sorted({"a", "b"})  # fault
        """,
        "steps.py",
    )
    report = project.check()
    assert blamed(report) == [
        ("uninitialized-memory", project.line("fault", "steps.py"), "confirmed")
    ]
    assert "out=np.zeros_like(" in report["findings"][0]["advice"]
    assert project.run(*report["fix"]["command"]).stdout.startswith("(array([0.        , 0.     ")


def test_a_pickled_forest_and_records_with_padding_raise_no_alarm(project):
    project.write("""
        import pickle, numpy as np
        from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
        x = np.random.default_rng(0).random((200, 4))
        y = np.sum(x, axis=1, where=x > 0.5)
        kinds = ExtraTreesRegressor, HistGradientBoostingRegressor
        with open("models.pickle", "wb") as file:
            pickle.dump([kind(random_state=0).fit(x, y) for kind in kinds], file)
        print(np.divide(y, y, out=np.zeros_like(y), where=y > 0).sum())
    """)
    assert project.check()["verdict"] == "identical"
