"""Calls with the shapes of real models. Each case makes a function and its arguments."""

from functools import partial
from importlib import util

import torch
from torch._decomp import decompositions
from torch.nn import functional as F


def randn(*shape):
    return torch.randn(shape, requires_grad=True)


def resize(mode, shape, size, channels_last=False, **options):
    function = partial(F.interpolate, size=size, mode=mode, **options)
    if mode in ("bilinear", "trilinear") and not options:
        function.decomposed = lambda x: decompositions._upsample_linear_vec(x, size, False, None)
    x = torch.randn(shape)
    return function, (
        x.to(memory_format=torch.channels_last) if channels_last else x
    ).requires_grad_()


def pad(mode, shape, amount):
    amounts = [amount] * 2 * (len(shape) - 2)
    function = partial(F.pad, pad=amounts, mode=mode)
    if mode == "replicate":
        function.decomposed = lambda x: decompositions._replication_pad(x, amounts)
    return function, randn(*shape)


def warp(shape, **options):
    dims = len(shape) - 2
    grid = F.affine_grid(torch.eye(dims, dims + 1).expand(shape[0], -1, -1), shape, False)
    grid = (grid + 0.02 * torch.randn_like(grid)).requires_grad_()
    return partial(F.grid_sample, align_corners=False, **options), randn(*shape), grid


def deformable_attention():
    grid = (2 * torch.rand(32, 300, 4, 2) - 1).requires_grad_()
    return partial(F.grid_sample, align_corners=False), randn(32, 32, 40, 40), grid


def pool(function, shape, *options):
    return lambda x: function(x, *options), randn(*shape)


def unpool(n, shape):
    values, index = getattr(F, f"max_pool{n}d")(torch.randn(shape), 2, return_indices=True)
    return partial(getattr(F, f"max_unpool{n}d"), kernel_size=2), values.requires_grad_(), index


def ctc():
    loss = partial(F.ctc_loss, input_lengths=[400] * 16, target_lengths=[80] * 16)
    return (
        lambda x, y: loss(x.log_softmax(2), y),
        randn(400, 16, 64),
        torch.randint(1, 64, (16, 80)),
    )


def aggregate(reduce):
    index, values = (
        torch.randint(10_000, (100_000,)),
        (torch.rand(100_000, 32) + 0.5).requires_grad_(),
    )
    return lambda x, i, y: x.index_reduce(0, i, y, reduce), torch.ones(10_000, 32), index, values


def scatter_product():
    _, target, index, values = aggregate("prod")
    return (
        lambda x, i, y: x.scatter_reduce(0, i[:, None].expand_as(y), y, "prod"),
        target,
        index,
        values,
    )


def graph(layout):
    edges, weights = torch.randint(20_000, (2, 400_000)), torch.rand(400_000)
    matrix = torch.sparse_coo_tensor(edges, weights, (20_000, 20_000)).coalesce()
    return torch.sparse.mm, matrix.to_sparse(layout=layout), randn(20_000, 64)


def regions(name, channels, **options):
    corners = torch.rand(256, 2) * 40
    boxes = torch.cat(
        [torch.randint(2, (256, 1)), corners, corners + 4 + torch.rand(256, 2) * 20], 1
    )
    return partial(getattr(ops, name), output_size=7, **options), randn(2, channels, 64, 64), boxes


def deform():
    def convolve(x, offset, weight, mask):
        return ops.deform_conv2d(x, offset, weight, padding=1, mask=mask)

    return (
        convolve,
        randn(4, 64, 32, 32),
        randn(4, 18, 32, 32),
        randn(64, 64, 3, 3),
        randn(4, 9, 32, 32),
    )


CASES = {
    "linear, 8x128x2000 to 8000": lambda: resize("linear", (8, 128, 2000), [8000]),
    "bilinear, 8x64x64x64 to 128": lambda: resize("bilinear", (8, 64, 64, 64), [128, 128]),
    "bilinear, the same with channels last": lambda: resize(
        "bilinear", (8, 64, 64, 64), [128, 128], True
    ),
    "bilinear, 4x21x32x32 to 256": lambda: resize("bilinear", (4, 21, 32, 32), [256, 256]),
    "bilinear, 16x3x512x512 to 224": lambda: resize("bilinear", (16, 3, 512, 512), [224, 224]),
    "trilinear, 2x16x32x32x32 to 64": lambda: resize("trilinear", (2, 16, 32, 32, 32), [64] * 3),
    "bicubic, 1x768x14x14 to 37": lambda: resize("bicubic", (1, 768, 14, 14), [37, 37]),
    "antialiased bilinear, 16x3x512x512 to 224": lambda: resize(
        "bilinear", (16, 3, 512, 512), [224, 224], antialias=True
    ),
    "antialiased bicubic, 16x3x512x512 to 224": lambda: resize(
        "bicubic", (16, 3, 512, 512), [224, 224], antialias=True
    ),
    "grid_sample, 8x3x256x256": lambda: warp((8, 3, 256, 256)),
    "grid_sample, 8x32x64x64": lambda: warp((8, 32, 64, 64)),
    "grid_sample, bicubic with reflection, 8x3x128x128": lambda: warp(
        (8, 3, 128, 128), mode="bicubic", padding_mode="reflection"
    ),
    "grid_sample, deformable attention": deformable_attention,
    "grid_sample, 2x4x64x64x64": lambda: warp((2, 4, 64, 64, 64)),
    "adaptive_avg_pool2d, 8x512x32x32 to 6": lambda: pool(
        F.adaptive_avg_pool2d, (8, 512, 32, 32), 6
    ),
    "adaptive_avg_pool3d, 4x128x16x28x28 to 5": lambda: pool(
        F.adaptive_avg_pool3d, (4, 128, 16, 28, 28), 5
    ),
    "avg_pool3d, 4x32x32x32x32 by 2": lambda: pool(F.avg_pool3d, (4, 32, 32, 32, 32), 2),
    "local_response_norm, 16x96x55x55": lambda: pool(F.local_response_norm, (16, 96, 55, 55), 5),
    "adaptive_max_pool2d, 16x256x32x32 to 1": lambda: pool(
        F.adaptive_max_pool2d, (16, 256, 32, 32), 1
    ),
    "adaptive_max_pool3d, 4x64x16x28x28 to 5": lambda: pool(
        F.adaptive_max_pool3d, (4, 64, 16, 28, 28), 5
    ),
    "max_pool3d, 4x32x32x32x32 by 3, stride 2": lambda: pool(
        F.max_pool3d, (4, 32, 32, 32, 32), 3, 2
    ),
    "fractional_max_pool2d, 16x64x64x64 to 45": lambda: pool(
        F.fractional_max_pool2d, (16, 64, 64, 64), 2, 45
    ),
    "max_unpool2d, 8x64x128x128": lambda: unpool(2, (8, 64, 128, 128)),
    "max_unpool3d, 4x32x32x32x32": lambda: unpool(3, (4, 32, 32, 32, 32)),
    "reflection padding, 16x64x4000 by 3": lambda: pad("reflect", (16, 64, 4000), 3),
    "reflection padding, 4x256x64x64 by 1": lambda: pad("reflect", (4, 256, 64, 64), 1),
    "reflection padding, 4x32x32x32x32 by 1": lambda: pad("reflect", (4, 32, 32, 32, 32), 1),
    "replication padding, 4x256x64x64 by 2": lambda: pad("replicate", (4, 256, 64, 64), 2),
    "cross_entropy, 4x21x256x256": lambda: (
        F.cross_entropy,
        randn(4, 21, 256, 256),
        torch.randint(21, (4, 256, 256)),
    ),
    "ctc_loss, 400x16x64, 80 labels": ctc,
    "max EmbeddingBag, 4096x20 of 50000x64": lambda: (
        partial(F.embedding_bag, mode="max"),
        torch.randint(50_000, (4096, 20)),
        randn(50_000, 64),
    ),
    "take, 1M of 1M": lambda: (torch.take, randn(1000, 1000), torch.randint(10**6, (10**6,))),
    "scatter_reduce prod, 100000x32 into 10000": scatter_product,
    "index_reduce prod, the same": lambda: aggregate("prod"),
    "index_reduce mean, the same": lambda: aggregate("mean"),
    "bincount, 4M into 256": lambda: (
        torch.bincount,
        torch.randint(256, (4 * 10**6,)),
        torch.rand(4 * 10**6),
    ),
    "histc, 4M into 256": lambda: (
        partial(torch.histc, bins=256, min=-3, max=3),
        torch.randn(4 * 10**6),
    ),
    "median, 2048 of 1001": lambda: (partial(torch.median, dim=1), randn(2048, 1001)),
    "median, 200000 of 9": lambda: (partial(torch.median, dim=1), randn(200_000, 9)),
    "nanmedian, 2048 of 1001": lambda: (partial(torch.nanmedian, dim=1), randn(2048, 1001)),
    "cumprod, 1M": lambda: (
        partial(torch.cumprod, dim=0),
        (1 + torch.randn(10**6) / 1e4).requires_grad_(),
    ),
    "logcumsumexp, 1M": lambda: (partial(torch.logcumsumexp, dim=0), randn(10**6)),
    "sparse.mm, COO, 400000 entries by 64": lambda: graph(torch.sparse_coo),
    "sparse.mm, CSR, the same": lambda: graph(torch.sparse_csr),
}

if util.find_spec("torchvision"):
    from torchvision import ops

    CASES |= {
        "torchvision roi_align, 256 of 2x256x64x64": lambda: regions(
            "roi_align", 256, sampling_ratio=2
        ),
        "torchvision roi_pool, the same": lambda: regions("roi_pool", 256),
        "torchvision ps_roi_align, 256 of 2x490x64x64": lambda: regions("ps_roi_align", 490),
        "torchvision ps_roi_pool, the same": lambda: regions("ps_roi_pool", 490),
        "torchvision deform_conv2d, 4x64x32x32": deform,
    }
