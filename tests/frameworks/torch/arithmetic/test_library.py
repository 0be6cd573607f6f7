"""The C library: every build gives the same bits, and they are those of the definition."""

import math
import random
import re
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import torch
from comparing import bits

from samebits.frameworks.torch.arithmetic import c, library, sums
from samebits.frameworks.torch.arithmetic.contraction import product
from samebits.frameworks.torch.arithmetic.loops import apply

LOOPS = re.findall(r"^LOOP\((\w+),", (c.SOURCES / "loops.c").read_text(), re.M)
DTYPES = torch.float32, torch.float64


@pytest.fixture(autouse=True)
def loaded():
    threads = torch.get_num_threads()
    library.choose()
    torch.manual_seed(0)
    yield
    library.choose()
    torch.set_num_threads(threads)


def awkward(dtype, *shape, share=0.3):
    """Values of every size, among them NaNs of both signs, infinities, zeros and subnormals."""
    info = torch.finfo(dtype)
    odd = [math.nan, math.inf, 0.0, 1.0, 0.5, 2.0, 3.0, info.max, info.tiny, info.tiny / 8, 1e30]
    odd = torch.tensor(odd, dtype=dtype)
    x = torch.randn(shape, dtype=dtype) * 10 ** torch.randint(-3, 3, shape).to(dtype)
    chosen = torch.cat([odd, -odd])[torch.randint(2 * len(odd), shape)]
    return torch.where(torch.rand(shape) < share, chosen, x)


def assert_same_everywhere(compute):
    results = set()
    for instructions in library.usable():
        library.choose(instructions)
        for threads in 1, 3:
            torch.set_num_threads(threads)
            results.add(bits([compute()]))
    assert len(results) == 1


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_loop_is_the_same_in_every_build(dtype):
    operands = [awkward(dtype, 4099) for _ in range(7)]
    assert len(LOOPS) > 30
    assert_same_everywhere(lambda: torch.stack([apply(n, *operands, p=0.3) for n in LOOPS]))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("share", [0, 0.002])
def test_products_sums_and_softmax_are_the_same_in_every_build(dtype, share):
    a, b, bias = (awkward(dtype, *s, share=share) for s in [(2, 37, 300), (2, 300, 83), (83,)])
    assert_same_everywhere(lambda: product(a, b, bias))
    assert_same_everywhere(lambda: product(b.mT, a.mT.contiguous()))
    for axes in [1], [2], [0, 2]:
        assert_same_everywhere(lambda axes=axes: sums.total(b, axes, sums.PRODUCTS, bias[0], b))
    for form in sums.PLAIN, sums.LOGARITHMS, sums.OF_ATTENTION:
        assert_same_everywhere(lambda form=form: sums.softmax(a, form, torch.empty_like(a)))


def to_float32(exact):
    """Round a fraction once. Going through a double would round it twice."""
    scale = Fraction(2) ** (24 - math.frexp(exact)[1])
    return np.float32(round(exact * scale) / scale)


def test_a_product_is_as_defined():
    a, b, bias = torch.randn(3, 600), torch.randn(600, 2), torch.randn(2)
    found = product(a, b, bias)
    for i, j in np.ndindex(3, 2):
        total = np.float32(0)
        for first in range(0, 600, 256):
            chain = 0.0
            for x, y in zip(a[i, first:][:256].tolist(), b[first:, j].tolist(), strict=False):
                chain = float(to_float32(Fraction(x) * Fraction(y) + Fraction(chain)))
            total += np.float32(chain)
        assert found[i, j].item() == total + np.float32(bias[j].item())


def test_a_sum_is_as_defined_in_any_layout():
    x = torch.randn(3, 100, dtype=torch.float64)
    lanes = np.zeros((16, 3))
    for i in range(100):
        lanes[i % 16] += x[:, i].numpy()
    while len(lanes) > 1:
        lanes = np.add(*np.split(lanes, 2))
    for laid_out in x, x.T.contiguous().T, x.repeat_interleave(2, 1)[:, ::2]:
        assert sums.total(laid_out, [1]).flatten().tolist() == lanes[0].tolist()


def test_products_of_any_shape_and_layout_are_close_and_do_not_depend_on_the_layout():
    chance = random.Random(0)
    for _ in range(60):
        m, k, n = (chance.choice([0, 1, 2, 5, 7, 16, 33, 70, 257, 800]) for _ in range(3))
        a, b = torch.randn(m, k), torch.randn(k, n)
        found = product(a, b)
        torch.testing.assert_close(found, (a.double() @ b.double()).float(), atol=2e-4, rtol=1e-5)
        assert torch.equal(product(a.T.contiguous().T, b.T.contiguous().T), found)
        assert torch.equal(product(b.T, a.T).T, found)


FUNCTIONS = {
    "exp": (mpmath.exp, -80, 80),
    "expm1": (mpmath.expm1, -3, 60),
    "log": (mpmath.log, 0, 3),
    "log1p": (mpmath.log1p, -1, 1),
    "log2": (lambda x: mpmath.log(x, 2), 0, 1e9),
    "log10": (mpmath.log10, 0, 1e9),
    "sin": (mpmath.sin, -1e9, 1e9),
    "cos": (mpmath.cos, -1e4, 1e4),
    "tanh": (mpmath.tanh, -12, 12),
    "erf": (mpmath.erf, -6, 6),
    "erfc": (mpmath.erfc, -3, 9),
    "erfinv": (mpmath.erfinv, -1, 1),
    "sigmoid": (mpmath.sigmoid, -80, 30),
    "atan2": (lambda x: mpmath.atan2(x, -0.75), -9, 9),
    "pow": (lambda x: mpmath.power(x, -0.75), 0, 1e9),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_within_eight_units_in_the_last_place(name, dtype):
    exact, low, high = FUNCTIONS[name]
    x = (torch.empty(150, dtype=dtype).uniform_(low, high) * torch.tensor([[1], [1e-3]])).flatten()
    with mpmath.workdps(30):
        wanted = torch.tensor([float(exact(value)) for value in x.tolist()], dtype=torch.float64)
    errors = (apply(name, x, -0.75) - wanted).numpy() / np.spacing(wanted.to(dtype).numpy())
    assert abs(errors).max() <= 8


def test_an_operand_that_overlaps_the_result_is_not_overwritten():
    x = torch.arange(100.0)
    assert torch.equal(apply("add", x[1:], x[:-1], may_overwrite=True), torch.arange(1.0, 198, 2))
