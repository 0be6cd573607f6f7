"""The stand-alone scripts that show a guilty operation."""

import ast
import sys

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from variants import exhaustive

import samebits
from samebits.frameworks.torch.repro.script import Repro
from samebits.probe.sites import Where


class Centre(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


def output_of(project, script, *launcher):
    done = project.run(*launcher, sys.executable, script)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("model", "shape", "op", "is_cured"),
    [
        (Centre, (6, 5), "mean", False),
        *exhaustive(
            (lambda: nn.Linear(512, 256), (16, 512), "addmm", True),
            (nn.Sigmoid, (8, 37), "sigmoid", True),
            (nn.Dropout, (8, 37), "bernoulli_", False),
        ),
    ],
)
def test_the_script_of_a_batch_check(project, model, shape, op, is_cured):
    torch.manual_seed(0)
    report = samebits.check_batch(model(), 3 * torch.randn(shape))
    script = report.save_repro(project.folder / "bug")
    assert report.repro.script == str(script)
    assert f"torch.ops.aten.{op}." in script.read_text()
    assert "DIFFERENT" in output_of(project, script)
    if is_cured:
        cured = output_of(project, script, "samebits", "run", "--batch-invariant")
        assert cured.endswith(": equal\n")
    with pytest.raises(samebits.SamebitsError, match="already exists"):
        report.save_repro(script.parent)


def test_an_innocent_model_has_no_script(tmp_path):
    with pytest.raises(samebits.SamebitsError, match="no operation was found guilty"):
        samebits.check_batch(nn.ReLU(), torch.ones(4, 3)).save_repro(tmp_path)


def test_tensors_keep_their_bits_and_strides_and_names_stay_text(tmp_path):
    values = torch.randn(4, 6, 5)
    tensors = [
        values.permute(2, 0, 1),
        values[1:, ::2, 3],
        values[0, 0].expand(3, 5),
        values.bfloat16(),
        values > 0,
        torch.randn(3, dtype=torch.complex64),
        torch.empty(0, 2),
        torch.tensor(float("nan")),
    ]
    repro = Repro("aten::x", Where("a\nraise SystemExit(1) # .py", 1))
    repro.functions["saved"] = [f"return {repro.tensors.source(tensors)}"]
    repro.save(str(tmp_path))
    source, names = (tmp_path / "repro.py").read_text(), {"__file__": str(tmp_path / "repro.py")}
    threads = torch.get_num_threads()
    exec(source, names)
    assert torch.get_num_threads() == threads
    for loaded, tensor in zip(names["saved"](), tensors, strict=True):
        assert loaded.stride() == tensor.stride()
        torch.testing.assert_close(loaded, tensor, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(load_file(tmp_path / "repro.safetensors")["t0"], tensors[0])
    imports = (
        n for n in ast.walk(ast.parse(source)) if isinstance(n, (ast.Import, ast.ImportFrom))
    )
    needed = {getattr(node, "module", None) or node.names[0].name for node in imports}
    assert needed - sys.stdlib_module_names == {"torch"}
