"""Functions that numba compiles, which call what a probe would wrap or rewrite."""

import random

import numba
import numpy as np
from showing import main, program


@numba.njit
def filled(n):
    first, second = np.empty(n), np.empty_like(np.ones(n))
    for i in range(n):
        first[i], second[i] = n - i, hash(i) + max([j for j in range(n)])  # noqa: C416
    return first - second, sorted({n, n - 1})


@numba.njit
def drawn():
    np.random.seed(1)
    random.seed(1)
    return np.random.rand(2), np.random.randint(0, 9), random.random(), random.gauss(0.0, 1.0)


@program
def functions():
    return filled(3), drawn(), numba.njit(lambda rng: rng.random())(np.random.default_rng(0))


@program
def closures_and_classes():
    gain = 3

    @numba.njit(parallel=True)
    def total(n):
        def scaled(i):
            return abs(i - gain)

        result = 0
        for i in numba.prange(n):
            result += scaled(i)
        return result

    @numba.experimental.jitclass([("count", numba.int64)])
    class Counter:
        def __init__(self):
            self.count = len(range(gain - 1))

    gap = numba.vectorize(["f8(f8, f8)"])(lambda a, b: abs(a - b))
    return total(9), Counter().count, gap(np.ones(2), 4.0)


if __name__ == "__main__":
    main()
