"""A generator with no seed, a late seed, or entropy from the system."""

from samebits.causes.sources import KnownSource

CAUSE = "unseeded-rng"
GLOBAL = "the global generator of "  # and then the package
NUMBA, NUMBA_THREADS = "numba's own generator", "the generators of numba's threads"
# Details of a sighting.
IN_TASK = "in a task"  # of a pool of processes
PASSING = "in passing"  # a library seldom draws from the generator that it makes here

_IGNORES_PYTHON = "which `np.random.seed` and `random.seed` do not reach from Python"
COMPILED = {
    NUMBA: KnownSource(
        NUMBA,
        f"the compiled code that this line calls draws from {NUMBA}, {_IGNORES_PYTHON}",
        "seed it from inside compiled code, in the thread that draws: "
        "`numba.njit(lambda s: np.random.seed(s))(0)`, and likewise `random.seed` if it is used",
    ),
    NUMBA_THREADS: KnownSource(
        NUMBA_THREADS,
        "the parallel loop that this line calls draws from a generator of numba's in each thread, "
        "which no seed from outside the loop reaches",
        "seed each iteration inside the `prange` loop, as in `np.random.seed(seed + i)`, or draw "
        "the numbers before the loop",
    ),
}
SEED_EACH_TASK = (
    "give each task a seed of its own, as from `np.random.SeedSequence(0).spawn(n)`, and draw from "
    "a generator made of it; one seed for each worker is not enough, since tasks go to any worker"
)


def reseeding(name: str, seeder: str) -> KnownSource:
    """Describe a call that reseeds from the system, where `seeder` would take a number."""
    return KnownSource(
        name,
        "this line reseeds a generator from the system, which undoes any earlier seed",
        f"remove the call, or write `{seeder}(n)` with a fixed number",
    )
