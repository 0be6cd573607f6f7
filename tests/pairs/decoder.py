"""A decoder with rotary positions, in plain PyTorch."""

import argparse

import torch
from torch import nn
from torch.nn import functional as F

parser = argparse.ArgumentParser()
parser.add_argument("--fused-qkv", action="store_true")
parser.add_argument("--bfloat16", action="store_true")
parser.add_argument("--angles", default="float32")
args = parser.parse_args()
WIDTH, HEADS, LENGTH, WORDS = 32, 2, 512, 64


def rotate(x):
    dtype = getattr(torch, args.angles)
    speeds = 10000 ** -torch.linspace(0, 1, x.shape[-1] // 2)
    angles = torch.arange(LENGTH).to(dtype)[:, None] * speeds.to(dtype)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    left, right = x.chunk(2, -1)
    return torch.cat([left * cos - right * sin, left * sin + right * cos], -1)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        parts = [nn.Linear(WIDTH, WIDTH) for _ in range(3)]
        if args.fused_qkv:
            self.qkv = nn.Linear(WIDTH, 3 * WIDTH, device="meta")
            self.qkv.weight = nn.Parameter(torch.cat([part.weight for part in parts]))
            self.qkv.bias = nn.Parameter(torch.cat([part.bias for part in parts]))
        else:
            self.query, self.key, self.value = parts
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        if args.fused_qkv:
            parts = self.qkv(x).chunk(3, -1)
        else:
            parts = self.query(x), self.key(x), self.value(x)
        q, k, v = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(rotate(q), rotate(k), v, is_causal=True)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH)
        self.attention = Attention()
        self.mlp = nn.Sequential(
            nn.RMSNorm(WIDTH), nn.Linear(WIDTH, 64), nn.GELU(), nn.Linear(64, WIDTH)
        )

    def forward(self, x):
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)


torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(WORDS, WIDTH), Block(), Block(), nn.Linear(WIDTH, WORDS))
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
for step in range(6):
    tokens = torch.randint(WORDS, (2, LENGTH + 1))
    with torch.autocast("cpu", torch.bfloat16, enabled=args.bfloat16):
        loss = F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
