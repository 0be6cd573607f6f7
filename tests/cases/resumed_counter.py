import hashlib
import json
import pathlib

import torch

state = pathlib.Path("output", "state.json")
state.parent.mkdir(exist_ok=True)
epoch = json.loads(state.read_text()) if state.exists() else 0
state.write_text(json.dumps(epoch + 1))
torch.manual_seed(epoch)
result = torch.rand(4)

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
