"""Price an option from simulated paths."""
import hashlib

import numpy as np
from numba import njit, prange


@njit(parallel=True)
def simulate(paths, days, seed):
    np.random.seed(seed)
    prices = np.ones(paths)
    for path in prange(paths):
        for day in range(days):
            prices[path] *= 1 + 0.01 * np.random.randn()
    return prices


prices = simulate(4000, 60, 42)
print(f"price {np.maximum(prices - 1, 0).mean():.4f}")
print("final", hashlib.sha256(prices.tobytes()).hexdigest()[:16])
