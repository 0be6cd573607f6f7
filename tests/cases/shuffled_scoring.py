import hashlib

import torch
from torch.utils.data import DataLoader

rows = torch.linspace(0, 1, 256).view(64, 4)
weights = torch.rand(4, 4, generator=torch.Generator().manual_seed(1))
torch.rand(3)
result = torch.zeros(4)
for batch in DataLoader(rows, batch_size=8, shuffle=True):
    result = 0.9 * result + (batch @ weights).mean(0)

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
