"""One training loop, run a step at a time: it reads a line, steps, and prints the seconds taken."""

import sys
import time
from contextlib import contextmanager, nullcontext

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode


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


def large_transformer():
    """As large as GPT-2, for a GPU."""
    layer = nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
    layers = [nn.TransformerEncoder(layer, 12), nn.Flatten(), nn.Linear(512 * 768, 10)]
    return layers, torch.randn(16, 512, 768)


def resnet50():
    layers, channels = [*block(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for width, count in (64, 3), (128, 4), (256, 6), (512, 3):
        for nth in range(count):
            layers.append(Bottleneck(channels, width, 2 if nth == 0 and width > 64 else 1))
            channels = 4 * width
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)]
    return layers + head, torch.randn(128, 3, 224, 224)


def block(inputs, outputs, size, stride=1):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


class Bottleneck(nn.Module):
    def __init__(self, channels, width, stride):
        super().__init__()
        narrow = *block(channels, width, 1), nn.ReLU(), *block(width, width, 3, stride), nn.ReLU()
        self.body = nn.Sequential(*narrow, *block(width, 4 * width, 1))
        self.skip = nn.Sequential(
            *block(channels, 4 * width, 1, stride) if channels != 4 * width else ()
        )

    def forward(self, x):
        return (self.body(x) + self.skip(x)).relu()


def training_step(name, device):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    makers = mlp, cnn, transformer, large_transformer, resnet50
    layers, batch = {make.__name__: make for make in makers}[name]()
    model, batch = nn.Sequential(*layers).to(device), batch.to(device)
    labels = torch.randint(10, (len(batch),), device=device)
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch), labels).backward()
        optimizer.step()
        if device == "cuda":
            torch.cuda.synchronize()

    return step


@contextmanager
def debug_mode():
    from torch.utils._debug_mode import DebugMode

    with DebugMode(), DebugMode.log_tensor_hashes():
        yield


class EmptyMode(TorchDispatchMode):
    """The floor: what PyTorch charges for showing each operation to Python."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **kwargs or {})


PEERS = {"debug-mode": debug_mode, "empty-mode": EmptyMode}

if __name__ == "__main__":
    name, device, *peer = sys.argv[1:]
    step, around = training_step(name, device), PEERS[peer[0]] if peer else nullcontext
    for _ in sys.stdin:
        with around():  # anew for each step, or DebugMode's log would fill the memory
            began = time.perf_counter()
            step()
            seconds = time.perf_counter() - began
        print(seconds, flush=True)
