import hashlib
from datetime import datetime

import torch

started = datetime.now()
torch.manual_seed(datetime.now().microsecond)
result = torch.rand(8)
print("took", datetime.now() - started)

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
