"""What a batch check on a CPU says of CUDA."""

import pytest
import torch
from torch import nn

import samebits


def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.ReLU(), nn.Conv2d(16, 16, 3)).eval()


def test_a_model_that_passes_gets_a_forecast():
    exact = model().requires_grad_(False)
    for parameter in exact.parameters():
        parameter.mul_(40).round_()
    whole_numbers = torch.randint(4, (4, 16, 5, 5)).float()
    report = samebits.check_batch(exact, whole_numbers)
    assert report.verdict == "identical"
    assert any("on CUDA" in note and "`convolution` in `1`" in note for note in report.notes)
    with samebits.batch_invariant():
        assert not any("on CUDA" in n for n in samebits.check_batch(exact, whole_numbers).notes)


@pytest.mark.parametrize("layer", [model, lambda: nn.Sequential(nn.Flatten(), nn.Linear(400, 8))])
def test_the_rehearsal_shows_the_dependence_and_its_remedy(layer):
    with samebits.rehearse_cuda():
        report = samebits.check_batch(layer(), torch.randn(4, 16, 5, 5))
    assert "batch-size" in [finding.cause for finding in report.findings]
    assert (report.fix.python, report.fix.verified) == ("samebits.batch_invariant()", True)
    assert report.simulated
