"""The invariant form of each operation, by its name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from samebits.frameworks.torch.kernels.catalogue import entering
from samebits.frameworks.torch.kernels.overrides import Arguments, Op

Form = Callable[[Op, Arguments], Any]  # returns new tensors, or raises DeclinedError
F = TypeVar("F", bound=Form)

KERNELS: dict[str, Form] = {}
COMPOSITES: dict[str, Form] = {}  # taken above autograd, before PyTorch decomposes them by shape


def form_of(*families: str, table: dict[str, Form] = KERNELS) -> Callable[[F], F]:
    """Register the decorated function as the invariant form of these operations."""
    return entering(table, families)


# Each element is a copy, a choice or one correctly rounded operation, so no kernel can disagree.
EXACT = frozenset(
    """
    _assert_async _assert_tensor_metadata _embedding_bag _embedding_bag_forward_only
    _has_compatible_shallow_copy_type _index_put_impl _linalg_check_errors _local_scalar_dense
    _pack_padded_sequence _pin_memory _prelu_kernel _thnn_fused_gru_cell _thnn_fused_lstm_cell
    _to_copy _unique2 _unsafe_index _unsafe_view _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d abs adaptive_max_pool2d adaptive_max_pool3d all allclose amax amin
    aminmax any argmax argmin as_strided block_diag bucketize cat ceil channel_shuffle clamp
    clamp_max clamp_min clone complex constant_pad_nd copy copysign count_nonzero cummax cummin
    detach diag_embed embedding empty_like eq equal fill flip floor fmax fmin full_like gather ge gt
    hardtanh im2col index index_copy index_fill index_put index_select is_pinned is_same_size
    is_set_to isin isinf isnan isneginf isposinf kthvalue le leaky_relu lift_fresh_copy logical_and
    logical_not logical_or logical_xor lt masked_fill masked_scatter masked_select max
    max_pool2d_with_indices max_pool3d_with_indices max_unpool2d max_unpool3d maximum median min
    minimum mode nan_to_num nanmedian ne neg new_empty new_empty_strided new_full new_ones new_zeros
    nll_loss2d_forward nll_loss_forward nonzero ones_like pixel_shuffle pixel_unshuffle
    record_stream reflection_pad1d reflection_pad2d reflection_pad3d relu repeat replication_pad1d
    replication_pad2d replication_pad3d resize resize_as roll rot90 scatter searchsorted
    select_scatter set sign signbit slice_scatter sort squeeze stack t take threshold topk transpose
    tril triu trunc unique_consecutive unique_dim unsafe_split unsafe_split_with_sizes unsqueeze
    upsample_nearest1d upsample_nearest2d upsample_nearest3d where zero zeros_like
    """.split()  # noqa: SIM905
)
# A CPU adds each result's terms one after another.
EXACT_ON_CPU = frozenset({"cumprod", "cumsum", "index_add", "scatter_add", "scatter_reduce"})
