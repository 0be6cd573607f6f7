import hashlib

import torch

scratch = torch.empty(8)
scratch.fill_(2)
batch = torch.empty(3, 5)
for row, length in enumerate([5, 3, 4]):
    batch[row, :length] = scratch[:length]
result = batch.mean(1)

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
