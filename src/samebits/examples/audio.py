"""An audio encoder is given the same clip seven times, and returns more than one embedding."""

import torch
from torch import nn

torch.manual_seed(0)


class AudioEncoder(nn.Module):
    """A convolution over each frame of a clip, and a linear head over them all."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(1, 6, (3, 3), padding=(1, 0))
        self.head = nn.Linear(25 * 6 * 12, 16)

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        """Return one embedding for each clip."""
        batch, frames, bands, context = clips.shape
        windows = clips.reshape(batch * frames, 1, bands, context)  # time is folded into the batch
        features = self.convolution(windows)
        features = nn.functional.mish(features)
        embeddings: torch.Tensor = self.head(features.reshape(batch, -1))
        return embeddings


encoder = AudioEncoder().eval()
clip = torch.randn(25, 12, 3)
with torch.no_grad():
    together, alone = encoder(clip.repeat(7, 1, 1, 1)), encoder(clip[None])
print("largest difference from the clip alone:", (together - alone).abs().max().item())
