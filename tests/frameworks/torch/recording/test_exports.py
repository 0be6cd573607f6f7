"""What TorchScript and ONNX write is an outcome, which leads back to where it began to differ."""

import io

import pytest
import torch
from recording import record
from torch import nn

from samebits.compare import compare

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.ones(2, 3)


def traced_function(model, path):
    weight = model.weight.detach()
    torch.jit.trace(lambda x: x @ weight.T, X, check_trace=False).save(path)


WRITERS = {
    "scripted": lambda model, path: torch.jit.save(torch.jit.script(model), path),
    "to a buffer": lambda model, path: torch.jit.save(torch.jit.script(model), io.BytesIO()),
    "traced": lambda model, path: torch.jit.trace(model, X, check_trace=False).save(path),
    "frozen": lambda model, path: torch.jit.freeze(torch.jit.script(model)).save(path),
    "a function": traced_function,
    "onnx": lambda model, path: torch.onnx.export(model, (X,), path, dynamo=False),
    "onnx by dynamo": lambda model, path: torch.onnx.export(model, (X,), path, dynamo=True),
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.exhaustive] * ("dynamo" in n)) for n in WRITERS],
)
def test_an_export_is_traced_back(name, tmp_path, line_of):
    def program(scale):
        torch.manual_seed(0)
        model = nn.Linear(3, 4).eval()
        model.weight.data.mul_(scale)  # origin
        WRITERS[name](model, str(tmp_path / "model"))

    a, b, c = (record(lambda k=k: program(k), tmp_path) for k in (2, 2, 3))
    assert compare(a, b).verdict == "identical"
    assert compare(a, c).difference.spot.site.line == line_of("origin")
    steps = record(lambda: program(2), tmp_path, "steps")
    assert compare(a, steps).verdict == "identical"
