"""`check --vary batch` on whole programs, and the note that suggests it."""

import pytest

PROGRAM = """
    import random, torch
    torch.manual_seed(0)
    class Model(torch.nn.Linear):
        def forward(self, x):
            return torch.nn.functional.softplus(super().forward(x))
    model = Model(500, 100).eval()
    scale = {scale}  # scale
    print(model(torch.randn(1, 500).repeat(7, 1)).mul(scale).tolist())
"""


def test_a_plain_check_notes_equal_rows_that_come_out_unequal(project):
    project.write("""
        import torch
        class Model(torch.nn.Linear):
            def forward(self, x):
                return x + torch.arange(len(x))[:, None] * 1e-7
        torch.manual_seed(0)
        print(torch.nn.GRU(3, 3)(torch.eye(3)[[0, 0, 1]]))
        print(Model(1, 1)(torch.ones(4, 3)).tolist())  # call
    """)
    report = project.check()
    assert report["verdict"] == "identical"
    (note,) = (note for note in report["notes"] if "equal rows" in note)
    assert f"Model at train.py:{project.line('call')}" in note and "--vary batch" in note


def test_vary_batch_joins_the_other_causes(project):
    project.write(PROGRAM.format(scale="random.random()"))
    report = project.check("--vary", "batch")
    assert report["findings"][0]["cause"] == "unseeded-rng"
    assert {f["cause"] for f in report["findings"][1:]} & {"batch-size", "batch-position"}
    assert report["fix"]["command"][:5] == [
        "samebits",
        "run",
        "--pin",
        "unseeded-rng",
        "--batch-invariant",
    ]
    assert report["fix"]["verified"]


def test_vary_batch_in_training_passes_dropout_but_not_batch_norm(project):
    project.write("""
        import torch
        from torch import nn
        torch.manual_seed(0)
        model = nn.Sequential(nn.Dropout(), nn.BatchNorm1d(4))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            nn.MSELoss()(model(torch.randn(8, 4)), torch.ones(8, 4)).backward()
            optimizer.step()
    """)
    report = project.check("--vary", "batch")
    assert [(f["cause"], f["module"]) for f in report["findings"]] == [("batch-mixing", "1")]
    assert report["fix"] is None


def test_vary_batch_with_no_model_is_inconclusive(project):
    project.write("import torch; print(torch.ones(2))")
    assert "called no model" in project.check("--vary", "batch")["reason"]


@pytest.mark.exhaustive
def test_a_program_whose_only_outcome_is_a_comparison(project):
    project.write("""
        import torch
        torch.manual_seed(0)
        model, x = torch.nn.Linear(512, 512), torch.randn(8, 512)
        print(torch.equal(model(x)[:1], model(x[:1])))
    """)
    assert project.check("--vary", "batch")["fix"]["verified"]


@pytest.mark.exhaustive
def test_a_fix_under_which_the_model_cannot_be_tried_is_not_verified(project):
    project.write("""
        import torch
        torch.manual_seed(0)
        model, x = torch.nn.Linear(512, 512), torch.randn(8, 512)
        is_fixed = torch.equal(x[:1] @ model.weight.T, (x @ model.weight.T)[:1])
        print((x if is_fixed else model(x)).sum().item())
    """)
    assert not project.check("--vary", "batch")["fix"]["verified"]
