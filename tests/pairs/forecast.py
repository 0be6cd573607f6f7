"""A forecaster of sequences, whose encoder can be recomputed to save memory."""

import sys

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv1d(3, 12, 5), nn.GELU(), nn.Conv1d(12, 12, 5))
        self.decoder = nn.Sequential(nn.Flatten(), nn.Linear(144, 32), nn.GELU(), nn.Linear(32, 3))

    def forward(self, past):
        if "--checkpoint" in sys.argv:
            code = checkpoint(self.encoder, past, use_reentrant=True)
        else:
            code = self.encoder(past)
        return self.decoder(code)


torch.manual_seed(0)
model = Forecaster()
optimizer = torch.optim.RMSprop(model.parameters(), lr=1e-3)
for step in range(5):
    walk = torch.randn(16, 3, 21).cumsum(2)
    loss = nn.functional.huber_loss(model(walk[..., :-1]), walk[..., -1])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
