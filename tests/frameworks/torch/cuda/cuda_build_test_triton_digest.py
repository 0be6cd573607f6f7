"""The digest's Triton kernel, without a GPU: interpreted, and compiled for two architectures."""

import pytest
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from samebits.frameworks.torch.cuda import portable_triton

INTERPRETED = """
    import torch
    from samebits.frameworks.torch.cuda import buffer, portable, portable_triton

    assert buffer.fastest_adder(torch.device("cpu")) is portable_triton.add
    torch.manual_seed(0)
    for dtype in torch.bool, torch.uint8, torch.bfloat16, torch.float, torch.long, torch.cdouble:
        x = torch.randn(3, 4, 5, 6, 25).mul(50).to(dtype)
        views = [x, x[1, 1, 1, 1, 1], x.flatten()[::7], x[0].movedim(1, -1), x[:, 1:, :, 0, ::2],
                 x.permute(4, 3, 2, 1, 0), x[0, 0, :1].expand(9, 6, 25), x[:0]]
        for view in views:
            sums = torch.zeros(2, dtype=torch.int64)
            portable_triton.add(portable.words_of(view), sums, 0)
            portable.add_plainly(portable.words_of(view), sums, 1)
            assert sums[0] == sums[1], (dtype, view.shape, view.stride())

    portable_triton.add = lambda words, page, slot: None
    try:
        buffer.fastest_adder(torch.device("cpu"))
    except ArithmeticError as error:
        print(error)
"""


def test_it_equals_the_plain_form_and_is_refused_if_it_does_not(project):
    project.write(INTERPRETED)
    done = project.run("python", "train.py", env={"TRITON_INTERPRET": "1"})
    assert done.stdout == "the Triton kernel disagrees with the plain form\n", done.stderr


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("is_line", [False, True])
@pytest.mark.parametrize("architecture", [80, 90])
def test_it_compiles(architecture, is_line, is_wide):
    constants = {"IS_LINE": is_line, "IS_WIDE": is_wide, "BLOCK": portable_triton.BLOCK}
    signature = dict.fromkeys(portable_triton.kernel.arg_names, "i64" if is_wide else "i32")
    signature |= {"words": "*i32", "page": "*i64"} | dict.fromkeys(constants, "constexpr")
    source = ASTSource(portable_triton.kernel, signature, constants)
    compiled = triton.compile(source, target=GPUTarget("cuda", architecture, 32))
    assert compiled.asm["cubin"]
    assert compiled.asm["ptx"].count("atom.global") == 1
