import hashlib
from os import getpid

import numpy as np
import torch

print("process", getpid())
rng = np.random.default_rng(1000 + getpid())
result = torch.from_numpy(rng.random(8))

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
