"""Shared by the tests that check a function in their own process."""

import itertools

import torch
from torch import nn

import samebits

_jitter = itertools.count(1)


@torch.library.custom_op("tests::wobble", mutates_args=())
def wobble(x: torch.Tensor) -> torch.Tensor:
    """A race that never happens to agree."""
    return x + next(_jitter) * 1e-3


def check_runs(function, runs=2):
    """Check `function(run)`, where `run` counts the calls: a difference that no pin can explain."""
    calls = itertools.count()
    return samebits.check(lambda: function(next(calls)), runs=runs)


def train(each_step=None, steps=4, model=None, optimizer=torch.optim.SGD, **options):
    torch.manual_seed(0)
    model = model or nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
    optimizer = optimizer(model.parameters(), lr=0.1, **options)
    for step in range(steps):
        x = torch.randn(8, 4)
        x = x if each_step is None else each_step(step, x, model)
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
    return model


def causes(report):
    return [(finding["cause"], finding["line"]) for finding in report["findings"]]
