"""Every kind of operation and tensor is seen, and none raises a false alarm."""

import copy
import io
import pickle
import threading
from functools import partial

import numpy as np
import pytest
import torch
from helpers import check_runs, train, wobble
from torch import nn
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

import samebits

pytestmark = pytest.mark.filterwarnings("ignore")


class Plain(torch.Tensor):
    pass


class Wrapper(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        args = tree_map_only(Wrapper, lambda wrapper: wrapper.inner, args)
        return tree_map_only(torch.Tensor, Wrapper, func(*args, **kwargs or {}))


def in_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def foreach(k):
    tensors = [torch.ones(2), torch.ones(3)]
    torch._foreach_mul_(tensors, [1.0, k])
    return tensors[1]


def through_view(k):
    base = torch.zeros(4, 4)
    base[1:3, ::2].add_(k)
    return base.sum()


KINDS = {
    "in place": ("aten::mul_", lambda k: torch.ones(3).mul_(k)),
    "out": ("aten::mul", lambda k: torch.mul(torch.ones(3), k, out=torch.empty(3))),
    "foreach": ("aten::_foreach_mul_", foreach),
    "through a view": ("aten::add_", through_view),
    "through data": ("aten::add_", lambda k: nn.Parameter(torch.ones(2)).data.add_(k)),
    "bool": ("aten::gt", lambda k: torch.arange(9) > k),
    "bfloat16": ("aten::mul", lambda k: torch.ones(3, dtype=torch.bfloat16) * k),
    "complex": ("aten::mul", lambda k: (torch.ones(3, dtype=torch.complex64) * (k * 1j)).conj()),
    "float8": ("aten::mul", lambda k: (torch.ones(3) * k).to(torch.float8_e4m3fn)),
    "sparse": ("aten::mul", lambda k: (torch.eye(3).to_sparse() * k).to_dense()),
    "sparse csr": ("aten::mul", lambda k: (torch.eye(3) * k).to_sparse_csr() @ torch.ones(3, 1)),
    "empty": ("aten::mul", lambda k: torch.cat([torch.ones(0), torch.ones(2) * k])),
    "meta": (
        "aten::mul",
        lambda k: torch.ones_like(torch.ones(2, device="meta"), device="cpu") * k,
    ),
    "subclass": ("aten::mul", lambda k: Plain(torch.ones(3)) * k),
    "subclass from data": ("aten::mul", lambda k: Plain([1.0, 2.0]) * k),
    "wrapper subclass": ("aten::mul", lambda k: (Wrapper(torch.ones(3)) * k).relu()),
    "inference mode": (
        "aten::mul",
        torch.inference_mode()(lambda k: (torch.ones(4) * k).reshape(2, 2).t().contiguous()),
    ),
    "thread": ("aten::mul", lambda k: in_thread(lambda: torch.ones(3) * k) + 1),
    "vmap": ("aten::mul", lambda k: torch.vmap(lambda row: row * k)(torch.ones(2, 3))),
    "slice": ("aten::slice", lambda k: torch.arange(99.0)[k : k + 2].exp()),
    "numpy": ("aten::lift_fresh", lambda k: torch.from_numpy(np.full(3, k)) + 1),
    "copied": ("aten::mul", lambda k: copy.deepcopy(torch.ones(3) * k) + 1),
    "round trip": ("aten::mul", lambda k: torch.from_numpy((torch.ones(3) * k).numpy()) + 1),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_difference_is_placed_at_its_operation(kind):
    op, compute = KINDS[kind]
    report = check_runs(lambda run: compute(run + 2))
    assert report.verdict == "diverged", report
    assert (report.first_difference.op, report.first_difference.inputs_equal) == (op, False)


@pytest.mark.parametrize("kind", KINDS)
def test_equal_runs_are_identical(kind):
    report = samebits.check(KINDS[kind][1], (2,))
    assert report.verdict == "identical", report


WAYS_OUT = {
    "item": lambda x: x.item(),
    "tolist": lambda x: x.tolist(),
    "numpy": lambda x: x.numpy(),
    "asarray": np.asarray,
    "dlpack": np.from_dlpack,
    "float": float,
    "int": int,
    "format": lambda x: f"{x:.3f}",
    "print": str,
    "bool": lambda x: bool(x > 0),
    "equal": lambda x: torch.equal(x, torch.zeros(())),
    "pickle": pickle.dumps,
    "save": lambda x: torch.save({"x": x}, io.BytesIO()),
    "safetensors": lambda x: __import__("safetensors.torch").torch.save({"x": x}),
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_every_way_out_of_the_framework_is_an_outcome(way):
    def program(run):
        WAYS_OUT[way](torch.ones(()) * run)

    assert check_runs(program).verdict == "diverged"


def test_a_write_through_numpy_is_not_taken_for_a_race(line_of):
    def program(run):
        x = torch.ones(3) * 2
        x.numpy()[0] = run
        return x.exp()  # first read

    first = check_runs(program).first_difference
    assert (first.line, first.inputs_equal) == (line_of("first read"), False)


def test_a_subclass_that_hides_its_values_is_never_identical():
    class Opaque(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            raise NotImplementedError

    report = samebits.check(
        lambda: [torch.ones(1), torch.Tensor._make_wrapper_subclass(Opaque, (3,))]
    )
    assert report.verdict == "inconclusive"
    assert "Opaque" in report.reason


class Unmeasurable(torch.Tensor):
    @property
    def nbytes(self):
        raise NotImplementedError("it has no size")


@pytest.mark.parametrize("gain", [0, 1])
def test_an_operation_that_cannot_be_recorded_is_named_and_hides_nothing(line_of, gain):
    def change(run, step, x, model):
        with torch._C.DisableTorchFunction():
            x.as_subclass(Unmeasurable).add_(run * gain)  # unrecorded
        return x

    report = check_runs(lambda run: train(partial(change, run)))
    assert report.verdict == ("diverged" if gain else "identical")
    gap = f"`aten::add_` at test_operations.py:{line_of('unrecorded')} could not be recorded (it"
    assert any(gap in note for note in report.notes), report.notes
    assert not (gain and report.first_difference.inputs_equal)


@pytest.mark.parametrize(
    ("optimizer", "options"),
    [
        (torch.optim.Adam, {"foreach": True}),
        (torch.optim.AdamW, {"fused": True}),
        (torch.optim.SGD, {"momentum": 0.9, "foreach": False}),
    ],
)
def test_optimizers_are_seen(optimizer, options):
    assert samebits.check(train, (), {"optimizer": optimizer, **options}).verdict == "identical"
    report = check_runs(lambda run: train(optimizer=optimizer, weight_decay=0.1 + run, **options))
    assert (report.first_difference.phase, report.first_difference.step) == ("optimizer", 0)


def test_a_closure_belongs_to_the_model_not_to_the_optimizer(line_of):
    def program():
        image = torch.ones(5, requires_grad=True)
        optimizer = torch.optim.LBFGS([image], max_iter=3)

        def closure():
            optimizer.zero_grad()
            loss = (image - wobble(torch.zeros(5))).square().sum()  # in closure
            loss.backward()
            return loss

        for _ in range(2):
            optimizer.step(closure)

    report = samebits.check(program)
    assert report.compared.steps == 2
    assert report.first_difference.line == line_of("in closure")
    assert report.first_difference.phase != "optimizer"


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.norm = nn.LSTM(4, 4), nn.BatchNorm1d(4)
        self.attend = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)

    def forward(self, x):
        with torch.autocast("cpu"):
            x = self.attend(x[None])[0].float()
        return checkpoint(self.norm, self.lstm(x)[0], use_reentrant=False)


def test_workspaces_autocast_and_checkpointing_raise_no_alarm():
    def program():
        torch.manual_seed(0)
        return train(model=Recurrent())

    assert samebits.check(program).verdict == "identical"


def test_higher_order_operators_run():
    def program():
        x = torch.ones(3)
        return torch.cond(x.sum() > 0, lambda x: x + 1, lambda x: x - 1, (x,))

    assert samebits.check(program).verdict == "identical"


def test_a_default_device_is_respected():
    def program():
        with torch.device("meta"):
            assert nn.Linear(2, 2).weight.is_meta
        return torch.ones(2)

    assert samebits.check(program).verdict == "identical"
