"""`thread-count` reaches the pools of real libraries."""

import textwrap

import pytest

BUSY = """
import os, psutil, threading
import numpy as np
rows = np.random.default_rng(0).random((4000, 8))
process = psutil.Process()
def threads_started_by(call):
    before = process.num_threads()
    call()
    return process.num_threads() - before
"""
# Each asks for several threads, and prints how many it got.
GREEDY = {
    "numba": """
        os.environ["NUMBA_NUM_THREADS"] = "4"
        import numba
        numba.set_num_threads(4)
        @numba.njit(parallel=True)
        def workers():
            numba.set_num_threads(3)
            ids = np.zeros(64, np.int64)
            for i in numba.prange(64):
                ids[i] = numba.get_thread_id()
            return ids
        print(len(set(workers())))
    """,
    "polars": """
        os.environ["POLARS_MAX_THREADS"] = "4"
        import polars
        print(polars.thread_pool_size())
    """,
    "tokenizers": """
        os.environ.update(RAYON_NUM_THREADS="4", TOKENIZERS_PARALLELISM="true")
        from tokenizers import Tokenizer, models
        tokenizer = Tokenizer(models.WordLevel({"a": 0}, "a"))
        print(threads_started_by(lambda: tokenizer.encode_batch(["a"] * 99)))
    """,
    "duckdb": """
        import duckdb, pandas
        def total():
            near = pandas.DataFrame({"x": [1, 2]})
            return connections[1].sql("select sum(x) from near, far")
        far = pandas.DataFrame({"y": [1]})
        locked = {"threads": 4, "lock_configuration": True}
        connections = [duckdb, duckdb.connect(), duckdb.connect("a.db"), duckdb.connect("a.db")]
        connections += [duckdb.connect(config=locked), duckdb.connect(":default:")]
        duckdb.sql("pragma threads=3")
        connections[2].cursor().execute("select 1; SET threads TO 4")
        assert total().fetchall() == [(3,)]
        print(max(c.sql("select current_setting('threads')").fetchall()[0][0] for c in connections))
    """,
    "xgboost": """
        import xgboost
        model = xgboost.XGBRegressor(n_estimators=2, n_jobs=4)
        print(1 + threads_started_by(lambda: model.fit(rows, rows[:, 0]).predict(rows)))
    """,
    "lightgbm": """
        import lightgbm
        options = {"num_threads": 4, "verbose": -1}
        data = lightgbm.Dataset(rows, rows[:, 0])
        print(1 + threads_started_by(lambda: lightgbm.train(options, data, 2)))
    """,
    "joblib": """
        from joblib import Parallel, delayed
        import time
        work = lambda: time.sleep(0.01) or threading.get_ident()
        print(len(set(Parallel(4, prefer="threads")(delayed(work)() for _ in range(12)))))
    """,
    "pyarrow": """
        import pyarrow
        pyarrow.set_cpu_count(4)
        print(pyarrow.cpu_count())
    """,
    "numexpr": """
        import numexpr
        numexpr.set_num_threads(4)
        print(numexpr.get_num_threads())
    """,
    "cv2": """
        import cv2
        cv2.setNumThreads(4)
        print(cv2.getNumThreads())
    """,
    "threadpoolctl": """
        import threadpoolctl
        with threadpoolctl.threadpool_limits(4):
            print(max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))
    """,
}


@pytest.mark.parametrize("library", GREEDY)
def test_the_pin_gives_one_thread_whatever_the_program_asks(project, library):
    project.write(BUSY + textwrap.dedent(GREEDY[library]))
    plain = project.run("python", "train.py")
    pinned = project.run("samebits", "run", "--pin", "thread-count", "train.py")
    assert int(plain.stdout) > 1
    assert (pinned.stdout, pinned.stderr) == ("1\n", "")


DEFAULTS = {
    "numba": "numba.get_num_threads()",
    "polars": "polars.thread_pool_size()",
    "duckdb": "duckdb.connect().execute(\"select current_setting('threads')\").fetchone()",
}


@pytest.mark.parametrize("library", DEFAULTS)
def test_varying_reaches_a_pool_of_the_default_size(project, library):
    project.write(f"import {library}\nprint({DEFAULTS[library]})")
    report = project.check("--vary", "thread-count")
    assert [finding["cause"] for finding in report["findings"]] == ["thread-count"]
    assert report["fix"]["verified"]


def test_varying_leaves_a_number_that_the_program_chose(project):
    project.write("""
        import duckdb, numba
        numba.set_num_threads(2)
        threads = duckdb.connect(config={"threads": 3}).execute("select current_setting('threads')")
        print(numba.get_num_threads(), threads.fetchone())
    """)
    assert project.check("--vary", "thread-count")["verdict"] == "identical"
