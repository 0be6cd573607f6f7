import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.digest import of_tensor
from samebits.probe.generators import global_states
from samebits.trace.digest import of_bytes, of_values

DTYPES = [
    torch.uint8,
    torch.int16,
    torch.int64,
    torch.float8_e4m3fn,
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.float64,
    torch.complex64,
]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


@st.composite
def tensors(draw):
    dtype = draw(st.sampled_from(DTYPES))
    shape = draw(st.lists(st.integers(1, 5), min_size=1, max_size=4))
    size = torch.Size(shape).numel() * dtype.itemsize
    raw = draw(st.binary(min_size=size, max_size=size))
    return torch.frombuffer(bytearray(raw), dtype=dtype).reshape(shape)


def raw_rows(tensor):
    return torch.cat([tensor.flatten()]).view(torch.uint8).reshape(tensor.numel(), -1).clone()


def from_rows(rows, like):
    return rows.flatten().view(like.dtype).reshape(like.shape)


@seeded
@given(tensors(), st.data())
def test_any_flipped_bit_shows(tensor, data):
    rows = raw_rows(tensor)
    bit = data.draw(st.integers(0, rows.numel() * 8 - 1))
    rows.view(-1)[bit // 8] ^= 1 << bit % 8
    assert of_tensor(from_rows(rows, tensor)) != of_tensor(tensor)


@seeded
@given(tensors(), st.data())
def test_any_permutation_shows(tensor, data):
    rows = raw_rows(tensor)
    permuted = rows[data.draw(st.permutations(range(len(rows))))]
    assume(not torch.equal(rows, permuted))
    assert of_tensor(from_rows(permuted, tensor)) != of_tensor(tensor)


@seeded
@given(tensors(), st.data())
def test_strides_and_offset_do_not_show(tensor, data):
    order = data.draw(st.permutations(range(tensor.dim())))
    roomy = torch.empty([2 * tensor.shape[axis] + 1 for axis in order], dtype=tensor.dtype)
    view = roomy[(slice(1, None, 2),) * tensor.dim()].permute(*map(order.index, range(len(order))))
    view.copy_(tensor)
    assume(torch.equal(raw_rows(view.contiguous()), raw_rows(tensor)))  # a copy may quieten a NaN
    assert of_tensor(view) == of_tensor(tensor)


def test_shape_dtype_and_sign_of_zero_show():
    zeros = torch.zeros(2, 3)
    variants = [zeros, zeros.view(3, 2), zeros.view(6), zeros.view(torch.int32), -zeros]
    variants += [torch.zeros(0, 3), torch.zeros(3, 0), torch.ones(2, 3)]
    assert len({of_tensor(tensor) for tensor in variants}) == len(variants)


def test_equal_nans_are_equal():
    assert of_tensor(torch.full((3,), torch.nan)) == of_tensor(torch.full((3,), torch.nan))


def test_lazy_conjugates_and_expansions_count_by_value():
    z = torch.randn(4, dtype=torch.complex64)
    assert of_tensor(z.conj()) == of_tensor(z.conj().resolve_conj()) != of_tensor(z)
    assert of_tensor(z.expand(3, 4)) == of_tensor(z.repeat(3, 1))


def test_a_large_strided_tensor_is_copied_in_chunks(monkeypatch):
    monkeypatch.setattr(digest, "_PIECE_BYTES", 64)
    tensor = torch.randn(3, 50, 7).permute(2, 0, 1)
    assert of_tensor(tensor) == of_tensor(tensor.contiguous())


def test_numpys_generator_is_read_where_its_state_lies():
    for _ in range(2):
        np.random.rand()
        _, words, position, *_ = np.random.get_state()
        assert of_values((of_bytes(words.tobytes()), position)) in global_states().values()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "convert",
    [
        torch.Tensor.to_sparse,
        torch.Tensor.to_sparse_csr,
        torch.Tensor.to_sparse_csc,
        torch.Tensor.to_mkldnn,
        lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
        lambda x: torch.nested.nested_tensor([x[0], x[1, :2]]),
        lambda x: torch.nested.nested_tensor([x[0], x[1, :2]], layout=torch.jagged),
    ],
)
def test_other_layouts_count_by_value(convert):
    x = torch.eye(3)
    assert of_tensor(convert(x)) == of_tensor(convert(x.clone())) != of_tensor(convert(x.flip(1)))
