"""Traces from the other environments of `make test-versions`, against this one's."""

from pathlib import Path

import pytest
import torch

OTHERS = sorted(Path(__file__).parents[2].glob(".venv-torch-*"))
EXACT = """
import torch
weight = torch.arange(6.0, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.25)
for step in range(3):
    optimizer.zero_grad()
    (weight * weight).sum().backward()
    optimizer.step()
print(weight)
"""
TRANSFORMER = """
import torch
from torch import nn
torch.manual_seed(0)
torch.set_num_threads(1)
layers = nn.Embedding(50, 64), nn.TransformerEncoderLayer(64, 4, 128), nn.Linear(64, 50)
model = nn.Sequential(*layers)
optimizer = torch.optim.AdamW(model.parameters())
for step in range(5):
    tokens = torch.randint(50, (16, 8))
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
    optimizer.step()
"""


def compare(project, other, source):
    project.write(source)
    project.record("ours", "python", "train.py")
    project.record("theirs", str(other / "bin/python"), "train.py")
    report = project.report("diff", "ours", "theirs")
    change = report["environment_changes"][0]
    assert (change["name"], change["a"]) == ("torch", torch.__version__)
    assert change["b"].startswith(other.name.removeprefix(".venv-torch-"))
    return report


def test_there_are_other_versions():
    assert OTHERS, "`make test-versions` installs them"


@pytest.mark.parametrize("other", OTHERS, ids=lambda path: path.name)
def test_exact_arithmetic_is_identical(project, other):
    assert compare(project, other, EXACT)["verdict"] == "identical"


@pytest.mark.parametrize("other", OTHERS, ids=lambda path: path.name)
def test_a_transformer_agrees_or_is_told_apart_at_an_operation(project, other):
    report = compare(project, other, TRANSFORMER + "torch.save(model.state_dict(), 'model.pt')")
    theirs = torch.load(project.folder / "model.pt")
    project.run("python", "train.py")
    ours = torch.load(project.folder / "model.pt")
    is_equal = all(torch.equal(ours[name], theirs[name]) for name in ours)
    assert report["verdict"] == ("identical" if is_equal else "diverged")
    if not is_equal:
        assert report["first_difference"]["op"].startswith("aten::")
        assert "differ in torch" in report["findings"][0]["summary"]
