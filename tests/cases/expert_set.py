import hashlib

import torch


class Expert:
    def __init__(self, scale):
        self.scale = scale
        self.padding = bytearray(scale * 997)


experts = {Expert(scale) for scale in range(1, 60)}
result = torch.ones(4)
while experts:
    result = result.sin() + experts.pop().scale

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
