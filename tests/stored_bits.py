"""Programs whose hashes under hardware invariance are stored. As a script, prints the named ones'.

A change to a hash is a change to the arithmetic, and needs a new version of it.
"""

import hashlib
import json
import sys
import warnings

import torch
import torch.nn.functional as F
from torch import nn, optim

import samebits

TRAININGS = {
    "transformer": "1e23cbf7661b0846",
    "convolutions": "d08804e8550ee675",
    "recurrence": "805f32a62f63ebf6",
}
PRETRAINED = {
    "sentence-transformers/all-MiniLM-L6-v2": "5a98b4657a480817",
    "distilbert/distilgpt2": "a9973735baf761c2",
    "microsoft/resnet-50": "40dee934dff6b96e",
    "facebook/dinov2-small": "298902cd4625d6ea",
}
# What stands for other machines on this one.
MACHINES = {
    "this": {"OMP_NUM_THREADS": "2"},
    "oldest": {
        "OMP_NUM_THREADS": "1",
        "ATEN_CPU_CAPABILITY": "default",
        "MKL_CBWR": "COMPATIBLE",
        "ONEDNN_MAX_CPU_ISA": "SSE41",
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2",
        "SAMEBITS_INSTRUCTIONS": "scalar",
    },
}


def train(model, loss_of_batch, optimizer, schedule):
    for _ in range(4):
        optimizer.zero_grad()
        loss_of_batch().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        schedule.step()
    # ARM would round this sum otherwise, straight from float64.
    assert torch.tensor([1, 2**-11, 2**-24], dtype=torch.half).sum() == 1
    return list(model.state_dict().values())


def transformer():
    layers = [
        nn.TransformerEncoderLayer(24, 2, 300, dropout, "gelu", batch_first=True)
        for dropout in (0.0, 0.1)
    ]
    model = nn.Sequential(nn.Embedding(50, 24), *layers, nn.RMSNorm(24), nn.Linear(24, 50))

    def loss():
        tokens = torch.randint(50, (3, 18))
        logits = model(tokens[:, :-1])
        return F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten(), label_smoothing=0.1)

    optimizer = optim.AdamW(model.parameters(), 1e-2)
    return train(model, loss, optimizer, optim.lr_scheduler.CosineAnnealingLR(optimizer, 7))


def convolutions():
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 8, 3, 2, 1, groups=4), nn.GroupNorm(2, 8), nn.SiLU()),
        *(nn.Upsample(scale_factor=2.5, mode="bilinear"), nn.AvgPool2d(3, 1), nn.Softplus()),
        *(nn.ConvTranspose2d(8, 3, 4, 2, 1), nn.Upsample(16, mode="bicubic")),
    )

    def loss():
        images = torch.rand(3, 3, 16, 16)
        with torch.autocast("cpu", torch.bfloat16):
            noisy = F.conv2d(images + torch.randn_like(images) / 9, torch.rand(3, 3, 1, 1))
        out = model(noisy.float())
        return F.mse_loss(out.sigmoid(), images) + F.binary_cross_entropy_with_logits(out, images)

    optimizer = optim.SGD(
        model.parameters(), 0.1, 0.9, weight_decay=1e-3, nesterov=True, foreach=True
    )
    return train(model, loss, optimizer, optim.lr_scheduler.ExponentialLR(optimizer, 0.93))


def recurrence():
    model = nn.ModuleList([nn.LSTM(5, 12, bidirectional=True), nn.GRU(24, 7), nn.Linear(7, 4)])
    nn.init.orthogonal_(model[2].weight)

    def loss():
        logits = model[2](model[1](model[0](torch.randn(6, 3, 5))[0])[0])
        policy = torch.distributions.Categorical(logits=logits)
        return (policy.log_prob(policy.sample()) * torch.randn(3)).mean() - policy.entropy().std()

    optimizer = optim.Adam(model.parameters(), 1e-2, fused=True)
    return train(model, loss, optimizer, optim.lr_scheduler.OneCycleLR(optimizer, 0.03, 9))


def pretrained(name):
    import transformers

    model = transformers.AutoModel.from_pretrained(name).eval()
    torch.manual_seed(0)  # loading may or may not draw
    takes_text = model.main_input_name == "input_ids"
    with torch.no_grad():
        return [model(torch.randint(9000, (1, 7)) if takes_text else torch.randn(1, 3, 42, 42))[0]]


def hash_of(name):
    torch.manual_seed(0)
    tensors = globals()[name]() if name in TRAININGS else pretrained(name)
    assert all(tensor.isfinite().all() for tensor in tensors)
    return hashlib.sha256(b"".join(t.numpy().tobytes() for t in tensors)).hexdigest()[:16]


if __name__ == "__main__":
    warnings.filterwarnings("error", "samebits cannot vouch")
    samebits.hardware_invariant()
    print(json.dumps({name: hash_of(name) for name in sys.argv[1:] or TRAININGS}))
