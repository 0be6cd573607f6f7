"""A segmentation network that asks PyTorch to be deterministic. On a GPU, PyTorch refuses."""

import torch
from torch import nn
from torch.nn import functional

torch.manual_seed(0)
torch.use_deterministic_algorithms(True)


class Segmenter(nn.Module):
    """A small encoder, joined with a pooled view of the whole image."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv2d(3, 16, 3, stride=2, padding=1), nn.ReLU())
        self.context = nn.Sequential(nn.AdaptiveAvgPool2d(3), nn.Conv2d(16, 16, 1))
        self.head = nn.Conv2d(32, classes, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Return a score for each class at each pixel."""
        features = self.encoder(images)
        context = self.context(features)
        context = functional.interpolate(context, features.shape[2:], mode="bilinear")
        scores = self.head(torch.cat([features, context], 1))
        return functional.interpolate(scores, images.shape[2:], mode="bilinear")


images = functional.avg_pool2d(torch.randn(8, 3, 40, 40), 9, stride=1) * 9
masks = images.argmax(1)
model = Segmenter(classes=3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
for step in range(20):
    loss = functional.cross_entropy(model(images), masks)
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()
    print(f"step {step:2}  loss {loss.item():.9f}")
