"""A residual CNN with BatchNorm and ReLU, which is validated in the middle of its training."""

import sys

import torch
from torch import nn

layout = torch.channels_last if "--channels-last" in sys.argv else torch.contiguous_format


def convolution(before, after):
    return nn.Sequential(nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = convolution(3, 16)
        self.first = convolution(16, 16)
        self.second = convolution(16, 16)
        self.head = nn.Linear(16, 10)

    def forward(self, images):
        x = nn.functional.max_pool2d(self.stem(images).relu_(), 2)
        x = x + self.second(self.first(x).relu_())
        return self.head(x.relu().mean((2, 3)))


def batch():
    images = torch.randn(16, 3, 24, 24).contiguous(memory_format=layout)
    return images, torch.randint(10, (16,))


@torch.no_grad()
def validate():
    model.eval()
    images, labels = batch()
    print("accuracy", (model(images).argmax(1) == labels).float().mean().item())
    if "--stay-in-eval" not in sys.argv:
        model.train()


torch.manual_seed(0)
model = Net().to(memory_format=layout)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=5e-4)
for step in range(10):
    images, labels = batch()
    loss = nn.functional.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
    if step == 6:
        validate()
