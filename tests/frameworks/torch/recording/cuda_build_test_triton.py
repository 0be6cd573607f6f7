"""Triton's launches and its tuner, in its interpreter."""

import pytest
from helpers import causes

INTERPRETED = {"TRITON_INTERPRET": "1"}
PROGRAM = """
import _random, sys
import torch, triton
import triton.language as tl

def timed(kernel, quantiles):
    kernel()
    return [_random.Random().random()] * 3

SIZES = [triton.Config({"BLOCK": 2**n}) for n in range(1, 9)]

@triton.autotune(SIZES if "tuned" in sys.argv else SIZES[3:4], ["width"], do_bench=timed)  # tuner
@triton.jit
def total(rows, out, width, BLOCK: tl.constexpr):
    sums = tl.zeros([BLOCK], tl.float32)
    for start in range(0, 256, BLOCK):
        sums += tl.load(rows + tl.program_id(0) * width + start + tl.arange(0, BLOCK))
    tl.store(out + tl.program_id(0), tl.sum(sums))

@triton.jit
def scatter(rows, out, N: tl.constexpr):
    turn = TURNS.pop()  # the interpreter runs a kernel as Python
    tl.atomic_add(out + tl.arange(0, N), tl.load(rows + turn * N + tl.arange(0, N)))

def in_any_order(meta):
    global TURNS
    TURNS = sorted(range(32), key=lambda _: _random.Random().random())
    return (32,)

torch.manual_seed(0)
rows, out = torch.randn(8, 256), torch.empty(8)
total[(8,)](rows, out, 256)
print(out.tolist())
if "racy" in sys.argv:
    out = torch.zeros(64)
    scatter[in_any_order](rows, out, 64)  # racy
    print(out.tolist())
"""


@pytest.fixture
def check(project):
    project.write(PROGRAM)
    return lambda *words, options=(): project.check(
        *options, command=("python", "train.py", *words), env=INTERPRETED
    )


def test_a_kernel_that_fills_empty_memory_is_identical(check):
    report = check()
    assert report["verdict"] == "identical"
    assert [hazard["op"] for hazard in report["gpu_hazards"]] == ["triton_autotuned::total"]


def test_blocks_that_add_in_any_order_are_a_race(check, project):
    report = check("racy")
    assert causes(report) == [("racy-kernel", project.line("racy"))]
    assert report["findings"][0]["op"] == "triton::scatter"


def test_a_tuned_kernel_is_named_at_its_definition_and_patched(check, project):
    report = check("tuned", options=("--runs", "8"))
    assert causes(report) == [("autotuning", project.line("tuner"))]
    assert report["fix"]["verified"]
    assert "[:1]" in project.run("samebits", "fix", env=INTERPRETED).stdout
