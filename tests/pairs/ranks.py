"""A recurrent classifier, in one process or under torchrun."""

import os
import sys

import torch
from torch import distributed, nn

rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 16)
        self.recurrent = nn.GRU(16, 24, batch_first=True)
        self.head = nn.Linear(24, 4)

    def forward(self, tokens):
        states, _ = self.recurrent(self.embedding(tokens))
        return self.head(states[:, -1])


torch.manual_seed(0)
model = Classifier()
if world > 1:
    distributed.init_process_group("gloo")
    wrapped = nn.parallel.DistributedDataParallel(model)
    model = wrapped.module if "--unwrap" in sys.argv else wrapped
optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
for step in range(6):
    tokens, labels = torch.randint(50, (16, 9)), torch.randint(4, (16,))
    loss = nn.functional.cross_entropy(model(tokens[rank::world]), labels[rank::world])
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.25)
    optimizer.step()
    if rank == 0:
        print(step, loss.item())
if world > 1:
    distributed.destroy_process_group()
