"""For each row of the table of hazards, a call that it applies to and that varies."""

from functools import partial

import torch
from torch.nn import functional as F

from samebits.frameworks.torch.kernels.overrides import TORCH


def randn(*shape):
    return torch.randn(shape, requires_grad=True)


def randint(high, *shape):
    return torch.randint(high, shape)


def near_one(*shape):
    return (1 + torch.randn(shape) / 100).requires_grad_()


def resize(mode, *sizes, **options):
    return partial(F.interpolate, scale_factor=1.7, mode=mode, **options), randn(2, 3, *sizes)


def pad(mode, *sizes):
    return partial(F.pad, pad=(4, 3) * len(sizes), mode=mode), randn(4, 16, *sizes)


def pool(function, sizes, *options, **more):
    return lambda x: function(x, *options, **more), randn(2, 8, *sizes)


def warp(n, **options):
    return partial(F.grid_sample, **options), randn(2, 3, *[5] * n), randn(2, *[9] * n, n)


def fractional(n):
    def run(x, samples):
        function = getattr(F, f"fractional_max_pool{n}d")
        return function(x, 4, output_size=4, _random_samples=samples.to(x.dtype))

    return run, randn(2, 8, *[10] * n), torch.full((2, 8, n), 0.25)


def unpool(n):
    function = getattr(F, f"max_unpool{n}d")
    return lambda x, index: function(x, index, 2), randn(2, 3, *[4] * n), randint(9, 2, 3, *[4] * n)


def scatter(name, **options):
    return (
        lambda x, index, y: getattr(x, name)(0, index, y, **options),
        near_one(9, 8),
        randint(9, 200, 8),
        near_one(200, 8),
    )


def by_rows(name, *options):
    return (
        lambda x, index, y: getattr(x, name)(0, index, y, *options),
        near_one(9, 8),
        randint(9, 200),
        near_one(200, 8),
    )


def ctc(scores, targets):
    return F.ctc_loss(scores.log_softmax(2), targets, [240, 200], [30, 21])


def sparse_product(indices, values, dense):
    return torch.sparse.mm(
        torch.sparse_coo_tensor(indices, values, (20, 20), check_invariants=False), dense
    )


def attention():
    return F.scaled_dot_product_attention, *(randn(1, 2, 400, 16) for _ in range(3))


def without_gradients(function, *args):
    return function, *(arg.detach() for arg in args)


def tied():
    return randint(3, 40, 21).float().requires_grad_()


MAKERS = {
    "`interpolate`, linear": lambda: resize("linear", 90),
    "`interpolate`, bilinear": lambda: resize("bilinear", 7, 9),
    "`interpolate`, trilinear": lambda: resize("trilinear", 3, 4, 5),
    "`interpolate`, bicubic": lambda: resize("bicubic", 7, 9),
    "`interpolate`, antialiased bilinear": lambda: resize("bilinear", 7, 9, antialias=True),
    "`interpolate`, antialiased bicubic": lambda: resize("bicubic", 7, 9, antialias=True),
    "`grid_sample`, bilinear with zeros and aligned corners": lambda: warp(2, align_corners=True),
    "`grid_sample`, 2-D": lambda: warp(2, align_corners=False),
    "`grid_sample`, 3-D": lambda: warp(3, align_corners=False),
    "reflection padding, 1-D, `stft`": lambda: pad("reflect", 5),
    "reflection padding, 2-D": lambda: pad("reflect", 9, 9),
    "reflection padding, 3-D": lambda: pad("reflect", 5, 5, 5),
    "replication padding, 1-D": lambda: pad("replicate", 5),
    "replication padding, 2-D": lambda: pad("replicate", 5, 5),
    "replication padding, 3-D": lambda: pad("replicate", 2, 2, 2),
    "`adaptive_avg_pool2d`, area interpolation": lambda: pool(F.adaptive_avg_pool2d, (9, 9), 7),
    "`adaptive_avg_pool3d`, area interpolation": lambda: pool(F.adaptive_avg_pool3d, (5, 5, 5), 4),
    "`avg_pool3d`, `lp_pool3d`, `local_response_norm`": lambda: pool(F.avg_pool3d, (7, 7, 7), 3, 2),
    "`adaptive_max_pool2d`": lambda: pool(F.adaptive_max_pool2d, (9, 9), 8),
    "`adaptive_max_pool3d`": lambda: pool(F.adaptive_max_pool3d, (5, 5, 5), 4),
    "`max_pool3d` with `return_indices`": lambda: pool(
        F.max_pool3d, (5, 5, 5), 3, 1, return_indices=True
    ),
    "`max_pool3d`": lambda: pool(F.max_pool3d, (5, 5, 5), 3, 1),
    "`fractional_max_pool2d`": lambda: fractional(2),
    "`fractional_max_pool3d`": lambda: fractional(3),
    "`max_unpool2d`": lambda: unpool(2),
    "`max_unpool3d`": lambda: unpool(3),
    "`index_add`; backward of `index_select`": lambda: by_rows("index_add"),
    "`scatter_add`; backward of `gather`": lambda: scatter("scatter_add"),
    "a scatter's sum or mean": lambda: scatter("scatter_reduce", reduce="mean"),
    "`scatter_reduce`, as a product": lambda: scatter("scatter_reduce", reduce="prod"),
    "`scatter`, as a product": lambda: without_gradients(*scatter("scatter", reduce="multiply")),
    "`scatter`": lambda: scatter("scatter"),
    "`x[index] = values`": lambda: (
        lambda x, index, y: x.index_put((index,), y),
        randn(9, 8),
        randint(9, 200),
        randn(200, 8),
    ),
    "`index_copy`": lambda: by_rows("index_copy"),
    "`index_reduce`": lambda: by_rows("index_reduce", "prod"),
    "`put`; backward of `take`": lambda: (torch.take, randn(5, 6), randint(30, 500)),
    "`Embedding` with a small table": lambda: (F.embedding, randint(10, 4000), randn(10, 8)),
    '`EmbeddingBag(mode="max")`': lambda: (
        partial(F.embedding_bag, mode="max"),
        randint(10, 200, 3),
        randn(10, 8),
    ),
    "`cross_entropy` and `nll_loss` over pixels or positions": lambda: (
        F.cross_entropy,
        randn(16, 5, 12, 12),
        randint(5, 16, 12, 12),
    ),
    "`ctc_loss`, off cuDNN's path": lambda: (ctc, randn(240, 2, 5), 1 + randint(4, 2, 30)),
    "`bincount` with weights": lambda: (torch.bincount, randint(20, 2000), torch.randn(2000)),
    "`histc`": lambda: (partial(torch.histc, bins=7, min=-2, max=2), torch.randn(500)),
    "`median` along an axis": lambda: (partial(torch.median, dim=1), tied()),
    "`nanmedian` along an axis": lambda: (partial(torch.nanmedian, dim=1), tied()),
    "`cumsum`": lambda: (partial(torch.cumsum, dim=0), randn(20_000)),
    "`cumprod`": lambda: (partial(torch.cumprod, dim=0), near_one(20_000)),
    "`logcumsumexp`": lambda: (partial(torch.logcumsumexp, dim=0), randn(20_000)),
    "`scaled_dot_product_attention`": attention,
    "a sparse matrix times a dense one": lambda: (
        sparse_product,
        randint(20, 2, 300),
        torch.randn(300),
        randn(20, 8),
    ),
}
SINCE_2_11 = {"`Embedding` with a small table", "`max_pool3d` with `return_indices`"}
if TORCH < (2, 11):
    MAKERS = {call: make for call, make in MAKERS.items() if call not in SINCE_2_11}
# Before 2.10, indexing a fake CUDA tensor asks the driver for its device.
HAS_FAKE_CUDA = torch.backends.cuda.is_built() and TORCH >= (2, 10)


def sample(call, device="cpu", dtype=torch.float32):
    """A function, and its arguments."""
    torch.manual_seed(0)
    function, *args = MAKERS[call]()
    return function, *(
        arg.detach()
        .to(device, dtype if arg.is_floating_point() else None)
        .requires_grad_(arg.requires_grad)
        for arg in args
    )
