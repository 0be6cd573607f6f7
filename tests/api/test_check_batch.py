import itertools
import random
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from comparing import bits
from helpers import wobble
from torch import nn
from torch.nn import functional as F

import samebits


def rounded_by(name, where):
    """An operation that moves some rows by one unit in the last place, on every processor."""

    @torch.library.custom_op(f"tests::{name}", mutates_args=())
    def op(x: torch.Tensor) -> torch.Tensor:
        return torch.where(where(x), x.nextafter(x + 1), x)

    return op


tail = rounded_by("tail", lambda x: (torch.arange(x.numel()) >= x.numel() // 64 * 64).view(x.shape))
large = rounded_by("large", lambda x: torch.tensor(x.numel() > 500))
unless_told = rounded_by(
    "unless_told", lambda x: torch.tensor(len(x) > 3 and not torch.backends.cudnn.deterministic)
)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def only(report):
    assert report.verdict == "diverged", report
    return report.findings[0]


class Folding(nn.Module):
    def __init__(self, op):
        super().__init__()
        self.inner = nn.Sequential(nn.ReLU(), Apply(op))

    def forward(self, clips):
        folded = clips.transpose(0, 1).reshape(-1, 1, 12, 3)  # time first
        return self.inner(folded).view(5, -1, 36).transpose(0, 1) * 1024


class Apply(nn.Module):
    def __init__(self, op):
        super().__init__()
        self.op = op

    def forward(self, x):
        return self.op(x + 1)  # apply


@pytest.mark.parametrize(("op", "cause"), [(tail, "batch-position"), (large, "batch-size")])
def test_it_follows_the_batch_through_reshapes(op, cause, line_of):
    finding = only(samebits.check_batch(Folding(op), torch.rand(16 - (op is tail), 5, 12, 3)))
    assert (finding.cause, finding.op, finding.module) == (cause, op._opoverload.name(), "inner.1")
    assert finding.line == line_of("apply") and "this is rounding" in finding.evidence
    assert (finding.difference_at_op, finding.difference_at_output) == (2**-23, 2**-13)


@torch.library.custom_op("tests::with_tail", mutates_args=())
def with_tail(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return x.clone(), tail(x)


def gated(x):
    """As a GRU does, it writes the sound part of a tensor in place before it reads the rest."""
    sound, rest = tail(torch.stack([x, x + 1])).unsafe_chunk(2)
    return (sound.mul_(0) + rest.add_(0.0))[0]


@pytest.mark.parametrize(
    ("model", "op"), [(gated, "tests::tail"), (lambda x: with_tail(x)[1] * 2, "tests::with_tail")]
)
def test_an_operation_is_not_blamed_for_an_input_that_differed(model, op):
    finding = only(samebits.check_batch(model, torch.rand(15, 5)))
    assert (finding.cause, finding.op) == ("batch-position", op)


def test_a_real_product_is_found_and_fixed():
    model, x = nn.Sequential(nn.ReLU(), nn.Linear(512, 512)).eval(), torch.randn(8, 512)
    report = samebits.check_batch(model, x)
    assert {(f.op, f.module) for f in report.findings} == {("aten::addmm", "1")}
    assert report.fix.verified and report.fix.python == "samebits.batch_invariant()"
    with samebits.batch_invariant():
        assert samebits.check_batch(model, x).verdict == "identical"


def test_the_cheapest_fix_comes_first():
    report = samebits.check_batch(unless_told, torch.rand(4, 3))
    assert report.fix.verified and "cudnn.deterministic = True" in report.fix.python
    assert not torch.backends.cudnn.deterministic


LEAKS = {
    "softmax": (lambda x: (x * 2).softmax(0) + 1, "aten::_softmax"),
    "mean": (lambda x: x - x.mean(), "aten::mean"),
    "maximum": (lambda x: x / x.abs().max(), "aten::div"),
    "reshape": (lambda x: x.T.reshape(x.shape) + x, "aten::add"),
}


@pytest.mark.parametrize("are_equal", [False, True])
@pytest.mark.parametrize("name", LEAKS)
def test_real_leaks(name, are_equal):
    function, op = LEAKS[name]
    x = torch.randn(1, 6).repeat(4, 1) if are_equal else torch.randn(4, 6)
    report = samebits.check_batch(function, x)
    assert [f.cause for f in report.findings] == ["batch-mixing"]
    assert "a real leak" in only(report).evidence and report.fix is None
    assert only(report).op == op


def test_batch_norm_in_training_mode_and_nothing_changes():
    model = nn.Sequential(
        nn.Embedding(9, 4, max_norm=0.1), nn.Flatten(), nn.BatchNorm1d(12), nn.ReLU()
    )
    model[3].eval()

    def state():
        tensors = [*model.state_dict().values(), torch.get_rng_state()]
        return (
            bits(tensors),
            [m.training for m in model.modules()],
            random.getstate(),
            np.random.get_state()[2],
        )

    ids, before = torch.arange(9).view(3, 3), state()
    report = samebits.check_batch(
        lambda ids: (random.random(), np.random.rand(), model(ids))[2], ids
    )
    assert (only(report).cause, only(report).module) == ("batch-mixing", "2")
    assert "training mode" in only(report).advice and report.fix.python.startswith("model.eval()")
    assert state() == before


def test_dropout_is_told_from_a_race():
    report = samebits.check_batch(nn.Sequential(nn.ReLU(), nn.Dropout()), torch.rand(4, 50))
    assert (only(report).cause, only(report).module) == ("unseeded-rng", "1")
    assert (report.fix.python, report.fix.verified) == ("model.eval()", True)
    finding = only(samebits.check_batch(lambda x: wobble(x.relu()) * 2, torch.rand(4, 5)))
    assert (finding.cause, finding.op) == ("racy-kernel", "tests::wobble")


def test_dividing_by_the_batch_size_is_not_rounding():
    finding = only(
        samebits.check_batch(lambda x: x @ torch.eye(64).add(0.1) / len(x), torch.rand(4, 64))
    )
    assert (finding.cause, finding.op) == (
        "batch-size",
        "aten::div",
    ) and "real leak" in finding.evidence


@dataclass
class Pair:
    values: torch.Tensor
    scale: float


CLEAN = {
    "nested": (
        lambda d, *, pair: {
            "y": [d["x"] * pair.scale, Pair(pair.values + 1, 0)],
            "loss": d["x"].sum(),
        },
        lambda: (({"x": torch.rand(3, 2)},), {"pair": Pair(torch.rand(3), 2.0)}),
    ),
    "folded result": (lambda x: x.transpose(0, 1).flatten(0, 1), lambda: (torch.rand(3, 3, 3),)),
    "a list of samples": (
        lambda x: [{"boxes": row[row > 0.5]} for row in x],
        lambda: (torch.rand(3, 9),),
    ),
    "squeezed": (lambda x: x.amax(1, keepdim=True).squeeze(), lambda: (torch.rand(3, 9),)),
    "one size only": (lambda x: x.view(4, 2, 3) + 1, lambda: (torch.rand(4, 6),)),
    "one sample given": (torch.relu, lambda: (torch.randn(1, 6),)),
    "shared inputs": (
        lambda x, a, b: x * a + b,
        lambda: ((torch.rand(3, 2), torch.rand(1, 2), torch.tensor(2.0)),),
    ),
    "changes its input": (lambda x: x.mul_(2), lambda: (torch.rand(3, 2),)),
    "a column": (lambda x: x[:, 1], lambda: (torch.rand(3, 2),)),
    "repeated": (lambda x: x.repeat(2, 1), lambda: (torch.rand(4, 2),)),
    "no tensor": (
        lambda x: (x.numpy(), x.to_sparse(), [str(row) for row in x]),
        lambda: (torch.rand(3, 2),),
    ),
    "constant input": (torch.neg, lambda: (torch.zeros(3, 2),)),
}


@pytest.mark.parametrize("name", CLEAN)
def test_clean_models_are_identical(name):
    function, arguments = CLEAN[name]
    report = samebits.check_batch(function, *arguments())
    assert (report.verdict, report.findings, report.fix) == ("identical", [], None), report


HIDDEN = {
    "a step": (lambda x, t: x * t[0], torch.full([4], 5)),
    "a length": (lambda x, n: x / n.max(), torch.full([4], 8)),
    "a mask": (lambda x, m: x * m.any(0), (torch.arange(8) < 4).repeat(4, 1)),
    "an array": (lambda x, _: (x, (x - x.mean(0)).numpy()), None),
    "a list": (lambda x, _: (x, x.softmax(0)[:, 0].tolist()), None),
    "an object": (lambda x, _: (x, torch.distributions.Normal(x.softmax(0), 1)), None),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_leaks_in_constant_inputs_and_in_results_of_any_kind(name):
    function, other = HIDDEN[name]
    assert only(samebits.check_batch(function, (torch.randn(4, 8), other))).cause == "batch-mixing"


def test_state_that_is_rebound_resized_or_appended_to_is_put_back():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.centre, self.last, self.seen = (
                nn.Parameter(torch.zeros(8)),
                nn.Buffer(torch.ones(1)),
                [],
            )

        def forward(self, x):
            self.centre.data = self.centre + x.mean(0)
            self.last.resize_(8).copy_(x[0])
            self.seen.append(x)
            return (x - self.centre) * len(self.seen)

    model = Model()
    assert only(samebits.check_batch(model, torch.randn(4, 8))).cause == "batch-mixing"
    assert (model.centre.tolist(), model.last.tolist(), model.seen) == ([0] * 8, [1], [])
    assert "call the model once" in samebits.check_batch(nn.LazyLinear(2), torch.ones(4, 8)).reason


def test_sequence_first():
    x = torch.randn(9, 4, 6)
    assert samebits.check_batch(lambda x: x.cumsum(0), x, batch_dim=1).verdict == "identical"
    assert only(samebits.check_batch(lambda x: x.cumsum(1), x, batch_dim=1)).op == "aten::cumsum"


def test_rows_that_change_places_are_no_agreement():
    finding = only(samebits.check_batch(lambda x: x.flip(0), torch.rand(4, 3)))
    assert (finding.cause, finding.op, finding.confidence) == (
        "batch-mixing",
        "aten::flip",
        "likely",
    )


def test_what_cannot_be_tested_is_inconclusive():
    calls = itertools.count()
    for function, words in [
        (torch.sum, "no tensor"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: next(calls), "no tensor"),
    ]:
        report = samebits.check_batch(function, torch.rand(3, 2))
        assert report.verdict == "inconclusive" and words in report.reason


def test_inputs_with_no_common_batch_size_are_named():
    with pytest.raises(
        ValueError, match=r"args\[0\] has shape \[4, 2\], kwargs\['mask'\] has shape \[3\]"
    ):
        samebits.check_batch(F.relu, torch.rand(4, 2), {"mask": torch.ones(3)})
    with pytest.raises(ValueError, match="no tensor"):
        samebits.check_batch(F.relu, (1, 2))
