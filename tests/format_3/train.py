import json
import sys
import time

import torch

torch.manual_seed(0)
model = torch.nn.BatchNorm1d(2)
for _ in range(2):
    began = time.time()
    model(torch.randn(4, 2)).square().sum().backward()
    with torch.no_grad():
        model.weight -= 0.1 * model.weight.grad
    print(model.weight.sum().item(), time.time() - began)
with open("scores.json", "w") as file:
    json.dump({"score": len(sys.argv)}, file)
