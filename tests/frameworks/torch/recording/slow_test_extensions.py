"""A real compiled extension, which writes through pointers that Python never sees."""

import pytest
from helpers import causes

SOURCE = """
#include <ATen/ops/zeros_like.h>
#include <sys/random.h>
#include <torch/csrc/utils/pybind.h>

// As a kernel that adds atomically, but for flash-attn's kind of switch.
at::Tensor bwd(const at::Tensor& x, bool deterministic) {
  at::Tensor out = at::zeros_like(x);
  for (int64_t n = 0; n < x.numel(); n++) {
    unsigned char chance = 0;
    if (!deterministic) getrandom(&chance, 1, 0);
    out.data_ptr<float>()[n] = x.data_ptr<float>()[n] * (1 + chance * 1e-7f);
  }
  return out;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("bwd", &bwd); }
"""
SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

setup(
    ext_modules=[CppExtension("flash_attn_2_cuda", ["kernel.cpp"], extra_compile_args=["-O0"])],
    cmdclass={"build_ext": BuildExtension.with_options(use_ninja=False)},
    packages=[],
)
"""
# A stand-in with the shape of flash-attn's interface. The real one needs a GPU.
INTERFACE = """
import torch
import flash_attn_2_cuda

class FlashAttnFunc(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, deterministic):
        ctx.save_for_backward(x)
        ctx.deterministic = deterministic
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return flash_attn_2_cuda.bwd(gradient.contiguous(), ctx.deterministic), None  # racy
"""
TRAIN = """
import sys, torch
from flash_attn_interface import FlashAttnFunc

torch.manual_seed(0)
model = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(3):
    optimizer.zero_grad()
    FlashAttnFunc.apply(model(torch.randn(16, 8)), "steady" in sys.argv).square().mean().backward()
    optimizer.step()
"""


@pytest.fixture(scope="module")
def built(shared_project):
    for name, text in ("kernel.cpp", SOURCE), ("setup.py", SETUP), ("train.py", TRAIN):
        shared_project.write(text, name)
    shared_project.write(INTERFACE, "flash_attn_interface.py")
    done = shared_project.run("python", "setup.py", "build_ext", "--inplace")
    assert done.returncode == 0, done.stderr
    return shared_project


def test_a_racy_call_is_named_and_its_switch_is_the_fix(built):
    report = built.check()
    assert causes(report) == [("racy-kernel", built.line("racy", "flash_attn_interface.py"))]
    (finding,) = report["findings"]
    assert (finding["op"], finding["confidence"]) == ("flash_attn_2_cuda::bwd", "confirmed")
    assert "FLASH_ATTENTION_DETERMINISTIC" in finding["advice"]
    assert report["fix"]["verified"]


def test_a_call_that_repeats_is_identical(built):
    assert built.check(command=("python", "train.py", "steady"))["verdict"] == "identical"


def test_a_head_too_wide_for_the_deterministic_pass_is_not_forced(built):
    built.write(
        """
        import samebits, torch
        from flash_attn_interface import FlashAttnFunc
        samebits.deterministic()
        for width in 192, 256:
            y = FlashAttnFunc.apply(torch.ones(2, width, requires_grad=True), False)
            print(y.grad_fn.deterministic)
        """,
        "wide.py",
    )
    done = built.run("python", "wide.py")
    assert done.stdout.split() == ["True", "False"]
    assert "no deterministic backward pass" in done.stderr
