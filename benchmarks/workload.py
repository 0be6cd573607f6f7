"""One training loop, run a step at a time: it reads a line, steps, and prints the seconds taken."""

import sys
import time

import torch
from torch import nn


def mlp():
    layers = [nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)]
    return layers, torch.randn(32, 64)


def cnn():
    layers, channels = [], 3
    for width in 32, 64, 128:
        for _ in range(2):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
            channels = width
        layers.append(nn.MaxPool2d(2))
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10)]
    return layers + head, torch.randn(32, 3, 32, 32)


def transformer():
    layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    layers = [nn.TransformerEncoder(layer, 4), nn.Flatten(), nn.Linear(64 * 256, 10)]
    return layers, torch.randn(8, 64, 256)


torch.set_num_threads(1)
torch.manual_seed(0)
layers, batch = {"mlp": mlp, "cnn": cnn, "transformer": transformer}[sys.argv[1]]()
model, labels = nn.Sequential(*layers), torch.randint(10, (len(batch),))
optimizer = torch.optim.AdamW(model.parameters())

for _ in sys.stdin:
    began = time.perf_counter()
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(batch), labels).backward()
    optimizer.step()
    print(time.perf_counter() - began, flush=True)
