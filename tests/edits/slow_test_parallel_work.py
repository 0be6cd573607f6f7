"""Whole runs of `samebits fix` on programs with threads and pools."""

import json

import pytest

FUTURES = """
    import time
    from concurrent.futures import ThreadPoolExecutor, as_completed

    def load(n):
        time.sleep(0.005)
        return n

    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(load, n) for n in range(12)]
        print([job.result() for job in as_completed(jobs)])
    """
SHARED_GENERATOR = """
    import random
    import time
    from concurrent.futures import ThreadPoolExecutor

    random.seed(1)

    def sample(n):
        time.sleep(0.005)
        return random.random()

    with ThreadPoolExecutor(4) as pool:
        print([x for epoch in range(2) for x in pool.map(sample, range(6))])
    """
UNSEEDED_WORKERS = """
    import multiprocessing
    import random

    def sample(scale):
        return scale * random.random()

    if __name__ == "__main__":
        random.seed(1)
        with multiprocessing.Pool(2) as pool:
            print(pool.map(sample, [1] * 6) + pool.map(sample, [1] * 6))
    """
SEEDED_BY_INITIALIZER = """
    import multiprocessing
    import os
    import random
    from concurrent.futures import ProcessPoolExecutor

    def start_worker():
        random.seed({})

    def sample(scale):
        return scale * random.random()

    if __name__ == "__main__":
        with {}(2, initializer=start_worker) as pool:
            print([*pool.map(sample, [1] * 6), *pool.map(sample, [1] * 6)])
    """
PROGRAMS = {
    "futures": FUTURES,
    "threads": SHARED_GENERATOR,
    "workers": UNSEEDED_WORKERS,
    "process ids": SEEDED_BY_INITIALIZER.format("os.getpid()", "multiprocessing.Pool"),
    "entropy": SEEDED_BY_INITIALIZER.format("", "ProcessPoolExecutor"),
}


@pytest.mark.parametrize("source", PROGRAMS.values(), ids=PROGRAMS)
def test_the_patched_program_repeats_with_twelve_distinct_results(project, source):
    project.write(source)
    done = project.run("samebits", "fix", "--write", "--", "python", "train.py")
    assert done.returncode == 0, done.stderr
    first, second = (json.loads(project.run("python", "train.py").stdout) for _ in range(2))
    assert first == second and len(set(first)) == len(first) == 12
