"""`check --save-repro`, for each cause that lies in one operation."""

import re
import sys

import pytest

RACE = """
import re
import torch
torch.manual_seed(0)
torch.set_num_threads(4)
table = torch.randn(50, 16, requires_grad=True)
table[torch.randint(50, (200_000,))].mul(torch.randn(200_000, 16)).sum().backward()
print(table.grad)
"""
THREADS = """
import re
import torch
torch.manual_seed(0)
norm = torch.nn.LayerNorm(256)
norm(torch.randn(256, 256)).square().sum().backward()
print(norm.weight.grad)
"""
BATCH = """
import re
import torch
torch.manual_seed(0)
print(torch.nn.Linear(512, 256).eval()(torch.randn(16, 512)))
"""
REFUSAL = """
import re
import torch
torch.manual_seed(0)
torch.use_deterministic_algorithms(True)
x = torch.randn(1, 2, 7, 7, requires_grad=True)
torch.nn.functional.adaptive_avg_pool2d(x, 3).sum().backward()
print(x.grad)
"""


@pytest.mark.parametrize(
    ("source", "options", "op", "shown"),
    [
        (RACE, ["--quick"], "index_put", "DIFFERENT"),
        (RACE, [], "index_put", "DIFFERENT"),
        (THREADS, ["--vary", "thread-count"], "native_layer_norm_backward", "DIFFERENT"),
        (BATCH, ["--vary", "batch"], "addmm", "DIFFERENT"),
        (REFUSAL, ["--rehearse-cuda", "--quick"], "_adaptive_avg_pool2d_backward", "about a cuda"),
    ],
    ids=["unexplained", "race", "threads", "batch", "refusal"],
)
def test_the_script_shows_it(project, source, options, op, shown):
    project.write(source)
    report = project.check("--save-repro", "a bug", *options)
    assert report["repro"]["script"] == "a bug/repro.py", report["notes"]
    assert f"torch.ops.aten.{op}" in (project.folder / "a bug/repro.py").read_text()
    (project.folder / "train.py").unlink()
    assert shown in project.run(sys.executable, "-I", "a bug/repro.py").stdout


def test_a_cause_outside_any_operation_has_no_script(project):
    project.write("import random, torch; print(torch.tensor(random.random()))")
    report = project.check("--save-repro", "bug", "--quick")
    assert (report["repro"], (project.folder / "bug").exists()) == (None, False)
    assert "no single operation is to blame" in report["notes"][-1]


def test_a_call_that_never_comes_is_reported(project):
    project.write("import torch; print(torch.ones(2) + 1)")
    options = "-o", "trace", "--save-repro", "bug", "--call", "aten::add@1"
    done = project.run("samebits", "record", *options, "train.py")
    assert (done.returncode, (project.folder / "bug").exists()) == (0, False)
    assert re.search("saved nothing: .* no such call", done.stderr)
