"""The forecast, made on a CPU, against what the GPU really does."""

import pytest
import torch
from comparing import as_cuda, bits, values_and_gradients
from frameworks.torch.cuda.test_rehearsal import EXACT
from frameworks.torch.recording.test_forecast import CALLS, ROWS

import samebits
from samebits.frameworks.torch.cuda.samples import MAKERS, sample


def on_gpu(function, *args):
    function = function.cuda() if isinstance(function, torch.nn.Module) else function
    return function, *(a.detach().cuda().requires_grad_(a.requires_grad) for a in args)


def distinct(arguments):
    return len({bits(values_and_gradients(*arguments)) for _ in range(50)})


@pytest.mark.parametrize("call", MAKERS)
def test_the_flag_does_what_the_table_says(call):
    row, arguments = ROWS[call], sample(call, "cuda")
    with as_cuda("cuda", strict=True):
        if row.under_flag == "raises":
            with pytest.raises(RuntimeError, match=f"{row.error} does not have a deterministic"):
                values_and_gradients(*arguments)
        else:
            assert distinct(arguments) == 1 or row.under_flag == "silent"


@pytest.mark.parametrize("call", MAKERS)
def test_a_run_on_the_gpu_gets_the_same_forecast(call):
    def work():
        values_and_gradients(*sample(call, "cuda"))
        return 0

    assert ROWS[call].under_flag in [
        h.under_framework_flag for h in samebits.check(work).gpu_hazards
    ]


@pytest.mark.parametrize(
    "name", [*EXACT, *(n for n in CALLS if all(v == "no" for v, _ in CALLS[n][1].values()))]
)
def test_what_is_forecast_to_repeat_does(name):
    make = EXACT.get(name) or CALLS[name][0]

    def seeded(function, *args):
        torch.manual_seed(0)
        with torch.device("cuda"):
            return function(*args)

    with torch.device("cuda"):
        function, *args = on_gpu(*make())
    assert distinct((seeded, function, *args)) == 1


@pytest.mark.parametrize(
    "call", ["`interpolate`, bicubic", "`grid_sample`, 2-D", "`scatter_add`; backward of `gather`"]
)
def test_what_is_forecast_to_vary_does(call):
    """Only calls with so many collisions that agreeing by luck is out of the question."""
    function, *args = sample(call, "cuda")
    repeated = [
        a.detach().repeat(64, *[1] * (a.dim() - 1)).requires_grad_(a.requires_grad) for a in args
    ]
    assert distinct((function, *repeated)) > 1
