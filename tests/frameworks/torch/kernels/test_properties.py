"""Seeded random arguments: types, layouts, empty batches, NaN and infinity, second derivatives."""

import random
from functools import partial
from math import inf, nan

import pytest
import torch
from comparing import assert_alike, replaced, values_and_gradients
from torch.nn import functional as F
from torch.utils._pytree import tree_map_only

from samebits.frameworks.torch.cuda.hazards import HAZARDS
from samebits.frameworks.torch.cuda.samples import MAKERS, sample
from samebits.frameworks.torch.kernels import sampling, statistics, tensors
from samebits.frameworks.torch.kernels.overrides import TORCH

pytestmark = pytest.mark.usefixtures("one_thread")

TRIALS = 40  # without --exhaustive, the first few of them
REPLACED = [
    row.call
    for row in HAZARDS
    if row.replaced and row.call in MAKERS and "attention" not in row.call
]


def image(r, dims, least=1, most=9):
    batch, channels = r.choice([0, 1, 2, 3, 3, 3]), r.choice([1, 3, 20])
    x = torch.randn(batch, channels, *(r.randint(least, most) for _ in range(dims)))
    layout = r.choice(["plain", "channels last", "transposed"])
    if layout == "channels last":
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    return (x.mT.contiguous().mT if layout == "transposed" else x).requires_grad_()


def interpolation(r):
    mode, dims = r.choice([("linear", 1), ("bilinear", 2), ("trilinear", 3), ("bicubic", 2)])
    options = {"align_corners": r.random() < 0.5, "antialias": dims == 2 and r.random() < 0.5}
    if r.random() < 0.5:
        options["size"] = [r.randint(2, 20) for _ in range(dims)]
    else:
        options["scale_factor"] = [r.choice([0.5, 0.7, 1.0, 1.3, 2.0]) for _ in range(dims)]
    return partial(F.interpolate, mode=mode, **options), image(r, dims, 4, 20 // dims + 3)


def grid_sample(r):
    dims = r.choice([2, 3])
    mode = r.choice(["bilinear", "nearest", *["bicubic"] * (dims == 2)])
    padding = r.choice(["zeros", "border", "reflection"])
    x = image(r, dims)
    grid = torch.randn(len(x), *(r.randint(1, 5) for _ in range(dims)), dims, requires_grad=True)
    function = partial(
        F.grid_sample, mode=mode, padding_mode=padding, align_corners=r.random() < 0.5
    )
    return function, x.requires_grad_(r.random() < 0.8), grid


def adaptive_pool(r):
    dims = r.choice([1, 2, 3])
    function = getattr(F, f"adaptive_{r.choice(['avg', 'max'])}_pool{dims}d")
    return partial(function, output_size=[r.randint(2, 9) for _ in range(dims)]), image(r, dims)


def sliding_pool(r):
    kernel = [r.randint(1, 4) for _ in range(3)]
    options = {"stride": [r.randint(1, 3) for _ in kernel], "ceil_mode": r.random() < 0.5}
    options |= {"kernel_size": kernel, "padding": [r.randint(0, k // 2) for k in kernel]}
    if r.random() < 0.5:
        return partial(F.max_pool3d, **options), image(r, 3, 4)
    options |= {"count_include_pad": r.random() < 0.5, "divisor_override": r.choice([None, 3])}
    return partial(F.avg_pool3d, **options), image(r, 3, 4)


def padding(r):
    dims, mode = r.choice([1, 2, 3]), r.choice(["reflect", "replicate"])
    return partial(F.pad, pad=[r.randint(-1, 3) for _ in range(2 * dims)], mode=mode), image(
        r, dims, 4
    )


def pixel_loss(r):
    scores = image(r, r.choice([1, 2, 3])).contiguous()  # the native backward demands it
    target = torch.randint(-1, scores.shape[1], scores[:, 0].shape)

    def loss(scores, target, weight=None, reduction=r.choice(["mean", "sum", "none"])):  # noqa: B008
        return F.nll_loss(scores, target, weight, ignore_index=-1, reduction=reduction)

    return loss, scores, target, *[torch.rand(scores.shape[1])] * r.randint(0, 1)


def ctc(r):
    batch, blank = r.randint(1, 4), r.choice([0, 4])
    frames, lengths = (
        [r.randint(1, 12) for _ in range(batch)],
        [r.randint(0, 5) for _ in range(batch)],
    )
    targets = torch.randint(1, 4, r.choice([(batch, 6), (sum(lengths),)]))
    options = {"blank": blank, "zero_infinity": r.random() < 0.5, "reduction": "none"}
    counts = [torch.tensor(n) for n in (frames, lengths)] if r.random() < 0.5 else (frames, lengths)
    return (
        lambda x, y: F.ctc_loss(x.log_softmax(2), y, *counts, **options),
        torch.randn(12, batch, 5, requires_grad=True),
        targets,
    )


def bag(r):
    offsets = torch.tensor([0, *sorted(r.choices(range(13), k=5)), 12])
    options = {"padding_idx": r.choice([None, 0, 2]), "include_last_offset": r.random() < 0.5}
    return (
        partial(F.embedding_bag, mode="max", **options),
        torch.randint(4, (12,)),
        torch.randn(4, 3, requires_grad=True),
        offsets,
    )


def with_specials(r, x):
    x = x.detach()
    x[torch.rand(x.shape) < r.choice([0, 0.1, 0.6])] = r.choice([nan, inf, -inf, 0])
    return x


def product(r):
    dim, include_self = r.choice([0, 1, -1]), r.random() < 0.5
    index = torch.randint(3, (4, 4)) if r.random() < 0.5 else torch.randint(3, (4, 1)).expand(4, 4)
    return (
        lambda x, i, y: x.scatter_reduce(dim, i, y, "prod", include_self=include_self),
        with_specials(r, torch.randn(4, 4)),
        index,
        with_specials(r, torch.randn(5, 6)),
    )


def median(r):
    function = partial(
        r.choice([torch.median, torch.nanmedian]), dim=r.randint(-2, 1), keepdim=r.random() < 0.5
    )
    return lambda x: function(x)[0], with_specials(r, torch.randn(r.randint(1, 9), r.randint(1, 9)))


def histogram(r):
    low = r.randint(-5, 0)
    return partial(
        torch.histc, bins=r.randint(1, 12), min=low, max=low + r.randint(1, 9)
    ), with_specials(r, torch.randint(-20, 20, (r.choice([0, 99, 9999]),)) / 4)


def scan(r):
    x = 1 + torch.randn(r.choice([2, 3, 17, 500]), 1) / 10
    x[r.randrange(len(x))] = r.choice([1, 0, nan, inf, -inf])
    return partial(r.choice([torch.cumprod, torch.logcumsumexp]), dim=0), x


def sparse_product(r):
    layout = r.choice([torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
    way = r.choice(["matrix", "vector", "from the right", "added"])

    def multiply(matrix, dense):
        matrix = matrix.to_sparse(layout=layout)
        if way == "added":
            return torch.addmm(dense, matrix, dense, beta=0.5, alpha=2)
        if way == "vector" and layout != torch.sparse_csc:
            return matrix @ dense[:, 0]
        return dense.T @ matrix if way == "from the right" else matrix @ dense

    return (
        multiply,
        torch.randn(7, 7) * (torch.rand(7, 7) < r.choice([0.1, 0.5])),
        torch.randn(7, 5, requires_grad=True),
    )


FAMILIES = [
    interpolation,
    grid_sample,
    adaptive_pool,
    sliding_pool,
    padding,
    pixel_loss,
    ctc,
    bag,
    product,
    median,
    histogram,
    scan,
    sparse_product,
]


def converted(arguments, device, dtype):
    def convert(tensor):
        moved = tensor.detach().to(device, dtype if tensor.is_floating_point() else None)
        return moved.requires_grad_(tensor.requires_grad)

    return tree_map_only(torch.Tensor, convert, arguments)


def trials(family, device, dtype, count):
    torch.manual_seed(0)
    return [converted(family(random.Random(seed)), device, dtype) for seed in range(count)]


@pytest.mark.parametrize("poison", [None, nan, inf])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_random_arguments(family, dtype, poison, device, stride):
    calls = trials(family, device, dtype, TRIALS // stride(5))
    wanted = [values_and_gradients(*call, poison=poison) for call in calls]
    with replaced(device):
        for seed, call in enumerate(calls):
            found = values_and_gradients(*call, poison=poison)
            if family is grid_sample:  # in the grid's gradient, inf - inf depends on the grouping
                for gradient in found[-1], wanted[seed][-1]:
                    gradient.nan_to_num_(nan, nan, nan)
            assert_alike(found, wanted[seed], f"seed {seed}")


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_working_in_pieces_changes_nothing(family, device, monkeypatch, stride):
    calls = trials(family, device, torch.float64, TRIALS // stride(5))
    wanted = [values_and_gradients(*call) for call in calls]
    monkeypatch.setattr(tensors, "_WHOLE", 16)
    monkeypatch.setattr(sampling, "is_cell_major", lambda like: True)  # as on a GPU
    with replaced(device):
        for seed, call in enumerate(calls):
            assert_alike(values_and_gradients(*call), wanted[seed], f"seed {seed}")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("call", REPLACED)
def test_half_precision_is_summed_in_single(call, dtype, device):
    arguments = sample(call, device, dtype)
    if not has_native_forward(call, arguments):
        return
    wanted = values_and_gradients(*converted(arguments, device, torch.float64), precision=dtype)
    with replaced(device):
        found = values_and_gradients(*arguments)
    # Only the last result is always ours; the others may come from a native kernel.
    mine = 0 if any(word in call for word in ("product", "index_reduce", "cum", "entropy")) else -1
    assert_alike([found[mine]], [wanted[mine].to(found[mine].dtype)])


def has_native_forward(call, arguments):
    try:
        arguments[0](*arguments[1:])
    except NotImplementedError:
        with replaced(), pytest.raises(NotImplementedError):
            arguments[0](*arguments[1:])
        return False
    return True


# PyTorch's own backward of a sparse product fails under autocast.
@pytest.mark.parametrize("call", [call for call in REPLACED if "sparse" not in call])
def test_autocast(call, device):
    function, *args = sample(call, device)
    wanted = values_and_gradients(torch.autocast(device, torch.bfloat16)(function), *args)
    with replaced(device), torch.autocast(device, torch.bfloat16):  # around the backward pass, too
        assert_alike(values_and_gradients(function, *args), wanted)


def has_derivative(call):
    """Ties and clashes have none, and neither do counts."""
    _, *args = sample(call)
    return not ("median" in call or "unpool" in call) and any(a.requires_grad for a in args)


@pytest.mark.parametrize("call", list(filter(has_derivative, REPLACED)))
def test_gradcheck(call, device):
    function, *args = sample(call, device, torch.float64)
    try:
        torch.autograd.gradgradcheck(function, args, fast_mode=True, nondet_tol=1e-9)
        has_second = True
    except RuntimeError:
        has_second = False
    with replaced(device, strict=True):
        assert torch.autograd.gradcheck(function, args, fast_mode=True)
        assert not has_second or torch.autograd.gradgradcheck(function, args, fast_mode=True)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_a_grid_that_is_not_finite_spoils_no_other_sample(mode, padding, device):
    torch.manual_seed(0)
    x, grid = torch.randn(2, 2, 4, 4, device=device), torch.randn(2, 3, 3, 2, device=device)
    warp = partial(F.grid_sample, mode=mode, padding_mode=padding, align_corners=False)
    wanted = values_and_gradients(warp, x.requires_grad_(), grid.clone().requires_grad_())
    grid[0, 0] = torch.tensor([[nan, 0], [0, inf], [1e30, -inf]])
    with replaced(device):
        found = values_and_gradients(warp, x, grid.requires_grad_())
    assert_alike(
        [t[1] for t in found] + [found[2][0, 1:]], [t[1] for t in wanted] + [wanted[2][0, 1:]]
    )


def test_kthvalue_for_the_versions_that_refuse_it(device):
    x = torch.randn(6, 9, device=device)
    for k in 1, 4, 6:
        assert_alike(statistics.kthvalue(x, k, 0, True), x.kthvalue(k, 0, True))


def test_in_place_and_out_forms(device):
    x, index = torch.rand(4, 6, device=device).T, torch.tensor([0, 5, -1], device=device)
    source = torch.tensor([1.0, 2.0, 3.0], device=device)
    wanted = x.put(index, source), *x.median(1)
    outs = x.new_empty(0), index.new_empty(0)
    with replaced(device, strict=True):
        assert torch.median(x, 1, out=outs)[0] is outs[0]
        assert x.put_(index, source) is x
    assert_alike([x, *outs], wanted)


EXTREMES = {
    "a zero before an overflow": lambda: torch.tensor([0.0] + [3.0] * 9999).cumprod(0),
    "tiny before huge": lambda: torch.tensor([1e-9] * 4 + [1e10] * 4 + [1.0] * 8).cumprod(0),
    "a zero target": lambda: torch.arange(2.0).scatter_reduce(
        0, torch.tensor([0, 0]), torch.full([2], 1e30), "prod"
    ),
    "a range that rounds away": lambda: torch.full([3], 4e7).histc(5),
    "a huge range": lambda: torch.tensor([3e37, 1e37, -3e37]).histc(100).sum(),
    "out of another type": lambda: torch.cumprod(
        torch.full([9], 1.1), 0, out=torch.empty(0).double()
    ),
    "strides": lambda: torch.zeros(3, 4).T.put(torch.tensor([1]), torch.ones(1)).T.view(-1),
}
if TORCH < (2, 10):  # its own `histc` widens the range in single precision, to no effect
    del EXTREMES["a range that rounds away"]


@pytest.mark.parametrize("name", EXTREMES)
def test_extremes(name, device):
    wanted = EXTREMES[name]()
    with replaced(device), torch.device(device):
        assert_alike([EXTREMES[name]().cpu()], [wanted])


BAD_CALLS = {
    "put": lambda x, i: x.put(i + 99, x[0]),
    "product": lambda x, i: x[0].scatter_reduce(0, i - 1, x[0], "prod"),
    "product's shape": lambda x, i: x.scatter_reduce(0, i, x, "prod"),
    "index_reduce": lambda x, i: x.index_reduce(0, i + 9, x, "mean"),
    "index_reduce's axis": lambda x, i: x.index_reduce(5, i, x, "prod"),
    "unpool": lambda x, i: F.max_unpool1d(x[:1], i[None] * 0 + 50, 2),
    "bincount": lambda x, i: (i - 1).bincount(x[0]),
    "histc": lambda x, i: (x / 0).histc(),
    "histc's range": lambda x, i: x.histc(3, 2, 1),
    "median": lambda x, i: x[:0].median(0),
    "median's axis": lambda x, i: x.median(4),
    "target": lambda x, i: F.nll_loss(x[None], i[None] + 7),
    "sparse": lambda x, i: x.to_sparse() @ x[:2],
    "backward": lambda x, i: torch.ops.aten.upsample_linear1d_backward(
        x[None], [4], [1, 3, 9], True
    ),
    "padding": lambda x, i: torch.ops.aten.reflection_pad1d_backward(x, x, [1, 1]),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_bad_arguments(name):
    """On a GPU most of these are assertions that end the process, natively and here."""
    call = partial(BAD_CALLS[name], torch.ones(3, 3), torch.arange(3))
    with pytest.raises((RuntimeError, IndexError)) as native:
        call()
    with replaced(), pytest.raises(native.type) as ours:
        call()
    assert str(ours.value) == str(native.value)
