"""An update that is written by hand is a step, at both levels alike, and nothing else is."""

import pytest
import torch
from recording import record
from torch import nn
from torch.utils.checkpoint import checkpoint

from samebits.compare import compare
from samebits.diagnose.recordings import explain_recordings
from samebits.trace import frames
from samebits.trace.events import BY_HAND

STEPS = 5


def new_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 1))


def batch(step, odd):
    return torch.randn(8, 4) * (1 + (step == odd))  # batch


def in_place(update, passes=1, idle_optimizer=False, logs=False):
    def program(odd=None):
        model = new_model()
        idle = torch.optim.SGD(model.parameters()) if idle_optimizer else model
        for step in range(STEPS):
            idle.zero_grad()
            for _ in range(passes):
                (loss := model(batch(step, odd)).square().mean()).backward()
                logs and loss.item()
            with torch.no_grad():
                for p in model.parameters():
                    update(p)
                    logs and p.norm().item()

    return program


def subtract(p):
    p -= 0.1 * p.grad


def with_grad(odd=None):
    parameters = list((model := new_model()).parameters())
    for step in range(STEPS):
        gradients = torch.autograd.grad(model(batch(step, odd)).square().mean(), parameters)
        with torch.no_grad():
            torch._foreach_add_(parameters, gradients, alpha=-0.1)


def bare_leaves(odd=None):
    torch.manual_seed(0)
    w, b = torch.randn(4, requires_grad=True), torch.zeros((), requires_grad=True)
    for step in range(STEPS):
        (batch(step, odd) @ w + b).square().mean().backward()
        for p in w, b:
            p.data -= 0.1 * p.grad
            p.grad.zero_()


def checkpointed(odd=None):
    model = new_model()
    for step in range(STEPS):
        x = batch(step, odd).requires_grad_()
        checkpoint(model, x, use_reentrant=True).square().mean().backward()
        for p in model.parameters():
            p.data.sub_(p.grad, alpha=0.01)


def rebound(odd=None):
    torch.manual_seed(0)
    w = torch.randn(4, requires_grad=True)
    for step in range(STEPS + 1):  # the last update is followed by no backward pass
        (batch(step, odd) @ w).square().mean().backward()
        w = (w - 0.1 * w.grad).detach().requires_grad_()


def functional(odd=None):
    torch.manual_seed(0)
    weights = {"a": torch.randn(4, 8), "b": torch.randn(8)}
    gradient = torch.func.grad(lambda w, x: ((x @ w["a"]).tanh() @ w["b"]).square().mean())
    for step in range(STEPS + 1):
        found = gradient(weights, batch(step, odd))
        weights = {name: w - 0.1 * found[name].sign() for name, w in weights.items()}


BY_HANDS = {
    "subtract": in_place(subtract),
    "data.add_": in_place(lambda p: p.data.add_(p.grad, alpha=-0.1)),
    "data =": in_place(lambda p: setattr(p, "data", p.data - 0.1 * p.grad)),
    "two writes": in_place(lambda p: p.mul_(0.99).sub_(0.1 * p.grad)),
    "accumulated": in_place(subtract, passes=3, logs=True),
    "beside an idle optimizer": in_place(subtract, idle_optimizer=True),
    **{f.__name__: f for f in (with_grad, bare_leaves, checkpointed, rebound, functional)},
}


def marks(trace):
    return [(o.steps, o.reads, o.digest) for o in trace.processes[0].outcomes]


@pytest.mark.parametrize("name", BY_HANDS)
def test_each_update_is_a_step(name, tmp_path, line_of):
    program = BY_HANDS[name]
    ops, steps = (record(program, tmp_path, level) for level in ("ops", "steps"))
    assert ops.steps == STEPS
    assert marks(ops) == marks(steps)
    found = compare(ops, record(lambda: program(odd=3), tmp_path)).difference
    assert (found.step, found.spot.site.line) == (3, line_of("batch"))
    assert compare(steps, record(lambda: program(odd=3), tmp_path, "steps")).difference.step == 3
    assert record(program, tmp_path, "steps", steps=2).steps == 2


def attack(model, x):
    delta = torch.zeros_like(x, requires_grad=True)
    for _ in range(3):
        (gradient,) = torch.autograd.grad(model(x + delta).sum(), delta)
        delta.data += 0.01 * gradient.sign()
    return x + delta.detach()


def attack_frozen(model, x):
    x = attack(model.requires_grad_(False), x)
    model.requires_grad_(True)
    return x


def climb(model, x):
    model(x).square().mean().backward()
    for p in model.parameters():
        p.data += 0.01 * p.grad
    return x


@pytest.mark.parametrize("before", [attack, attack_frozen, climb])
def test_a_program_with_an_optimizer_has_only_its_steps(before, tmp_path):
    def program():
        optimizer = torch.optim.SGD((model := new_model()).parameters())
        for step in range(STEPS):
            model(before(model, batch(step, None))).square().mean().backward()
            optimizer.step()
            model[0].weight.data.clamp_(-0.1, 0.1)

    steps = record(program, tmp_path, "steps").processes[0].steps
    assert [step.optimizer for step in steps] == ["SGD #1"] * STEPS


@pytest.mark.parametrize("is_frozen", [False, True])
def test_saliency_has_no_steps(is_frozen, tmp_path):
    def program():
        model = new_model().requires_grad_(not is_frozen)
        for step in range(STEPS):
            model(x := batch(step, None).requires_grad_()).square().sum().backward()
            x.grad.abs().sum().item()
            is_frozen or attack(model, x.detach())

    assert record(program, tmp_path, "steps").steps == 0


@pytest.mark.parametrize("level", ["ops", "steps"])
def test_an_older_recording_is_compared_without_the_steps_that_it_lacks(
    level, tmp_path, monkeypatch
):
    program = in_place(subtract, logs=True)
    new, odd = record(program, tmp_path, level), record(lambda: program(3), tmp_path, level)
    with monkeypatch.context() as patch:
        patch.setattr("samebits.frameworks.torch.recording.updates._leaves_behind", lambda _: [])
        old = record(program, tmp_path, level)
    old.processes[0].format = frames.FORMAT - 1
    assert (old.steps, new.processes[0].steps[0].optimizer) == (0, BY_HAND)
    assert explain_recordings(old, new)[0].verdict == "identical"
    assert marks(new) == marks(old)
    assert explain_recordings(odd, old)[0].verdict == "diverged"
