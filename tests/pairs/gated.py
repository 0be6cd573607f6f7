"""A stack of gated feed-forward layers. Its pair records it, and then edits it."""

import torch
from torch import nn
from torch.nn import functional as F


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(32)
        self.gate = nn.Linear(32, 96, bias=False)
        self.up = nn.Linear(32, 96, bias=False)
        self.down = nn.Linear(96, 32, bias=False)

    def forward(self, x):
        normed = self.norm(x)
        opening = F.gelu(self.gate(normed), approximate="tanh")
        return x + self.down(opening * self.up(normed))


torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(80, 32), Gated(), Gated(), nn.Linear(32, 80))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
for step in range(6):
    tokens = torch.randint(80, (64,))
    loss = F.cross_entropy(model(tokens), tokens * 7 % 80)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
