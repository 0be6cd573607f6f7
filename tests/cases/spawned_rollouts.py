import hashlib
import multiprocessing

import numpy as np
import torch


def rollout(steps):
    return np.random.mtrand._rand.normal(size=steps).cumsum()


if __name__ == "__main__":
    np.random.seed(0)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        result = torch.from_numpy(np.stack(pool.map(rollout, [8, 8])))
    print("final", hashlib.sha256(result.numpy().tobytes()).hexdigest())
