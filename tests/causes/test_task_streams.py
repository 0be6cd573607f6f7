"""Under the pin, a pool's task has the same numbers whichever worker gets it."""

import json
import multiprocessing
import random

import numpy as np
import pytest
import torch

import samebits

POOLS = """
    import json, multiprocessing, random, sys, time
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    from multiprocessing.pool import ThreadPool
    from joblib import Parallel, delayed
    import numpy as np

    def private(*_):
        return [np.random.default_rng().random(), random.Random().random()]

    def draw(*_):
        return [random.random(), np.random.rand(), *private()]

    def seed(number=None):
        random.seed(number)
        np.random.seed(number)

    def peek(_):
        state = np.random.get_state()
        np.random.seed(1)
        np.random.set_state(state)
        return draw()

    if __name__ == "__main__":
        n, tasks, drawn = int(sys.argv[1]), range(6), {}
        fork, spawn = map(multiprocessing.get_context, ("fork", "spawn"))
        for name, pool in ("fork", fork.Pool(n)), ("spawn", spawn.Pool(n)):
            drawn[name] = pool.map(draw, tasks, n) + pool.starmap(draw, zip(tasks, tasks))
            drawn[name] += [*pool.imap(peek, tasks, n), pool.apply(draw), pool.apply(draw)]
        drawn["reseeded"] = fork.Pool(n, seed).map(draw, tasks)
        with ProcessPoolExecutor(n, fork) as pool:
            drawn["executor"] = [*pool.map(draw, tasks, chunksize=n)]
            drawn["submitted"] = [pool.submit(draw).result() for _ in tasks]
        drawn["threads"] = [*ThreadPoolExecutor(n).map(private, tasks)]
        drawn["threads"] += ThreadPool(n).map(private, tasks)
        for backend in "loky", "multiprocessing", "threading":
            jobs = (delayed(private if backend == "threading" else draw)() for _ in tasks)
            drawn[backend] = Parallel(n, backend, batch_size=n - 1)(jobs)
        np.random.seed(int(sys.argv[2]))
        own = {"inherited": [row[1] for row in fork.Pool(n).map(draw, tasks)]}
        own["alone"] = fork.Pool(1).apply(draw)[1]
        own["initializer"] = fork.Pool(n, seed, [5]).apply(draw)[:2]
        own["task"] = ((pool := fork.Pool(1)).apply(seed, [5]) or pool.apply(draw))[:2]
        print(json.dumps([drawn, own]))
"""


@pytest.fixture(scope="module")
def runs(shared_project):
    shared_project.write(POOLS)
    done = [shared_project.run("samebits", "run", "train.py", n, "7") for n in "23"]
    assert [run.returncode for run in done] == [0, 0], done[0].stderr
    return [json.loads(run.stdout) for run in done]


def test_the_numbers_depend_on_neither_workers_nor_batches(runs):
    assert runs[0] == runs[1]


def test_no_two_tasks_or_generators_share_a_stream(runs):
    drawn, own = runs[0]
    numbers = [x for rows in drawn.values() for row in rows for x in row] + own["inherited"]
    assert len(set(numbers)) == len(numbers) > 300


def test_the_programs_own_seeds_win(runs):
    _, own = runs[0]
    seeded = [random.Random(5).random(), np.random.RandomState(5).rand()]
    assert own["initializer"] == own["task"] == seeded
    assert own["alone"] == np.random.RandomState(7).rand()


def draw_globally(_):
    return np.random.rand(), torch.rand(1).item()


def test_the_seed_of_the_parent_decides_what_its_forked_workers_draw(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "0")

    def drawn(seed):
        with samebits.deterministic(0):
            np.random.seed(seed)
            torch.manual_seed(seed)
            with multiprocessing.get_context("fork").Pool(2) as pool:
                return sum(pool.map(draw_globally, range(4)), ())

    first, again, other = map(drawn, (1, 1, 2))
    assert first == again
    assert len({*first, *other}) == 16
