"""Ways of training that bend the plain loop, and `torch.compile`."""

import pytest
from helpers import causes

# Each technique has a place for the fault, and all of them are always in use.
PROGRAM = """
    import random, sys, torch
    from torch import nn
    from torch.utils.checkpoint import checkpoint
    torch.manual_seed(0)

    def gain(place):
        # Too little to change which steps overflow.
        return 1.5 + random.random() / 50 if place in sys.argv else 1.5  # drawn

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(context, gradient):
            return gradient * context.saved_tensors[0] * gain("function")  # function

    def block(x):
        return nn.functional.dropout(body(x)) * gain("checkpoint")  # checkpoint

    body, head = nn.Linear(4, 4), nn.Linear(4, 1)
    optimizers = [torch.optim.Adam(body.parameters()), torch.optim.SGD(head.parameters(), 1e-3)]
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**14)  # so that the first steps overflow
    for step in range(12):
        for part in range(2):
            x = torch.randn(8, 4, requires_grad=True)
            if part:
                x = x * gain("accumulation")  # accumulation
            with torch.autocast("cpu", torch.float16):
                y = head(Square.apply(checkpoint(block, x, use_reentrant=bool(part))))
                loss = y.float().square().mean() * gain("scaler")  # scaler
            scaler.scale(loss).backward()
        if head.bias.grad.isfinite():
            head.bias.grad.mul_(gain("optimizers"))  # optimizers
        for optimizer in optimizers:
            scaler.step(optimizer)
            optimizer.zero_grad()
        scaler.update()
    print(scaler.get_scale(), head.weight.tolist(), body.weight.tolist())
"""


@pytest.mark.parametrize("place", ["scaler", "accumulation", "optimizers", "function"])
def test_a_fault_is_located_in(project, place):
    project.write(PROGRAM)
    report = project.check("--quick", command=("python", "train.py", place))
    assert report["first_difference"]["line"] == project.line(place)


def test_a_fault_in_a_checkpointed_block_is_explained_and_fixed(project):
    project.write(PROGRAM)
    report = project.check(command=("python", "train.py", "checkpoint"))
    assert report["first_difference"]["line"] == project.line("checkpoint")
    assert causes(report) == [("unseeded-rng", project.line("drawn"))]
    assert report["fix"]["verified"]


def test_all_of_them_together_are_clean_and_keep_their_bits(project):
    project.write(PROGRAM)
    report = project.check()
    assert report["verdict"] == "identical"
    assert 0 < report["compared"]["steps"] < 24
    plain = project.run("python", "train.py").stdout
    assert project.run("samebits", "record", "-o", "trace", "train.py").stdout == plain


COMPILED = """
    import os, sys, numpy as np, torch
    from torch import nn
    from torch._dynamo.utils import counters
    from torch._inductor import metrics
    torch.manual_seed(0)
    rng = np.random.default_rng(None if "data" in sys.argv else 0)  # made
    model = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model = torch.compile(model, fullgraph=True)
    if "dropout" in sys.argv:
        torch.seed()  # reseeded
    for step in range(3):
        x = torch.from_numpy(rng.random((8, 4), "float32"))  # arrives
        loss = model(x).square().mean()  # called
        loss.backward()
        optimizer.step()
        print(loss.item().hex())
    print(dict(counters["stats"]), metrics.generated_kernel_count)
"""


def test_compiled_training_stays_compiled_with_the_same_bits(project):
    project.write(COMPILED)
    plain = project.run("python", "train.py").stdout
    assert "'unique_graphs': 1" in plain
    assert project.run("samebits", "record", "-o", "trace", "train.py").stdout == plain
    report = project.check()
    assert (report["verdict"], report["also_differing"]) == ("identical", [])
    assert report["cleared"]["torch.compile::backward"] == 3
    assert "recorded at its boundary" in report["notes"][0]


@pytest.mark.parametrize(
    ("fault", "first", "origin"),
    [
        pytest.param("data", "arrives", "made", marks=pytest.mark.exhaustive),
        ("dropout", "called", "reseeded"),
    ],
)
def test_a_difference_is_followed_through_a_compiled_region(project, fault, first, origin):
    project.write(COMPILED)
    report = project.check(command=("python", "train.py", fault))
    assert report["first_difference"]["line"] == project.line(first)
    assert causes(report) == [("unseeded-rng", project.line(origin))]
    assert report["fix"]["verified"]
    assert not any("could not be tested" in note for note in report["notes"])


@pytest.mark.exhaustive
def test_a_race_in_a_compiled_region_is_found_at_its_boundary(project):
    project.write("""
        import torch
        torch.manual_seed(0)
        torch.set_num_threads(4)
        total = torch.compile(lambda x, i: torch.zeros(4, 8).index_add(0, i, x.sin()))
        x, i = torch.randn(200_000, 8), torch.randint(4, (200_000,))
        for _ in range(30):
            total(x, i).tolist()
    """)
    report = project.check("--runs", "4")
    first, (finding,) = report["first_difference"], report["findings"]
    assert (first["op"], first["location"]) == ("torch.compile::forward", "boundary")
    assert (finding["cause"], finding["confidence"]) == ("racy-kernel", "confirmed")
    assert report["fix"]["python"] == "samebits.deterministic()"
    assert report["fix"]["verified"]


def test_a_back_end_that_fuses_nothing_keeps_its_bits(project):
    project.write("""
        import torch
        from torch._dynamo.utils import counters

        @torch.compile(fullgraph=True, backend="aot_eager")
        def forward(x):
            return torch.empty(4).copy_(x).sin().sum()

        torch.manual_seed(0)
        print(forward(torch.rand(4)).item(), dict(counters["stats"]))
    """)
    plain = project.run("python", "train.py").stdout
    assert "'unique_graphs': 1" in plain
    assert project.run("samebits", "record", "-o", "trace", "train.py").stdout == plain
    assert project.run("samebits", "run", "train.py").stdout == plain
