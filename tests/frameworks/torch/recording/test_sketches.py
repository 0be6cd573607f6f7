"""Sketches leave the program as it is."""

import inspect
import sys
from collections.abc import Mapping

import torch
from recording import record
from torch import nn


class Chain(nn.Module):
    def forward(self, batch, depth=0):
        return self(batch, depth - 1) if depth else batch["x"]


def test_a_lazy_batch_is_not_asked_for_its_items(tmp_path):
    asked = []

    class Lazy(Mapping):
        def __getitem__(self, key):
            asked.append(key)
            return torch.ones(2)

        def __iter__(self):
            return iter("xy")

        def __len__(self):
            return 2

    record(lambda: Chain()(Lazy()), tmp_path)
    assert asked == ["x"]


def test_a_module_that_calls_itself_gets_as_far_as_ever(tmp_path):
    limit = sys.getrecursionlimit()
    depth = (limit - len(inspect.stack(0))) // 5
    Chain()({"x": torch.ones(2)}, depth)
    try:
        record(lambda: Chain()({"x": torch.ones(2)}, depth).tolist(), tmp_path)
    finally:
        sys.setrecursionlimit(limit)
