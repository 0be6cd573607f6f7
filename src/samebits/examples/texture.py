"""Grows a texture by L-BFGS on the image. A CPU repeats it; a GPU gives another each time."""

import torch
from torch import nn
from torch.nn import functional

torch.manual_seed(0)
layers = nn.ModuleList(nn.Conv2d(width, 16, 3) for width in (3, 16, 16)).requires_grad_(False)


def statistics(image: torch.Tensor) -> list[torch.Tensor]:
    grams = []
    smaller = functional.interpolate(image, scale_factor=0.75, mode="bicubic")
    for features in image, smaller:
        for layer in layers:
            features = functional.pad(features, (1, 1, 1, 1), mode="reflect")
            features = functional.avg_pool2d(layer(features).relu(), 2)
            flat = features.flatten(2)
            grams.append(flat @ flat.mT / flat.shape[-1])
    return grams


stripes = torch.linspace(0, 20, 48)
wanted = statistics((stripes[:, None] + stripes * torch.rand(1, 3, 1, 1)).sin())
image = torch.randn(1, 3, 48, 48, requires_grad=True)
optimizer = torch.optim.LBFGS([image], max_iter=5)


def closure() -> torch.Tensor:
    optimizer.zero_grad()
    gaps = [(a - b).square().sum() for a, b in zip(statistics(image), wanted, strict=True)]
    loss = 100 * torch.stack(gaps).sum()
    torch.autograd.backward(loss)
    return loss


for step in range(12):
    print(f"step {step:2}  loss {optimizer.step(closure).item():.9f}")
