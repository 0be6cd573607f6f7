import numpy as np
import pytest
import torch

from samebits.compare.sizes.gaps import between
from samebits.frameworks.torch import sketch as of_tensors
from samebits.probe.settings import Sizing
from samebits.probe.sizes import Sizes
from samebits.trace import sketch


def test_the_numbers_that_stored_traces_hold_stay_as_they_are():
    values = np.arange(3000.0)
    assert sketch.of_values(np, values, 5).values[:3] == [-10672, -75264, -22210]
    assert sketch.of_rows(np, values.reshape(2, -1)).values[:2] == pytest.approx(
        [6530.5799786, -3833.3833057]
    )


@pytest.mark.parametrize("shape", [(7,), (40, 3), (5, 6, 64), (2, 3, 40, 40), (3, 2042)])
@pytest.mark.parametrize("size", [1e-7, 1e-3])
@pytest.mark.parametrize("summarise", [of_tensors.of_batch, of_tensors.of_whole])
def test_a_gap_is_estimated_within_a_small_factor(shape, size, summarise):
    x, noise = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0)).double()
    for change, factor in (noise, 2.5), (x, 2.5), (torch.ones(shape), 4):
        other = x + size * change * x.norm() / change.norm()
        assert size / factor < between(summarise(x), summarise(other)) < size * factor


def test_layout_dtype_and_the_split_of_a_batch_do_not_matter():
    x = torch.randn(6, 3, 20, 20, generator=torch.Generator().manual_seed(0))
    whole = of_tensors.of_batch(x)
    assert of_tensors.of_batch(x.to(torch.float64, memory_format=torch.channels_last)) == whole
    interleaved = of_tensors.of_batch(x[1::2]).plus(of_tensors.of_batch(x[::2]))
    assert between(interleaved, whole) < 1e-13
    flat = x.flatten()
    shards = of_tensors.of_whole(flat[:1500]).plus(of_tensors.of_whole(flat[1500:], 1500))
    assert between(shards, of_tensors.of_whole(x)) < 1e-13
    assert between(of_tensors.of_whole(x.flip(0)), of_tensors.of_whole(x)) > 0.5


def test_both_libraries_give_the_same_sketch():
    x = np.random.default_rng(0).normal(size=(4, 2500))
    assert between(sketch.of_rows(np, x), sketch.of_rows(torch, torch.tensor(x))) < 1e-13


def test_a_mask_counts_alike_whatever_it_is_filled_with():
    masks = (torch.tensor([[1.0, fill]]) for fill in (-torch.inf, torch.finfo().min, torch.nan))
    assert len({repr(of_tensors.of_batch(mask)) for mask in masks}) == 1


def test_a_sparser_choice_of_steps_is_part_of_a_denser_one():
    sparse, dense = (
        set(filter(Sizes(sizing, print).is_due, range(5000)))
        for sizing in (Sizing(), Sizing(256, 32))
    )
    assert set(range(4)) < sparse < dense
    assert len(sparse) < 30


def test_what_is_no_number_is_far_from_zero():
    x = torch.tensor([1.0, 0.0])
    assert between(of_tensors.of_whole(x), of_tensors.of_whole(x / x)) == 1


def test_a_sparse_or_transposed_table_is_sketched_in_pieces(monkeypatch):
    monkeypatch.setattr(sketch, "_PIECE", 100)
    x = torch.randn(30, 20, generator=torch.Generator().manual_seed(0)).relu()
    for table in x.to_sparse(1), x.T.contiguous().T:
        assert between(of_tensors.of_whole(table), of_tensors.of_whole(x)) < 1e-13
