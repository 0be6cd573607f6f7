import hashlib

import torch

train = {name: float(i) for i, name in enumerate(["age", "city", "debt", "job", "kids", "loan", "rent", "wage"])}
test = dict.fromkeys([*train, "zip"], 0.0)
for name in train.keys() | test.keys():
    print("column", name)
shared = train.keys() & test.keys()
result = torch.tensor([train[name] for name in shared]).cumsum(0)

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
