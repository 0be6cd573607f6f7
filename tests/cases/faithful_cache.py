import hashlib
import os

import torch

if not os.path.exists("table.pt"):
    torch.save(torch.rand(8, generator=torch.Generator().manual_seed(0)), "table.pt")
torch.manual_seed(0)
result = torch.load("table.pt") + torch.rand(8)

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
