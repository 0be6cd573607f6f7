"""A graph network with every seed set. Run it twice: the losses drift apart all the same."""

import random

import numpy as np
import torch
from torch import nn

random.seed(0)
np.random.seed(0)
torch.manual_seed(0)
torch.set_num_threads(max(2, torch.get_num_threads()))

NODES, EDGES, CLASSES = 500, 60_000, 4
features = torch.randn(NODES, 16)
labels = (features @ torch.randn(16, CLASSES)).argmax(1)
senders, receivers = torch.randint(NODES, (2, EDGES))


class MessagePassing(nn.Module):
    def __init__(self, width_in: int, width_out: int) -> None:
        super().__init__()
        self.message = nn.Linear(width_in, width_out)
        self.update = nn.Linear(width_in, width_out)

    def forward(self, nodes: torch.Tensor) -> torch.Tensor:
        outgoing = self.message(nodes)
        messages = outgoing[senders]
        received = torch.zeros_like(outgoing).index_add(0, receivers, messages)
        updated: torch.Tensor = self.update(nodes) + received * (NODES / EDGES)
        return updated


model = nn.Sequential(MessagePassing(16, 32), nn.ReLU(), MessagePassing(32, CLASSES))
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
for epoch in range(20):
    loss = nn.functional.cross_entropy(model(features), labels)
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()
    print(f"epoch {epoch:2}  loss {loss.item():.9f}")
