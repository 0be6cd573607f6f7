import pytest
import torch
from kernel_cases import CASES
from kernel_costs import extra_memory


@pytest.mark.parametrize("name", CASES)
def test_a_kernel_takes_at_most_four_times_its_own_tensors(name):
    torch.manual_seed(0)
    assert extra_memory("cpu", *CASES[name]()) <= 4
