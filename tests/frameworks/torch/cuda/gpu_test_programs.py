"""Whole programs on a GPU, through the real check."""

import pytest
from helpers import causes

HEAD = """\
import torch
from torch import nn
from torch.nn import functional as F

def train(model, batch, steps=6, loss_of=lambda y: y.float().square().mean()):
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = loss_of(model(batch()))
        loss.backward()
        optimizer.step()
    print(loss.item())
"""

FAULTY = {
    "only the CPU's generator has a seed": (
        "unseeded-rng",
        """
torch.default_generator.manual_seed(0)
train(nn.Linear(8, 8).cuda(), lambda: torch.randn(4, 8, device="cuda"))  # guilty
""",
    ),
    "a generator on the GPU is reseeded": (
        "unseeded-rng",
        """
torch.manual_seed(0)
noise = torch.Generator("cuda")
noise.seed()  # guilty
train(nn.Linear(8, 8).cuda(), lambda: torch.randn(4, 8, device="cuda", generator=noise))
""",
    ),
    "memory that nothing wrote": (
        "uninitialized-memory",
        """
torch.manual_seed(0)
padded = torch.empty(4, 8, device="cuda")  # guilty
padded[:, :6] = torch.randn(4, 6)
train(nn.Linear(8, 8).cuda(), lambda: padded)
""",
    ),
    "messages along edges": (
        "racy-kernel",
        """
torch.manual_seed(0)
edges = torch.randint(100, (50_000,), device="cuda")
def gather():
    messages = torch.randn(50_000, 8, device="cuda")
    return torch.zeros(100, 8, device="cuda").index_add(0, edges, messages)  # guilty
train(nn.Linear(8, 8).cuda(), gather)
""",
    ),
    "attention over many keys": (
        "racy-kernel",
        """
torch.manual_seed(0)
def attend(x):
    return F.scaled_dot_product_attention(x, x.flip(-1), x * 2).float().square().mean()  # guilty
model = nn.Linear(64, 64).cuda().bfloat16()
train(model, lambda: torch.randn(2, 4, 2048, 64).to(model.weight), loss_of=attend)
""",
    ),
    "the loss of a segmentation, under PyTorch's switch": (
        "racy-kernel",
        """
torch.manual_seed(0)
torch.use_deterministic_algorithms(True)
labels = torch.randint(5, (8, 64, 64), device="cuda")
def loss_of(scores):
    return F.cross_entropy(scores, labels)  # guilty
train(nn.Conv2d(3, 5, 1).cuda(), lambda: torch.randn(8, 3, 64, 64).cuda(), loss_of=loss_of)
""",
    ),
}

CLEAN = {
    "mixed precision, dropout and pinned memory": """
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 64), nn.Dropout(), nn.BatchNorm1d(64), nn.Linear(64, 1)).cuda()
optimizer, scaler = torch.optim.Adam(model.parameters()), torch.amp.GradScaler()
loader = torch.utils.data.DataLoader(torch.randn(256, 64), 32, True, num_workers=2, pin_memory=True)
for batch in loader:
    optimizer.zero_grad()
    with torch.autocast("cuda"):
        loss = model(batch.to("cuda", non_blocking=True)).square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    copy = loss.detach().to("cpu", non_blocking=True)
    torch.cuda.synchronize()
    print(copy.item())
""",
    "cuDNN's recurrent layers and normalisation": """
torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
first = nn.Sequential(nn.Conv1d(16, 16, 3), nn.BatchNorm1d(16))
model = nn.Sequential(first, nn.LSTM(30, 32, 2, dropout=0.1)).cuda()
train(model, lambda: torch.randn(8, 16, 32, device="cuda"), loss_of=lambda y: y[0].mean())
""",
    "a compiled model": """
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 1)).cuda()
train(torch.compile(model), lambda: torch.randn(32, 64, device="cuda"))
""",
}
STREAMS = """
torch.manual_seed(0)
side, noise = torch.cuda.Stream(), torch.randn(4096, 4096, device="cuda") / 64
def batch():
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        x = noise @ noise
    return x.clone()  # guilty
train(nn.Linear(4096, 8).cuda(), batch)
"""


@pytest.mark.parametrize("name", FAULTY)
def test_the_cause_is_found_and_fixed(project, name):
    cause, body = FAULTY[name]
    project.write(HEAD + body)
    report = project.check()
    assert causes(report) == [(cause, project.line("guilty"))], report
    assert report["findings"][0]["confidence"] == "confirmed"
    assert report["fix"]["verified"] and not report["simulated"]


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_program_is_identical(project, name):
    project.write(HEAD + CLEAN[name])
    report = project.check()
    assert report["verdict"] == "identical", report
    assert any(device.startswith("cuda") for device in report["compared"]["devices"])


def test_the_saved_script_shows_the_race_by_itself(project):
    project.write(HEAD + FAULTY["messages along edges"][1])
    script = project.check("--save-repro", "repro")["repro"]["script"]
    done = project.run("python", script)
    assert "DIFFERENT" in done.stdout, done


def test_a_stream_that_does_not_wait_is_named_whether_or_not_it_shows(project):
    project.write(HEAD + STREAMS)
    report, line = project.check(), project.line("guilty")
    is_noted = f"train.py:{line} uses a tensor without waiting" in str(report["notes"])
    assert is_noted or causes(report) == [("scheduling-order", line)], report
