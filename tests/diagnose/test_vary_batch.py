"""`check --vary batch` on a whole program."""


def test_a_model_that_mixes_its_samples_is_named(project):
    project.write("""
        import torch
        from torch import nn
        torch.manual_seed(0)
        print(nn.Sequential(nn.ReLU(), nn.BatchNorm1d(4))(torch.randn(8, 4)))
    """)
    report = project.check("--quick", "--vary", "batch")
    assert [(f["cause"], f["module"]) for f in report["findings"]] == [("batch-mixing", "1")]
