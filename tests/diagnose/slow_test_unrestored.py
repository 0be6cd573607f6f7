"""Each state, forgotten alone, is named alone."""

import pytest
from resuming import PROGRAM, RESUMED_AT, unrestored

import samebits

NAMED = {
    "model": "the model's parameters were",
    "optimizer": "the optimizer's state was",
    "scheduler": "the learning-rate scheduler was",
    "order": "the data order was",
    "private": "a private random generator was",
    "torch": "the global generator of `torch` was",
    "random": "the global generator of `random` was",
    "numpy": "the global generator of `numpy.random` was",
}


SMALL = """
import sys, torch
torch.manual_seed(0)
model, x = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Linear(3, 1)), torch.randn(5, 4)
model[1].bias.requires_grad = False
optimizer, fault = torch.optim.Adam(model.parameters(), 0.1), sys.argv[1]
if fault != "whole":
    weights, state = torch.load("checkpoint.pt")
    kept = {name: value for name, value in weights.items() if not name.endswith(fault)}
    model.load_state_dict(kept, strict=False)
    optimizer.load_state_dict(state)
for step in range(0 if fault == "whole" else 3, 6):
    optimizer.zero_grad()
    loss = model(x).square().sum()
    print((loss * (2 if fault == "print" and step == 3 else 1)).item())
    loss.backward()
    optimizer.step()
    if step == 2:
        torch.save((model.state_dict(), optimizer.state_dict()), "checkpoint.pt")
"""


def test_a_partial_load_a_frozen_parameter_and_a_value_before_the_first_step(project):
    project.write(SMALL)
    whole = project.record("whole", "--level", "steps", "train.py", "whole")
    for fault, named in {
        "0.weight": ["some of the model's parameters were"],
        "bias": ["the model's parameters were"],
        "print": [],
    }.items():
        report = samebits.diff(whole, project.record(fault, "train.py", fault))
        assert (report.verdict, report.resumed_at, unrestored(report)) == ("diverged", 3, named)


GAN = """
import sys, torch
from torch import nn
torch.manual_seed(0)
maker, judge = nn.Sequential(nn.Linear(2, 8), nn.Dropout()), nn.Linear(8, 1)
judging, making = (torch.optim.Adam(model.parameters(), 0.1) for model in (judge, maker))
parts, fault = ("maker", "judge", "making", "judging"), sys.argv[1]
if fault != "whole":
    saved = torch.load("checkpoint.pt")
    for name in (name for name in parts if not name.startswith(fault)):
        globals()[name].load_state_dict(saved[name])
    torch.set_rng_state(saved["generator"])
    maker.train(fault != "mode")
for turn in range(0 if fault == "whole" else 2, 5):
    for optimizer, sign in (judging, 1), (making, -1):
        optimizer.zero_grad()
        (sign * judge(maker(torch.ones(4, 2))).tanh().sum()).backward()
        optimizer.step()
    if turn == 1 and fault == "whole":
        saved = {name: globals()[name].state_dict() for name in parts}
        torch.save(saved | {"generator": torch.get_rng_state()}, "checkpoint.pt")
"""


@pytest.mark.exhaustive
def test_two_optimizers_and_a_model_left_in_evaluation_mode(project):
    project.write(GAN)
    whole = project.record("whole", "--level", "steps", "train.py", "whole")
    for fault, named in {
        "nothing": [],
        "maker": ["the model's parameters were"],
        "judg": ["the model's parameters were"],
        "making": ["the optimizer's state was"],
        "mode": ["the model's training mode was"],
    }.items():
        report = samebits.diff(whole, project.record(fault, "train.py", fault))
        assert (report.resumed_at, unrestored(report)) == (4, named), fault
        assert report.verdict == ("diverged" if named else "identical")


@pytest.fixture(scope="module")
def wholes(shared_project):
    shared_project.write(PROGRAM)
    return [
        shared_project.record(level, "--level", level, "train.py", "whole")
        for level in ("ops", "steps")
    ]


@pytest.mark.parametrize("forgotten", NAMED)
def test_at_both_levels(wholes, shared_project, forgotten):
    resumed = shared_project.record(forgotten, "train.py", "resume", forgotten)
    by_ops, by_steps = (samebits.diff(whole, resumed) for whole in wholes)
    assert by_ops.resumed_at == by_steps.resumed_at == RESUMED_AT
    assert unrestored(by_ops) == [NAMED[forgotten]]
    vague = "the data order, a private generator or a buffer was"
    assert unrestored(by_steps) == [vague if forgotten == "private" else NAMED[forgotten]]
