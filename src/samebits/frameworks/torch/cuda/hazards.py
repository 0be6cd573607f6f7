"""The table of what varies or raises on CUDA. The forecast, the rehearsal and the docs all read it.

It was read from PyTorch's binaries and sources; see docs/gpu-hazards.md. Where several rows name
one operation, the first that applies to a call holds.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from samebits.frameworks.torch import kernels
from samebits.frameworks.torch.cuda import collisions, conditions
from samebits.frameworks.torch.cuda import reorderings as reorder
from samebits.frameworks.torch.kernels import flag, scans
from samebits.frameworks.torch.kernels.overrides import TORCH, Arguments
from samebits.trace.events import UnderFlag

INSPECTED = (2, 5), (2, 7), (2, 9), (2, 10), (2, 11), (2, 13), (2, 14)


class Hazard(NamedTuple):
    """One row of the table: what varies, when it does, and what PyTorch's switch does then."""

    call: str  # what the user writes
    ops: tuple[str, ...]  # as a trace names them, in-place and `out=` forms included
    when: str  # it varies
    condition: conditions.Condition
    reordering: reorder.Reordering | None = None
    error: str | None = None  # the name in the error that PyTorch's switch raises
    under_flag: UnderFlag = "raises"
    replaced: bool = True  # by `samebits.deterministic()`
    cpu_kernels: tuple[str, ...] | None = None  # what the rehearsal overrides, if not `ops`
    seen_on: str | None = None  # the GPU on which `samebits doctor` saw it vary

    def fixed(self, since: tuple[int, int] = (0, 0), replaced: bool = False) -> Hazard:
        """Mark the row as one that PyTorch's switch makes repeat, from the version `since` on."""
        return self._replace(under_flag="fixed" if since <= TORCH else "raises", replaced=replaced)

    def silent(self, replaced: bool = True) -> Hazard:
        """Mark the row as one that PyTorch's switch neither fixes nor refuses."""
        return self._replace(under_flag="silent", replaced=replaced)


# These have other names, or none, below autograd on a CPU.
ABOVE_AUTOGRAD = "scaled_dot_product_attention", "lstm", "gru", "rnn_tanh", "rnn_relu"
# Operations of other libraries that are known to repeat.
HARMLESS = {
    "torchvision::deform_conv2d",
    "torchvision::nms",
    "torchvision::ps_roi_align",
    "torchvision::ps_roi_pool",
    "torchvision::roi_align",
    "torchvision::roi_pool",
}
_REDUCTIONS = (
    "c10d::allreduce",
    "c10d::allreduce_coalesced",
    "c10d::reduce_scatter",
    "c10d::_reduce_scatter_base",
    "c10d::reduce_scatter_tensor_coalesced",
    "_c10d_functional::all_reduce",
    "_c10d_functional::all_reduce_coalesced",
    "_c10d_functional::reduce_scatter_tensor",
    "_c10d_functional::reduce_scatter_tensor_coalesced",
)
_FLASH_BACKWARD = {
    "flash_attn": ("_flash_attn_backward", "_flash_attn_varlen_backward"),
    "flash_attn_2_cuda": ("bwd", "varlen_bwd"),
    "flash_attn_3": ("_flash_attn_backward", "bwd"),
}
OWN_NAMESPACES = {
    "aten",
    "prim",
    "prims",
    "c10d",
    "_c10d_functional",
    "inductor",
    "mkl",
    "mkldnn",
    "onednn",
    "quantized",
}

UNKNOWN = Hazard(
    "an extension's operation", (), "samebits does not know this operation", conditions.possibly
).silent(replaced=False)
COMPILED = Hazard(
    "`torch.compile`",
    (),
    "it generates atomic additions, or times its kernels",
    conditions.possibly,
).fixed()

_TAPS = "three or more outputs read one input"
_MAXIMUM = "one input is the maximum of three or more windows"
_SUMS = "three or more terms that are not whole numbers meet in one place"
_WRITES = "different values go to one place"
_LINE = "a single line of thousands of values is scanned"


def _backward(
    call: str, op: str, when: str, condition: conditions.Condition, error: str | None = None
) -> Hazard:
    """Make the row of a backward kernel that adds atomically. Most errors bear its name."""
    return Hazard(
        call, (op,), when, condition, reorder.split_gradient, error or f"{op.lstrip('_')}_cuda"
    )


def _resizing(mode: str, op: str) -> Hazard:
    error = f"{op.lstrip('_')}_out_cuda"
    return _backward(f"`interpolate`, {mode}", op, _TAPS, partial(conditions.resizing, op), error)


def _images() -> Iterator[Hazard]:
    yield _resizing("linear", "upsample_linear1d_backward")
    yield _resizing("bilinear", "upsample_bilinear2d_backward").fixed(replaced=True)
    yield _resizing("trilinear", "upsample_trilinear3d_backward").fixed((2, 9), replaced=True)
    yield _resizing("bicubic", "upsample_bicubic2d_backward")
    yield _resizing("antialiased bilinear", "_upsample_bilinear2d_aa_backward")
    yield _resizing("antialiased bicubic", "_upsample_bicubic2d_aa_backward")

    by_cudnn = _backward(
        "`grid_sample`, bilinear with zeros and aligned corners",
        "grid_sampler_2d_backward",
        _TAPS,
        conditions.sampling_by_cudnn,
        "cudnn_grid_sampler_backward",
    )
    by_cudnn = by_cudnn._replace(
        ops=("cudnn_grid_sampler_backward", *by_cudnn.ops), cpu_kernels=by_cudnn.ops
    )
    yield by_cudnn if TORCH >= (2, 12) else by_cudnn.silent()
    for n in 2, 3:
        yield _backward(
            f"`grid_sample`, {n}-D", f"grid_sampler_{n}d_backward", _TAPS, conditions.sampling
        )

    for n in 1, 2, 3:
        op, call = f"reflection_pad{n}d_backward", f"reflection padding, {n}-D"
        if n == 2:
            yield _backward(call, op, _TAPS, conditions.reflection).fixed((2, 7), replaced=True)
        else:
            yield _backward(
                call + ", `stft`" * (n == 1), op, _TAPS, conditions.reflection, f"{op}_out_cuda"
            )
    for n in 1, 2, 3:
        op, call = f"replication_pad{n}d_backward", f"replication padding, {n}-D"
        yield _backward(call, op, _TAPS, conditions.replication).fixed(replaced=True)


def _pooling() -> Iterator[Hazard]:
    for n in 2, 3:
        yield _backward(
            f"`adaptive_avg_pool{n}d`, area interpolation",
            f"_adaptive_avg_pool{n}d_backward",
            _TAPS,
            partial(conditions.adaptive_average, n),
        )
    yield _backward(
        "`avg_pool3d`, `lp_pool3d`, `local_response_norm`",
        "avg_pool3d_backward",
        _TAPS,
        conditions.sliding_average,
    )
    for n in 2, 3:
        row = _backward(
            f"`adaptive_max_pool{n}d`",
            f"adaptive_max_pool{n}d_backward",
            _MAXIMUM,
            partial(conditions.adaptive_maximum, n),
        )
        yield row if n == 2 else row.silent()
    op = "max_pool3d_with_indices_backward"
    yield _backward(
        "`max_pool3d` with `return_indices`", op, _MAXIMUM, conditions.sliding_maximum_with_indices
    ).fixed((2, 12), replaced=True)
    yield _backward("`max_pool3d`", op, _MAXIMUM, conditions.sliding_maximum)
    for n in 2, 3:
        yield _backward(
            f"`fractional_max_pool{n}d`",
            f"fractional_max_pool{n}d_backward",
            _MAXIMUM,
            partial(conditions.shared_maximum, n),
        )
    for n in 2, 3:
        yield Hazard(
            f"`max_unpool{n}d`",
            (f"max_unpool{n}d",),
            _WRITES,
            collisions.unpool,
            partial(reorder.shuffle_writes, collisions.unpooled),
            f"max_unpooling{n}d_forward_out",
        )


def _indexing() -> Iterator[Hazard]:
    yield Hazard(
        "`index_add`; backward of `index_select`",
        ("index_add",),
        _SUMS,
        collisions.index_add,
        reorder.split_source,
    ).fixed()
    yield Hazard(
        "`scatter_add`; backward of `gather`",
        ("scatter_add",),
        _SUMS,
        collisions.scatter_sum,
        reorder.split_source,
    ).fixed()
    yield Hazard(
        "a scatter's sum or mean",
        ("scatter_reduce", "scatter"),
        _SUMS,
        collisions.scatter_sum,
        reorder.shuffle_scatter,
    ).fixed()
    for op, error in (
        ("scatter_reduce", "scatter_reduce_cuda_prod_"),
        ("scatter", "scatter_reduce_cuda_kernel"),
    ):
        yield Hazard(
            f"`{op}`, as a product",
            (op,),
            "an index repeats",
            collisions.scatter_product,
            reorder.shuffle_scatter,
            error,
        )
    yield Hazard(
        "`scatter`", ("scatter",), _WRITES, collisions.scatter_write, reorder.shuffle_scatter
    ).fixed()
    yield Hazard(
        "`x[index] = values`",
        ("index_put", "_index_put_impl"),
        _WRITES,
        collisions.index_put,
        partial(reorder.shuffle_writes, collisions.indexed),
    ).fixed()
    yield Hazard(
        "`index_copy`",
        ("index_copy",),
        _WRITES,
        collisions.index_copy,
        partial(reorder.shuffle_writes, collisions.selected),
    ).fixed()
    yield Hazard(
        "`index_reduce`",
        ("index_reduce",),
        "an index repeats in a product or a mean",
        collisions.index_reduce,
        reorder.shuffle_rows,
        "index_reduce_cuda",
    )
    yield Hazard(
        "`put`; backward of `take`",
        ("put",),
        "an index repeats",
        collisions.put,
        reorder.shuffle_put,
        "put_",
    )
    yield Hazard(
        "`Embedding` with a small table",
        ("embedding_dense_backward",),
        "among thousands of indices, one occurs over 20 times",
        conditions.small_embedding,
        reorder.split_gradient,
    ).fixed()
    yield Hazard(
        '`EmbeddingBag(mode="max")`',
        ("_embedding_bag_backward",),
        "one row wins in three or more bags",
        collisions.bag_maximum,
        reorder.split_gradient,
        "embedding_bag_backward_cuda_max",
        cpu_kernels=("_embedding_bag_dense_backward",),
    )


def _reductions() -> Iterator[Hazard]:
    yield Hazard(
        "`cross_entropy` and `nll_loss` over pixels or positions",
        ("nll_loss2d_forward",),
        "the loss is a mean or a sum",
        conditions.pixel_loss,
        reorder.shuffle_pixels,
        "nll_loss2d_forward_out_cuda_template",
    )
    yield Hazard(
        "`ctc_loss`, off cuDNN's path",
        ("_ctc_loss_backward",),
        "the input is long and a target repeats a label",
        conditions.ctc,
        reorder.shuffle_states,
        "ctc_loss_backward_gpu",
    )
    yield Hazard(
        "`bincount` with weights",
        ("bincount",),
        "three or more values share a bin",
        collisions.bincount,
        reorder.shuffle_counted,
        "_bincount_cuda",
    )
    yield Hazard(
        "`histc`",
        ("histc",),
        "a count is too large to be exact",
        conditions.histogram,
        error="_histc_cuda with floating point input",
    )
    for op in "median", "nanmedian":
        yield Hazard(
            f"`{op}` along an axis",
            (op,),
            "the median is tied, which moves its index",
            partial(conditions.tied_median, op),
            reorder.shuffle_ties,
            "median CUDA with indices output",
        )
    yield Hazard(
        "`kthvalue`, before torch 2.10",
        ("kthvalue",),
        "the value is tied, which moves its index",
        conditions.tied_rank,
        error="kthvalue CUDA",
    )
    yield Hazard(
        "`topk` of many long rows",
        ("topk",),
        "values are tied, in the CuTeDSL kernel",
        conditions.top_k,
    ).fixed()
    yield Hazard(
        "`cumsum`",
        ("cumsum",),
        _LINE,
        conditions.scan,
        partial(reorder.retile, scans.SUM),
        "cumsum_cuda_kernel",
    ).fixed((2, 7))
    yield Hazard(
        "`cumprod`", ("cumprod",), _LINE, conditions.scan, partial(reorder.retile, scans.PRODUCT)
    ).silent()
    yield Hazard(
        "`logcumsumexp`",
        ("logcumsumexp",),
        _LINE,
        conditions.scan,
        partial(reorder.retile, scans.LOG_SUM),
        cpu_kernels=("_logcumsumexp",),
    ).silent()
    yield Hazard(
        "`multinomial` with replacement",
        ("multinomial",),
        "a draw lies at the edge of a bin of one long distribution",
        conditions.multinomial,
    ).fixed()
    yield Hazard(
        "`resize_` of a quantized tensor",
        ("resize",),
        "the new memory is read",
        conditions.quantized,
        replaced=False,
    )


def _libraries() -> Iterator[Hazard]:
    convolutions = "convolution", "convolution_backward"
    yield Hazard(
        "convolutions under `cudnn.benchmark`",
        convolutions,
        "cudnn.benchmark picks another algorithm in each process",
        conditions.timed_convolution,
        reorder.chosen_by_timing,
    ).silent()
    yield Hazard(
        "backward of a convolution; transposed convolution",
        convolutions,
        "cuDNN picks an algorithm that adds atomically",
        conditions.convolution,
    ).fixed()
    yield Hazard(
        "`LSTM`, `GRU`, `RNN`",
        ("_cudnn_rnn_backward", *ABOVE_AUTOGRAD[1:]),
        "some versions of cuDNN are documented to",
        conditions.recurrent,
    ).silent(replaced=False)

    fused = [
        f"_scaled_dot_product_{kind}_attention_backward" for kind in ("flash", "efficient", "cudnn")
    ]
    attention = Hazard(
        "`scaled_dot_product_attention`",
        (ABOVE_AUTOGRAD[0], *fused),
        "the keys span three or more blocks",
        conditions.attention,
        reorder.shuffle_keys,
        cpu_kernels=("_scaled_dot_product_flash_attention_for_cpu_backward",),
    )
    yield Hazard(
        "attention that is allowed only cuDNN's kernel",
        (fused[2], "_cudnn_attention_backward"),
        "always, as far as is known",
        conditions.under_the_switch,
    ).silent(replaced=False)
    yield attention._replace(
        call=f"{attention.call} under `warn_only`", condition=conditions.attention_under_warning
    ).silent()
    yield attention.fixed(replaced=True)
    yield Hazard(
        "attention on nested tensors",
        ("_flash_attention_backward", "_efficient_attention_backward", "_cudnn_attention_backward"),
        "the keys span three or more blocks",
        conditions.possibly,
    ).fixed(replaced=True)

    products = "mm", "addmm", "_sparse_addmm", "mv", "addmv"
    yield Hazard(
        "a sparse matrix times a dense one",
        products,
        "cuSPARSE adds atomically",
        conditions.sparse_product,
        reorder.split_dense_factor,
        cpu_kernels=("addmm", "addmv"),
    ).silent()
    yield Hazard(
        "sparse `bmm`", ("bmm",), "cuSPARSE adds atomically", conditions.sparse_batches
    ).fixed()
    yield Hazard(
        "matrix products under the switch, before torch 2.10",
        ("mm", "addmm", "bmm", "baddbmm", "mv"),
        "never, but the switch demands `CUBLAS_WORKSPACE_CONFIG`",
        conditions.without_workspace,
    )
    nccl = Hazard(
        "`all_reduce` and `reduce_scatter`, as in DDP and FSDP",
        _REDUCTIONS,
        "NCCL picks its NVLS algorithm",
        conditions.possibly,
    )
    yield nccl.fixed() if TORCH >= (2, 9) else nccl.silent(replaced=False)
    yield COMPILED
    yield Hazard(
        "a kernel under `triton.autotune`",
        ("triton_autotuned::*",),
        "timing picks another configuration, or the kernel adds atomically",
        conditions.possibly,
    ).silent(replaced=False)
    yield Hazard(
        "flash-attn's backward pass",
        tuple(
            f"{namespace}::{name}" for namespace, names in _FLASH_BACKWARD.items() for name in names
        ),
        "it is not given `deterministic=True`",
        conditions.flash_attention,
    ).silent()

    for name in "roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool":
        row = _backward(
            f"torchvision's `{name}`",
            f"torchvision::_{name}_backward",
            "regions or their bins overlap",
            conditions.several_regions,
            f"{name}_backward_kernel",
        )
        yield row.fixed(replaced=True) if name == "roi_align" else row
    yield _backward(
        "torchvision's `deform_conv2d`",
        "torchvision::_deform_conv2d_backward",
        _TAPS,
        conditions.always,
        "compute_grad_input",
    )
    yield UNKNOWN


HAZARDS = (*_images(), *_pooling(), *_indexing(), *_reductions(), *_libraries())


def hazards_of(family: str) -> list[Hazard]:
    """Return the rows that name an operation, or `UNKNOWN` for one of an unknown extension."""
    namespace = family.rpartition("::")[0] or "aten"
    rows = [row for row in HAZARDS if family in row.ops or f"{namespace}::*" in row.ops]
    is_known = namespace in OWN_NAMESPACES or namespace in _FLASH_BACKWARD or family in HARMLESS
    return rows or ([] if is_known else [UNKNOWN])


def is_cured(row: Hazard) -> bool:
    """Tell whether the settings now in force already take care of this hazard."""
    is_switched = row.under_flag == "fixed" and flag.level() != flag.OFF
    return is_switched or (row.replaced and kernels.are_in_force())


def assess(rows: list[Hazard], call: Arguments) -> tuple[Hazard, conditions.Assessment] | None:
    """Return the first row that applies to a call, and whether the call varies."""
    for row in rows:
        try:
            assessment = row.condition(call)
        except Exception:  # arguments that no condition foresaw are never called safe
            assessment = "possibly"
        if assessment is not None:
            return row, assessment
    return None
