"""A training that can be resumed, and can forget to restore any part of its state."""

PROGRAM = """
import os, random, sys
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

mode, *forgotten = sys.argv[1:]
torch.manual_seed(0), random.seed(0), np.random.seed(0)
shuffler, noise = torch.Generator().manual_seed(1), torch.Generator().manual_seed(2)
data = TensorDataset(torch.randn(32, 4), torch.randn(32, 1))
workers = int(os.environ.get("WORKERS", 0))
loader = DataLoader(data, 8, shuffle=True, generator=shuffler, num_workers=workers)
model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.3), nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.5)
states = {
    "model": (model.state_dict, model.load_state_dict),
    "optimizer": (optimizer.state_dict, optimizer.load_state_dict),
    "scheduler": (scheduler.state_dict, scheduler.load_state_dict),
    "order": (shuffler.get_state, shuffler.set_state),
    "private": (noise.get_state, noise.set_state),
    "torch": (torch.get_rng_state, torch.set_rng_state),
    "random": (random.getstate, random.setstate),
    "numpy": (np.random.get_state, np.random.set_state),
}
if mode == "resume":
    for name, state in torch.load("checkpoint.pt", weights_only=False).items():
        if name not in forgotten:
            states[name][1](state)
for epoch in range(2 if mode == "resume" else 0, 5):
    for x, y in loader:
        x = x * random.uniform(0.9, 1.1) + torch.tensor(np.random.rand(4), dtype=torch.float32)
        x = x + torch.randn(4, generator=noise)
        loss = (model(x) - y).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    scheduler.step()
    print(epoch, loss.item())
    if epoch == 1:
        torch.save({name: get() for name, (get, _) in states.items()}, "checkpoint.pt")
"""
RESUMED_AT = 8


def unrestored(report):
    assert {finding.cause for finding in report.findings} <= {"unrestored-state"}
    return [finding.summary.partition(" not restored")[0] for finding in report.findings]
