import hashlib
from collections import defaultdict

import torch

tags = defaultdict(set)
for index, word in enumerate(["red", "green", "blue", "cyan", "pink", "gold", "grey", "teal", "lime", "plum"]):
    tags[index % 1].add(word)
ids = {3, 1, 2}
order = [i for i in ids]
result = torch.tensor(order + list(map(ord, "".join(tags[0]))))

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
