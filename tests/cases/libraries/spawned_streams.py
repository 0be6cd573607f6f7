"""Bootstrap a median, with a stream of its own for each task."""
import hashlib

import numpy as np
from joblib import Parallel, delayed


def medians(waits, seed):
    rng = np.random.default_rng(seed)
    return np.median(rng.choice(waits, (40, len(waits))), axis=1)


if __name__ == "__main__":
    waits = np.random.default_rng(0).exponential(4, 120)
    seeds = np.random.SeedSequence(1).spawn(8)
    estimates = np.concatenate(Parallel(n_jobs=2)(delayed(medians)(waits, seed) for seed in seeds))
    print(f"median {estimates.mean():.3f} +- {estimates.std():.3f}")
    print("final", hashlib.sha256(estimates.tobytes()).hexdigest()[:16])
