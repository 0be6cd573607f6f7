"""Uses each of PyTorch's hooks once, and prints which."""

from contextlib import suppress
from importlib import import_module

import torch

# So that the private names in these are tried too. The first loads Dynamo and most of Inductor.
import torch._inductor.compile_fx
import torch._inductor.cudagraph_trees

with suppress(Exception):  # it is optional, and one that is broken says nothing of our hooks
    import_module("torchvision")

model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loss = model(torch.ones(2)).sum()
torch.autograd.backward(loss)
optimizer.step()
loss.item()
print("operations", "backward passes", "optimizer steps", "values read", sep="\n")
