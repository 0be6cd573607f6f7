"""Fit a line to each of several series, on threads."""
import hashlib
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np


def fit(index):
    rng = np.random.default_rng([10, index])
    x = rng.uniform(0, 1, 200)
    time.sleep(0.002)
    return np.polyfit(x, index * x + rng.normal(0, 0.1, 200), 1)


lines = np.zeros((16, 2))
with ThreadPoolExecutor(4) as pool:
    futures = {pool.submit(fit, index): index for index in range(16)}
    for future in as_completed(futures):
        lines[futures[future]] = future.result()

print(f"steepest {lines[:, 0].max():.3f}")
print("final", hashlib.sha256(lines.tobytes()).hexdigest()[:16])
