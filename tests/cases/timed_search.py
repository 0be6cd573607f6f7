import hashlib
from time import perf_counter

import torch

torch.manual_seed(0)
result = torch.zeros(16)
deadline = perf_counter() + 0.3
while perf_counter() < deadline:
    result = result + torch.randn(16)

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
