"""For each row of the table of hazards, a call that it applies to and that varies."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from samebits.frameworks.torch.kernels.overrides import TORCH

Sample = tuple[Any, ...]  # a function, and its arguments


def _randn(*shape: int) -> Tensor:
    return torch.randn(shape, requires_grad=True)


def _randint(high: int, *shape: int) -> Tensor:
    return torch.randint(high, shape)


def _near_one(*shape: int) -> Tensor:
    return (1 + torch.randn(shape) / 100).requires_grad_()


def _resize(mode: str, *sizes: int, **options: Any) -> Sample:
    return partial(F.interpolate, scale_factor=1.7, mode=mode, **options), _randn(2, 3, *sizes)


def _pad(mode: str, *sizes: int) -> Sample:
    return partial(F.pad, pad=(4, 3) * len(sizes), mode=mode), _randn(4, 16, *sizes)


def _pool(function: Any, sizes: tuple[int, ...], *options: int, **more: Any) -> Sample:
    return lambda x: function(x, *options, **more), _randn(2, 8, *sizes)


def _warp(n: int, **options: Any) -> Sample:
    return partial(F.grid_sample, **options), _randn(2, 3, *[5] * n), _randn(2, *[9] * n, n)


def _fractional(n: int) -> Sample:
    def run(x: Tensor, samples: Tensor) -> Any:
        function = getattr(F, f"fractional_max_pool{n}d")
        return function(x, 4, output_size=4, _random_samples=samples.to(x.dtype))

    return run, _randn(2, 8, *[10] * n), torch.full((2, 8, n), 0.25)


def _unpool(n: int) -> Sample:
    function = getattr(F, f"max_unpool{n}d")
    return (
        lambda x, index: function(x, index, 2),
        _randn(2, 3, *[4] * n),
        _randint(9, 2, 3, *[4] * n),
    )


def _scatter(name: str, **options: str) -> Sample:
    return (
        lambda x, index, y: getattr(x, name)(0, index, y, **options),
        _near_one(9, 8),
        _randint(9, 200, 8),
        _near_one(200, 8),
    )


def _by_rows(name: str, *options: str) -> Sample:
    return (
        lambda x, index, y: getattr(x, name)(0, index, y, *options),
        _near_one(9, 8),
        _randint(9, 200),
        _near_one(200, 8),
    )


def _ctc(scores: Tensor, targets: Tensor) -> Tensor:
    return F.ctc_loss(scores.log_softmax(2), targets, [240, 200], [30, 21])  # type: ignore[arg-type]


def _sparse_product(indices: Tensor, values: Tensor, dense: Tensor) -> Any:
    return torch.sparse.mm(
        torch.sparse_coo_tensor(indices, values, (20, 20), check_invariants=False), dense
    )


def _attention() -> Sample:
    return F.scaled_dot_product_attention, *(_randn(1, 2, 400, 16) for _ in range(3))


def _lstm(x: Tensor, *weights: Tensor) -> Any:
    state = [x.new_zeros(1, 16, 8)] * 2
    return torch.lstm(x, state, [w / 8 for w in weights], False, 1, 0.0, True, False, False)


def _without_gradients(function: Any, *args: Tensor) -> Sample:
    return function, *(arg.detach() for arg in args)


def _tied() -> Tensor:
    return _randint(3, 40, 21).float().requires_grad_()


MAKERS: dict[str, Callable[[], Sample]] = {
    "`interpolate`, linear": lambda: _resize("linear", 90),
    "`interpolate`, bilinear": lambda: _resize("bilinear", 7, 9),
    "`interpolate`, trilinear": lambda: _resize("trilinear", 3, 4, 5),
    "`interpolate`, bicubic": lambda: _resize("bicubic", 7, 9),
    "`interpolate`, antialiased bilinear": lambda: _resize("bilinear", 7, 9, antialias=True),
    "`interpolate`, antialiased bicubic": lambda: _resize("bicubic", 7, 9, antialias=True),
    "`grid_sample`, bilinear with zeros and aligned corners": lambda: _warp(2, align_corners=True),
    "`grid_sample`, 2-D": lambda: _warp(2, align_corners=False),
    "`grid_sample`, 3-D": lambda: _warp(3, align_corners=False),
    "reflection padding, 1-D, `stft`": lambda: _pad("reflect", 5),
    "reflection padding, 2-D": lambda: _pad("reflect", 9, 9),
    "reflection padding, 3-D": lambda: _pad("reflect", 5, 5, 5),
    "replication padding, 1-D": lambda: _pad("replicate", 5),
    "replication padding, 2-D": lambda: _pad("replicate", 5, 5),
    "replication padding, 3-D": lambda: _pad("replicate", 2, 2, 2),
    "`adaptive_avg_pool2d`, area interpolation": lambda: _pool(F.adaptive_avg_pool2d, (9, 9), 7),
    "`adaptive_avg_pool3d`, area interpolation": lambda: _pool(F.adaptive_avg_pool3d, (5, 5, 5), 4),
    "`avg_pool3d`, `lp_pool3d`, `local_response_norm`": lambda: _pool(
        F.avg_pool3d, (7, 7, 7), 3, 2
    ),
    "`adaptive_max_pool2d`": lambda: _pool(F.adaptive_max_pool2d, (9, 9), 8),
    "`adaptive_max_pool3d`": lambda: _pool(F.adaptive_max_pool3d, (5, 5, 5), 4),
    "`max_pool3d` with `return_indices`": lambda: _pool(
        F.max_pool3d, (5, 5, 5), 3, 1, return_indices=True
    ),
    "`max_pool3d`": lambda: _pool(F.max_pool3d, (5, 5, 5), 3, 1),
    "`fractional_max_pool2d`": lambda: _fractional(2),
    "`fractional_max_pool3d`": lambda: _fractional(3),
    "`max_unpool2d`": lambda: _unpool(2),
    "`max_unpool3d`": lambda: _unpool(3),
    "`index_add`; backward of `index_select`": lambda: _by_rows("index_add"),
    "`scatter_add`; backward of `gather`": lambda: _scatter("scatter_add"),
    "a scatter's sum or mean": lambda: _scatter("scatter_reduce", reduce="mean"),
    "`scatter_reduce`, as a product": lambda: _scatter("scatter_reduce", reduce="prod"),
    "`scatter`, as a product": lambda: _without_gradients(*_scatter("scatter", reduce="multiply")),
    "`scatter`": lambda: _scatter("scatter"),
    "`x[index] = values`": lambda: (
        lambda x, index, y: x.index_put((index,), y),
        _randn(9, 8),
        _randint(9, 200),
        _randn(200, 8),
    ),
    "`index_copy`": lambda: _by_rows("index_copy"),
    "`index_reduce`": lambda: _by_rows("index_reduce", "prod"),
    "`put`; backward of `take`": lambda: (torch.take, _randn(5, 6), _randint(30, 500)),
    "`Embedding` with a small table": lambda: (F.embedding, _randint(10, 4000), _randn(10, 8)),
    '`EmbeddingBag(mode="max")`': lambda: (
        partial(F.embedding_bag, mode="max"),
        _randint(10, 200, 3),
        _randn(10, 8),
    ),
    "`cross_entropy` and `nll_loss` over pixels or positions": lambda: (
        F.cross_entropy,
        _randn(16, 5, 12, 12),
        _randint(5, 16, 12, 12),
    ),
    "`ctc_loss`, off cuDNN's path": lambda: (_ctc, _randn(240, 2, 5), 1 + _randint(4, 2, 30)),
    "`bincount` with weights": lambda: (torch.bincount, _randint(20, 2000), torch.randn(2000)),
    "`histc`": lambda: (partial(torch.histc, bins=7, min=-2, max=2), torch.randn(500)),
    "`median` along an axis": lambda: (partial(torch.median, dim=1), _tied()),
    "`nanmedian` along an axis": lambda: (partial(torch.nanmedian, dim=1), _tied()),
    "`cumsum`": lambda: (partial(torch.cumsum, dim=0), _randn(20_000)),
    "`cumprod`": lambda: (partial(torch.cumprod, dim=0), _near_one(20_000)),
    "`logcumsumexp`": lambda: (partial(torch.logcumsumexp, dim=0), _randn(20_000)),
    "`scaled_dot_product_attention`": _attention,
    "a sparse matrix times a dense one": lambda: (
        _sparse_product,
        _randint(20, 2, 300),
        torch.randn(300),
        _randn(20, 8),
    ),
}
# These vary only if cuDNN so chooses, so the rehearsal has no counterpart.
OF_CUDNN: dict[str, Callable[[], Sample]] = {
    "backward of a convolution; transposed convolution": lambda: (
        partial(F.conv2d, padding=1),
        _randn(16, 8, 32, 32),
        _randn(8, 8, 3, 3),
    ),
    "`LSTM`, `GRU`, `RNN`": lambda: (_lstm, _randn(50, 16, 8), _randn(32, 8), _randn(32, 8)),
}
# Of these, any of several values is a right result.
WITH_TIES = {"`scatter`", "`x[index] = values`", "`index_copy`"}
WITH_TIES |= {call for call in MAKERS if "median" in call or "unpool" in call}
SINCE_2_11 = {"`Embedding` with a small table", "`max_pool3d` with `return_indices`"}
if TORCH < (2, 11):
    MAKERS = {call: make for call, make in MAKERS.items() if call not in SINCE_2_11}
# Before 2.10, indexing a fake CUDA tensor asks the driver for its device.
HAS_FAKE_CUDA = torch.backends.cuda.is_built() and TORCH >= (2, 10)


def sample(call: str, device: str = "cpu", dtype: torch.dtype = torch.float32) -> Sample:
    """Return the function and the arguments for one row."""
    torch.manual_seed(0)
    function, *args = (MAKERS | OF_CUDNN)[call]()
    return function, *(
        arg.detach()
        .to(device, dtype if arg.is_floating_point() else None)
        .requires_grad_(arg.requires_grad)
        for arg in args
    )
