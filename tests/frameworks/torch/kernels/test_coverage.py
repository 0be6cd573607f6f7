"""Holds the kernels to the table of hazards, and to operations that repeat on CUDA."""

from contextlib import nullcontext

import pytest
import torch
from comparing import as_cuda, assert_alike, bits, replaced, values_and_gradients
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import samebits
from samebits.frameworks.torch.cuda.hazards import HAZARDS, assess, hazards_of
from samebits.frameworks.torch.cuda.samples import HAS_FAKE_CUDA, MAKERS, SINCE_2_11, sample
from samebits.frameworks.torch.kernels import flag, overrides
from samebits.frameworks.torch.kernels.catalogue import REPLACEMENTS, DeclinedError
from samebits.frameworks.torch.kernels.overrides import Arguments, family_of

ROWS = {row.call: row for row in HAZARDS}
REPLACED = [call for call in MAKERS if ROWS[call].replaced]
OWN_KERNELS = [call for call in REPLACED if "attention" not in call]

# Beside the pointwise operations and the views. Those that the table names are judged call by call.
REPEATABLE = """
    _assert_async _convert_indices_from_csr_to_coo _ctc_loss _embedding_bag_forward_only _indices
    _to_copy _unsafe_view _values amax aminmax arange cat clone constant_pad_nd copy cumprod cumsum
    empty fill flip full_like gather index_add index_put index_select lift_fresh logcumsumexp
    masked_fill new_empty new_full new_zeros nll_loss2d_forward ones_like repeat roll scalar_tensor
    scatter scatter_add scatter_reduce searchsorted segment_reduce sort stack sum take topk
    zeros_like floor_divide __and__ __or__ __ior__ sparse_dim resolve_conj empty_like promote_types
"""


def test_every_row_that_raises_or_is_silent_is_replaced():
    left = {row.call for row in HAZARDS if row.under_flag != "fixed" and not row.replaced}
    assert left == {
        "`resize_` of a quantized tensor",
        "`LSTM`, `GRU`, `RNN`",
        "a kernel under `triton.autotune`",
        "an extension's operation",
        "attention that is allowed only cuDNN's kernel",
    }
    untried = {row.call for row in HAZARDS if row.replaced} - set(MAKERS) - SINCE_2_11
    # These have tests of their own, but for nested tensors, whose kernels need a GPU.
    elsewhere = "torchvision", "before torch", "`cudnn.benchmark`", "`warn_only`", "flash", "nested"
    assert [call for call in untried if not any(word in call for word in elsewhere)] == []


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("call", MAKERS)
def test_it_repeats_and_does_not_raise(call, strict, device):
    arguments = sample(call, device)
    wanted = values_and_gradients(*sample(call))
    with replaced(device, strict):
        runs = [values_and_gradients(*arguments) for _ in range(5)]
    assert len(set(map(bits, runs))) == 1
    assert_alike([t.cpu() for t in runs[0]], wanted)


def kernel_calls(call):
    """The calls of replacements that a sample leads to, as (operation, arguments)."""
    found = []

    class Catch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            inner = {"logcumsumexp": "_logcumsumexp", "_sparse_addmm": "addmm"}.get(family_of(op))
            seen = getattr(torch.ops.aten, inner).default if inner else op
            given = Arguments.of(seen, args, kwargs or {})
            if family_of(op) == "_embedding_bag_backward":
                seen = torch.ops.aten._embedding_bag_dense_backward.default
                given = Arguments({a.name: given[a.name] for a in seen._schema.arguments})
            if family_of(seen) in REPLACEMENTS:
                found.append(
                    (seen, tree_map_only(torch.Tensor, torch.detach, list(given.values())))
                )
            return op(*args, **kwargs or {})

    with Catch():
        values_and_gradients(*sample(call))
    assert found
    return found


@pytest.mark.parametrize("call", OWN_KERNELS)
def test_it_is_built_from_operations_that_repeat(call):
    used = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            used.append(op)
            assert (
                op.is_view or torch.Tag.pointwise in op.tags or family_of(op) in REPEATABLE.split()
            )
            if found := assess(hazards_of(family_of(op)), Arguments.of(op, args, kwargs or {})):
                row, varies = found
                assert row.under_flag == "fixed" or (row.under_flag == "silent" and not varies)
            return op(*args, **kwargs or {})

    accepted = 0
    # Under a mode, torch 2.9's backward of `cumprod` makes a call for each element.
    for op, args in kernel_calls(call)[:10]:
        with Watch(), flag.at_least(flag.RAISES):
            try:
                REPLACEMENTS[family_of(op)].kernel(*args)
            except DeclinedError:
                continue
        accepted += 1
    assert accepted
    assert 0 < len(used) < 1000  # far fewer than there are elements


# The size of `bincount`'s result is in the data, and fake tensors cannot be sparse and on CUDA.
@pytest.mark.parametrize(
    "call", [c for c in OWN_KERNELS if "bincount" not in c and "sparse" not in c]
)
def test_cuda_tensors_reach_it_and_nothing_is_read_back(call):
    op, args = kernel_calls(call)[0]
    names = [a.name for a in op._schema.arguments if a.kwarg_only]
    positional, named = (
        args[: len(args) - len(names)],
        dict(zip(names, args[len(args) - len(names) :], strict=True)),
    )
    wanted = op(*tree_map_only(torch.Tensor, torch.clone, positional), **named)
    # Neither has values to read. Fake CUDA tensors need a CUDA build, and have no CTC.
    device = "cuda" if HAS_FAKE_CUDA and "ctc" not in call else "meta"
    with samebits.deterministic(), FakeTensorMode() if device == "cuda" else nullcontext():
        fakes = tree_map_only(
            torch.Tensor, lambda t: torch.empty(t.shape, dtype=t.dtype, device=device), positional
        )
        found = op._op_dk(torch._C.DispatchKey.CUDA, *fakes, **named)
    for a, b in zip(tree_leaves(found), tree_leaves(wanted), strict=True):
        assert (a.device.type, a.shape, a.dtype) == (device, b.shape, b.dtype)


def test_a_cpu_keeps_its_own_kernels_unless_they_race_or_refuse():
    before = {call: bits(values_and_gradients(*sample(call))) for call in OWN_KERNELS}
    with samebits.deterministic():
        assert {family_of(op) for op, key in overrides._overrides if "CPU" in key} == {
            "put",
            "max_unpool2d",
            "max_unpool3d",
        }
        assert {call: bits(values_and_gradients(*sample(call))) for call in OWN_KERNELS} == before
    assert not overrides._overrides


def test_leaving_the_block_brings_the_refusal_back(device):
    arguments = sample("`grid_sample`, 2-D", device)
    with as_cuda(device, strict=True):
        with samebits.deterministic():
            with samebits.deterministic():
                pass
            values_and_gradients(*arguments)
        with pytest.raises(RuntimeError, match="grid_sampler_2d_backward_cuda does not have"):
            values_and_gradients(*arguments)
