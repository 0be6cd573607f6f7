import hashlib
import time

import torch

torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
logged = time.monotonic()
for step in range(300):
    began = time.perf_counter()
    metrics = {"loss": model(torch.randn(8, 4)).square().mean(), "norm": model.weight.norm()}
    optimizer.zero_grad()
    metrics["loss"].backward()
    optimizer.step()
    seconds = torch.tensor(time.perf_counter() - began)
    if time.monotonic() - logged > 0.02:
        print(step, seconds.item(), {name: metrics[name].item() for name in set(metrics)})
        logged = time.monotonic()
result = model.weight

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
