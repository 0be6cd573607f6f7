"""Estimate how far a beam bends, given the tolerances of its parts."""
import hashlib

import numpy as np
from scipy.stats import qmc


class Experiment:
    low, high = [1.9, 0.048, 190e9], [2.1, 0.052, 210e9]

    def __init__(self, seed):
        np.random.seed(seed)
        self.engine = qmc.LatinHypercube(d=3)

    def run(self, count):
        length, side, stiffness = qmc.scale(self.engine.random(count), self.low, self.high).T
        load = np.random.normal(900, 30, count)
        return 4 * load * length**3 / (stiffness * side**4)


bends = Experiment(seed=4).run(500)
print(f"mean bend {bends.mean():.3f} m")
print("final", hashlib.sha256(bends.tobytes()).hexdigest()[:16])
