"""`samebits.check(fn)`: the causes that one process can reveal, and what it leaves alone."""

import json
import random
import threading
import time
import uuid
from collections import deque
from concurrent import futures
from fractions import Fraction

import numpy as np
import pytest
import torch
from helpers import causes, check_runs, train
from numpy.random import RandomState
from sample_values import VALUES
from sklearn.linear_model import Ridge
from torch import nn

import samebits


def private_generator():
    generator = torch.Generator()
    generator.seed()  # torch
    return torch.rand(3, generator=generator)


def default_rng():
    np.random.default_rng().random()
    rng = np.random.default_rng()  # default_rng
    return torch.from_numpy(rng.random(3))


def random_state():
    RandomState(0).rand()
    rng = RandomState()  # RandomState
    return torch.from_numpy(rng.rand(3))


def python_generator():
    rng = random.Random(None)  # Random
    return torch.tensor(rng.random())


def reseed():
    np.random.seed()  # reseed
    return torch.tensor(np.random.rand())


def identifier():
    uuid.uuid4()
    key = uuid.uuid4()  # uuid
    return torch.tensor(key.int % 2**60)


def system_random():
    return torch.tensor(random.SystemRandom().random())  # SystemRandom


def clock():
    time.time()
    torch.manual_seed(time.time_ns())  # clock
    return torch.rand(3)


def empty():
    torch.empty(3).zero_()
    bias = torch.empty(3)  # empty
    return (torch.ones(3) + bias).softmax(0)


def legacy_constructor():
    weight = nn.Parameter(torch.FloatTensor(2, 3))  # FloatTensor
    return weight.sum()


def numpy_empty():
    table = np.empty((3, 2))  # np.empty
    table[:2] = 1
    return torch.from_numpy(table).sum()


def half_filled():
    table = torch.ones(2).new_empty(4)  # half
    table[:2] = 1
    return table.mean()


def completion():
    with futures.ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(lambda n: time.sleep(0.01 * n) or n, n) for n in range(3)]
        return torch.tensor([job.result() for job in futures.as_completed(jobs)])  # futures


FAULTS = [
    (private_generator, "unseeded-rng", "torch"),
    (default_rng, "unseeded-rng", "default_rng"),
    (random_state, "unseeded-rng", "RandomState"),
    (python_generator, "unseeded-rng", "Random"),
    (reseed, "unseeded-rng", "reseed"),
    (identifier, "unseeded-rng", "uuid"),
    (system_random, "unseeded-rng", "SystemRandom"),
    (clock, "clock", "clock"),
    (empty, "uninitialized-memory", "empty"),
    (legacy_constructor, "uninitialized-memory", "FloatTensor"),
    (numpy_empty, "uninitialized-memory", "np.empty"),
    (half_filled, "uninitialized-memory", "half"),
    (completion, "scheduling-order", "futures"),
]


@pytest.mark.parametrize(("function", "cause", "marker"), FAULTS)
def test_the_cause_is_confirmed_at_its_origin(function, cause, marker, line_of):
    report = samebits.check(function, runs=5)
    assert causes(report.to_dict()) == [(cause, line_of(marker))], report
    assert report.findings[0].confidence == "confirmed"


def test_every_cause_is_found_even_one_that_shows_late(line_of):
    def program():
        early = np.random.default_rng()  # early
        late = random.Random()  # late
        start = time.time()

        def each_step(step, x, model):
            assert time.time() - start < 1e12
            return x + early.random() + (late.random() if step == 18 else 0)

        train(each_step, steps=20)

    report = samebits.check(program)
    assert causes(report.to_dict()) == [
        ("unseeded-rng", line_of("early")),
        ("unseeded-rng", line_of("late")),
    ]
    assert (report.fix.python, report.fix.verified) == ("samebits.deterministic(seed=0)", True)


def test_a_reading_of_the_clock_that_is_the_same_in_every_run_is_not_blamed():
    def program(run):
        age = torch.tensor(time.time() // 1e8).item()
        return age, torch.ones(1) * run

    assert [finding.cause for finding in check_runs(program).findings] == ["unknown"]


def test_secrets_are_named_but_never_pinned(line_of):
    import secrets

    def program():
        return torch.tensor(secrets.randbits(60))  # secrets

    report = samebits.check(program)
    assert causes(report.to_dict()) == [("unseeded-rng", line_of("secrets"))]
    assert (report.findings[0].confidence, report.fix) == ("likely", None)


def test_calls_share_the_global_random_state_and_leave_it_alone():
    def draw():
        return torch.rand(1).item() + random.random() + np.random.rand()

    def seed():
        torch.manual_seed(1), random.seed(1), np.random.seed(1)

    seed()
    expected = draw()
    seed()
    report = samebits.check(draw)
    assert draw() == expected
    assert report.verdict == "identical"
    assert "one process cannot reveal hash-order" in report.notes[-1]


def test_nothing_stays_patched():
    def watched():
        return (
            time.time,
            random.random,
            np.empty,
            dict(vars(torch.Tensor)),
            np.random.get_bit_generator(),
        )

    before = watched()
    samebits.check(default_rng)
    assert watched() == before
    assert torch._C._len_torch_dispatch_stack() == 0


@pytest.mark.parametrize("change", ["old optimizer", "new optimizer", "by hand", "statistics"])
def test_an_existing_model_is_never_changed(change):
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).train(change == "statistics")
    existing = torch.optim.Adam(model.parameters())
    before = {name: value.clone() for name, value in model.state_dict().items()}

    def program():
        model(torch.randn(8, 4)).sum().backward()
        if change == "by hand":
            model[0].weight.data.add_(1)
        (existing if change == "old optimizer" else torch.optim.SGD(model.parameters())).step()

    report = samebits.check(program)
    assert report.verdict == "inconclusive"
    assert "inside the function" in report.reason
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert not existing.state
    assert model[0].weight.grad is None


def test_an_existing_model_may_be_evaluated_and_differentiated():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).eval()
    given = torch.ones(2, 4)

    def program(x):
        model(x.add_(1)).sum().backward()
        return model[0].weight.grad

    assert samebits.check(program, (given,)).verdict == "identical"
    assert torch.equal(given, torch.ones(2, 4))


def test_a_function_that_raises_or_gives_nothing_is_inconclusive():
    assert "ZeroDivisionError" in samebits.check(lambda: 1 / 0).reason
    assert "no tensors" in samebits.check(lambda: None).reason


class ArrayLike:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value

    def __array__(self, dtype=None, copy=None):
        return np.array([self.value])


@pytest.mark.parametrize(
    "holder",
    [
        lambda n: {n, "other"},
        lambda n: {n: 1.0},
        lambda n: deque([n]),
        lambda n: np.array([n, "text"], object),
        lambda n: np.array([n, [1]], object),
        Fraction,
        ArrayLike,
    ],
)
def test_every_part_of_a_result_counts(holder):
    assert check_runs(lambda run: (torch.ones(1), holder(run))).verdict == "diverged"
    assert check_runs(lambda run: (torch.ones(1), holder(1))).verdict == "identical"


@pytest.mark.parametrize(
    "name",
    ["index", "column's name", "polars null", "Arrow list", "dok_array", "edges' order", "groupby"],
)
def test_a_librarys_result_counts_in_full(name):
    assert check_runs(lambda run: (torch.ones(1), VALUES[name](1 + run % 2))).verdict == "diverged"
    report = check_runs(lambda run: (torch.ones(1), VALUES[name](1)))
    assert report.verdict == "identical"
    assert not any("not compared" in note for note in report.notes)


def test_a_fitted_model_counts_and_what_it_hides_is_named():
    def model(target, **extra):
        fitted = Ridge().fit([[0], [1]], [0, target])
        vars(fitted).update(extra)
        return torch.ones(1), fitted

    assert check_runs(model).verdict == "diverged"
    report = check_runs(lambda run: model(1, rest=iter([run])))
    assert report.verdict == "identical"
    assert any("`Ridge`, part of which was not compared" in note for note in report.notes)


def test_a_part_that_cannot_be_compared_is_named():
    report = samebits.check(lambda: (torch.ones(1), threading.Event()))
    assert any("`Event`, which was not compared" in note for note in report.notes)


def test_a_random_pause_is_not_blamed_for_the_order_of_threads(line_of):
    def gather():
        shards = []

        def work(index):
            time.sleep(random.random() / 100)  # pause
            shards.append(torch.full((2,), index))

        threads = [threading.Thread(target=work, args=(index,)) for index in range(6)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return torch.cat(shards)

    (finding,) = samebits.check(gather).findings
    assert finding.cause == "scheduling-order"
    assert finding.line != line_of("pause")


@pytest.mark.parametrize(("fn", "runs"), [(3, 2), (print, 1)])
def test_bad_arguments_are_refused(fn, runs):
    with pytest.raises(ValueError, match=r"needs a function|at least 2"):
        samebits.check(fn, runs=runs)


def test_the_report_has_three_forms():
    def program():
        return torch.tensor(np.random.default_rng().random() if 0 < 1 else 0)

    report = samebits.check(program)
    assert json.loads(json.dumps(report.to_dict()))["schema"] == 1
    assert "if 0 < 1 else" in str(report)
    assert "if 0 &lt; 1 else" in report._repr_html_()


@pytest.mark.parametrize("slow", [0, 1])
def test_threads_are_upset_whichever_order_they_take_when_left_alone(slow):
    def gather():
        shards = []

        def work(index):
            time.sleep(0.02 * (index == slow))
            shards.append(torch.full((2,), index))

        threads = [threading.Thread(target=work, args=(index,)) for index in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return torch.cat(shards)

    assert [finding.cause for finding in samebits.check(gather).findings] == ["scheduling-order"]


def test_two_quick_runs_do_not_share_the_second_that_seeds_them():
    report = samebits.check(lambda: random.Random(int(time.time())).random())
    assert [finding.cause for finding in report.findings] == ["clock"]
