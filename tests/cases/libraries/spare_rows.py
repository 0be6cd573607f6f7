"""Keep the accepted draws of a rejection sampler in a buffer that is larger than needed."""
import hashlib

import numpy as np

rng = np.random.default_rng(15)
scratch = [rng.normal(size=(400, 2)).tolist() for _ in range(3)]
del scratch

buffer = np.empty((400, 2))
kept = 0
for point in rng.uniform(-1, 1, (300, 2)):
    if point @ point < 1:
        buffer[kept] = point
        kept += 1

inside = buffer[:kept]
print(f"pi is about {4 * kept / 300:.2f}")
print("final", hashlib.sha256(inside.tobytes()).hexdigest()[:16])
