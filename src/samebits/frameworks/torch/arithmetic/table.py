"""What becomes of each operation that has a kernel for the CPU. Any other is named in a warning."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from samebits.frameworks.torch.kernels.catalogue import entering
from samebits.probe.patches import Function

F = TypeVar("F", bound=Function)

# These get the schema's arguments in order, in float32 or float64, and return new tensors.
ELEMENTWISE: dict[str, Function] = {}  # whose operands are promoted to one dtype
KERNELS: dict[str, Function] = {}  # whose result has the dtype of the first float tensor
# These get the operation, the native kernel and the arguments as they are.
HANDLERS: dict[str, Function] = {}
# PyTorch makes these of other operations, in one C++ expression. Compilers evaluate its parts in
# either order, and gradients are added in the reverse. These get the arguments, above autograd.
COMPOSITES: dict[str, Function] = {}


def replaces(*families: str, table: dict[str, Function] = KERNELS) -> Callable[[F], F]:
    """Register the decorated function for these operations."""
    return entering(table, families)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Each element is a copy, a choice, an integer, or comes of roundings that cannot be fused.
EXACT = _names("""
    __ilshift_ __irshift_ __lshift_ __rshift_ _amp_foreach_non_finite_check_and_unscale
    _amp_update_scale _assert_async _convert_indices_from_coo_to_csr
    _convert_indices_from_csr_to_coo _cummax_helper _cummin_helper _efficientzerotensor
    _empty_affine_quantized _empty_per_channel_affine_quantized _functional_assert_async
    _fused_sdp_choice _int_mm _jagged_to_padded_dense_forward _local_scalar_dense _make_dep_token
    _make_per_channel_quantized_tensor _make_per_tensor_quantized_tensor
    _nested_compute_contiguous_strides_offsets _nested_from_padded _nested_tensor_from_mask
    _nested_tensor_from_mask_left_aligned _padded_dense_to_jagged_forward _prelu_kernel
    _prelu_kernel_backward _spdiags _stack _to_sparse _to_sparse_bsc _to_sparse_bsr _to_sparse_csc
    _to_sparse_csr _unique _unique2 _validate_compressed_sparse_indices adaptive_max_pool2d
    adaptive_max_pool3d all any argmax argmin bincount bitwise_and bitwise_left_shift bitwise_not
    bitwise_or bitwise_right_shift bitwise_xor bucketize cat ceil channel_shuffle complex
    conj_physical copysign count_nonzero empty empty_strided eq equal eye fill flip floor frac frexp
    from_file gather gcd ge gt hash_tensor heaviside im2col index index_fill index_select is_set_to
    isin isnan isneginf isposinf kthvalue lcm le logical_and logical_not logical_or logical_xor lt
    masked_fill masked_scatter masked_select max_pool2d_with_indices max_pool3d_with_indices median
    mode nan_to_num nanmedian narrow_copy native_channel_shuffle ne neg nextafter
    nll_loss2d_backward nll_loss_backward nonzero nonzero_static pixel_shuffle pixel_unshuffle
    random randperm reflection_pad1d reflection_pad2d reflection_pad3d repeat_interleave
    replication_pad1d replication_pad2d replication_pad3d resize roll round searchsorted set sign
    signbit take threshold threshold_backward topk tril tril_indices triu triu_indices trunc
    unique_consecutive unique_dim unique_dim_consecutive where zero

    _coalesced _dimI _dimV _indices _nested_tensor_size _nested_tensor_storage_offsets
    _nested_tensor_strides _nnz _pin_memory _sparse_coo_tensor_with_dims
    _sparse_coo_tensor_with_dims_and_tensors _sparse_mask_projection _to_copy _to_dense clone copy
    copy_sparse_to_sparse dense_dim embedding empty_like is_coalesced is_pinned is_same_size isinf
    ones_like resize_as_sparse sparse_dim sparse_mask sparse_resize sparse_resize_and_clear
    to_padded_tensor zeros
""")
# Their kernels leave to other operations any rounding that could differ.
COMPOSED = _names("""
    _embedding_bag_backward embedding_renorm multinomial mvlgamma native_dropout
    native_dropout_backward
""")
# Exact in float32 and float64, on one thread, where sums and writes follow the elements' order.
EXACT_SERIALLY = _names("""
    _adaptive_avg_pool2d _adaptive_avg_pool2d_backward _adaptive_avg_pool3d
    _adaptive_avg_pool3d_backward _index_put_impl _upsample_nearest_exact1d
    _upsample_nearest_exact1d_backward _upsample_nearest_exact2d _upsample_nearest_exact2d_backward
    _upsample_nearest_exact3d _upsample_nearest_exact3d_backward adaptive_avg_pool2d
    adaptive_avg_pool3d adaptive_avg_pool3d_backward adaptive_max_pool2d_backward
    adaptive_max_pool3d_backward avg_pool2d avg_pool2d_backward avg_pool3d avg_pool3d_backward
    col2im cumprod cumsum histc index_copy index_reduce max_pool2d_with_indices_backward
    max_pool3d_with_indices_backward max_unpool2d max_unpool3d put reflection_pad1d_backward
    reflection_pad2d_backward reflection_pad3d_backward renorm replication_pad1d_backward
    replication_pad2d_backward replication_pad3d_backward scatter scatter_add scatter_reduce
    unfold_backward upsample_nearest1d upsample_nearest1d_backward upsample_nearest2d
    upsample_nearest2d_backward upsample_nearest3d upsample_nearest3d_backward
""")
# Exact, but for which of 0.0 and -0.0 they choose.
EXACT_BUT_FOR_ZEROS = _names("""
    _aminmax amax amin aminmax clamp clamp_max clamp_min fmax fmin hardtanh max maximum min minimum
""")
# Exact, but for complex numbers.
EXACT_IF_REAL = _names("""
    abs angle reciprocal sgn
""")
# These have no kernel for the CPU in particular, yet do their own arithmetic.
GENERIC = _names("""
    _batch_norm_no_update _convolution _grid_sampler_2d_cpu_fallback
    _grid_sampler_2d_cpu_fallback_backward _nnpack_spatial_convolution convolution_backward
    kaiser_window mkldnn_convolution
""")
