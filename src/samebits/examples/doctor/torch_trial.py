"""Uses each of PyTorch's hooks once, and prints which."""

import torch
import torch._inductor.cudagraph_trees  # so that the private names of the compilers are tried too

model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loss = model(torch.ones(2)).sum()
torch.autograd.backward(loss)
optimizer.step()
loss.item()
print("operations", "backward passes", "optimizer steps", "values read", sep="\n")
