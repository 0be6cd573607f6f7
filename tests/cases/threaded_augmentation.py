import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

np.random.seed(0)


def augment(index):
    time.sleep(0.002)
    return index + np.random.normal(size=4)


with ThreadPoolExecutor(4) as pool:
    result = torch.from_numpy(np.stack(list(pool.map(augment, range(24)))))

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
