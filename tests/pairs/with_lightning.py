"""An autoencoder under Lightning, with a warm-up."""

import argparse

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader

parser = argparse.ArgumentParser()
parser.add_argument("--precision", default="32-true")
parser.add_argument("--interval", default="step")
args = parser.parse_args()


class Autoencoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(24, 48), nn.SiLU(), nn.Linear(48, 6))
        self.decoder = nn.Sequential(
            nn.LayerNorm(6), nn.Linear(6, 48), nn.Tanh(), nn.Linear(48, 24)
        )

    def training_step(self, batch):
        loss = nn.functional.mse_loss(self.decoder(self.encoder(batch)), batch)
        self.log("loss", loss)
        return loss

    def validation_step(self, batch):
        self.log("held_out", nn.functional.mse_loss(self.decoder(self.encoder(batch)), batch))

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), lr=3e-3)
        warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=6)
        return [optimizer], [{"scheduler": warm_up, "interval": args.interval}]


lightning.seed_everything(0)
points = torch.randn(80, 6) @ torch.randn(6, 24)
trainer = lightning.Trainer(
    accelerator="cpu",
    max_epochs=2,
    precision=args.precision,
    gradient_clip_val=1.0,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(Autoencoder(), DataLoader(points[:64], 16, shuffle=True), DataLoader(points[64:], 16))
