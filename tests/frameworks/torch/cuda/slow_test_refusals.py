"""Whole checks of programs in which PyTorch refuses an operation that would vary."""

import json

REFUSED = """
    import random, torch
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True)
    model = torch.nn.Conv2d(1, 2, 3)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(3):
        x = model(torch.randn(2, 1, 9, 9))
        x = torch.nn.functional.adaptive_max_pool2d(x, 1)  # refused
        (x.sum() * {scale}).backward()  # scale
        optimizer.step()
    {end}
"""


def test_a_refusal_is_diagnosed_along_with_what_lies_behind_it(project):
    project.write(REFUSED.format(scale="random.random()", end=""))
    report = project.check("--rehearse-cuda")
    assert [(f["cause"], f["line"]) for f in report["findings"]] == [
        ("racy-kernel", project.line("refused")),
        ("unseeded-rng", project.line("scale")),
    ]
    assert report["first_difference"]["phase"] == "backward"
    assert report["fix"]["verified"]
    assert report["fix"]["command"] == [
        "samebits",
        "run",
        "--pin",
        "racy-kernel,unseeded-rng",
        "--",
        "python",
        "train.py",
    ]


def test_a_crash_behind_a_refusal_leaves_the_fix_unverified(project):
    project.write(REFUSED.format(scale=1, end="1 / 0"))
    report = project.check("--rehearse-cuda")
    assert report["verdict"] == "diverged" and not report["fix"]["verified"]
    assert "ZeroDivisionError" in json.dumps(report["notes"])


def test_a_refusal_that_was_caught_explains_no_crash(project):
    project.write("""
        import torch
        torch.use_deterministic_algorithms(True)
        try:
            torch.ones(3).put_(torch.tensor([0]), torch.ones(1))
        except RuntimeError:
            pass
        1 / 0
    """)
    assert project.check()["verdict"] == "inconclusive"
