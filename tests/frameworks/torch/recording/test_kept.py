"""What training changes beside the parameters is compared, and bookkeeping is not."""

import copy
import weakref
from types import SimpleNamespace

import pytest
import torch
from helpers import check_runs
from recording import record
from torch import nn
from torch.optim.swa_utils import AveragedModel

from samebits.compare import compare
from samebits.diagnose.describe import report_of

LEVELS = pytest.mark.parametrize("level", ["ops", "steps"])


def training(keeper, run):
    """The keeper returns what to call after each step, with a number that differs from step 8."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    after_step = keeper(model, run)
    for step in range(14):
        optimizer.zero_grad()
        model(torch.randn(6, 4)).square().mean().backward()
        optimizer.step()
        with torch.no_grad():
            after_step(step, 0.1 + 0.01 * run * (step >= 8))


def compared(keeper, folder, level, runs=(0, 1), steps=(11, 11)):
    a, b = (
        record(lambda run=run: training(keeper, run), folder, level, limit)
        for run, limit in zip(runs, steps, strict=True)
    )
    return compare(a, b)


def statistics(model, run):
    return lambda step, k: model(torch.ones(6, 4) * k)


def deep_copy(model, run):
    average = copy.deepcopy(model)

    def update(step, k):
        for kept, new in zip(average.parameters(), model.parameters(), strict=True):
            kept.data.mul_(1 - k).add_(new.data, alpha=0.1)  # deep copy

    return update


def averaged_model(model, run):
    state = SimpleNamespace(k=0.0)
    average = AveragedModel(model, avg_fn=lambda old, new, n: old.lerp(new, state.k))
    return lambda step, k: (setattr(state, "k", k), average.update_parameters(model))


class Shadow:
    def __init__(self, model, run):
        self.model, self.shadow = model, copy.deepcopy(model.state_dict())

    def __call__(self, step, k):
        self.shadow = {n: self.shadow[n].lerp(p, k) for n, p in self.model.named_parameters()}


def list_in_place(model, run):
    kept = [p.detach().clone() for p in model.parameters()]
    return lambda step, k: torch._foreach_lerp_(kept, list(model.parameters()), k)


def flat_vector(model, run):
    kept = nn.utils.parameters_to_vector(model.parameters()).detach()
    return lambda step, k: kept.lerp_(nn.utils.parameters_to_vector(model.parameters()), k)


def queue(model, run):
    model.register_buffer("queue", torch.zeros(20, 8))
    return lambda step, k: model.queue[step].copy_(model[0].bias * k)


def stalled(model, run):
    update = deep_copy(model, run)
    return lambda step, k: step < 8 or run or update(step, k)


KEEPERS = [statistics, deep_copy, averaged_model, Shadow, list_in_place, flat_vector, queue]


@LEVELS
@pytest.mark.parametrize("keeper", KEEPERS)
def test_a_difference_that_reaches_no_parameter_shows_at_the_cut(keeper, level, tmp_path):
    comparison = compared(keeper, tmp_path, level)
    assert comparison.verdict == "diverged"
    # What follows a step belongs to the next, and the steps level can only name the look.
    assert comparison.difference.step == {"ops": 9, "steps": 11}[level]
    assert compared(keeper, tmp_path, level, runs=(0, 0)).verdict == "identical"


@LEVELS
def test_an_average_that_only_one_run_updates_is_a_difference(level, tmp_path):
    assert compared(stalled, tmp_path, level).verdict == "diverged"


def test_the_report_names_the_line_and_the_tensor(tmp_path, line_of):
    report = report_of(compared(deep_copy, tmp_path, "ops"))
    assert report.first_difference.line == line_of("deep copy")
    assert any("`average.0.weight`" in note for note in report.notes)


def test_runs_that_are_cut_at_other_steps_compare_the_looks_that_they_share(tmp_path):
    assert compared(deep_copy, tmp_path, "ops", (0, 0), (5, 11)).verdict == "identical"

    def from_the_start(model, run):
        update = deep_copy(model, run)
        return lambda step, k: update(step, run / 10)

    assert compared(from_the_start, tmp_path, "ops", (0, 1), (5, 11)).verdict == "diverged"


def bank(model, run):
    features = torch.zeros(20, 8)
    return lambda step, k: features[step].copy_(model[0].bias * k)


def running_mean(model, run):
    model.register_buffer("mean", torch.zeros(()))
    return lambda step, k: model.mean.lerp_(model[0].bias.mean(), k)


def late_average(model, run):
    kept = []
    return lambda step, k: step == 9 and kept.extend(p * k for p in model.parameters())


@pytest.mark.parametrize("keeper", [bank, running_mean, late_average])
def test_operations_show_that_more_derives_from_the_parameters(keeper, tmp_path):
    assert compared(keeper, tmp_path, "ops").verdict == "diverged"


def garbage_of(run, *shape):
    """Memory that differs between the runs, though no operation wrote it."""
    memory = torch.empty(*shape)
    with torch._C._DisableTorchDispatch():
        memory.fill_(run)
    return memory


def never_written(model, run):
    model.register_buffer("scratch", garbage_of(run, 8, 4))
    return lambda step, k: None


def only_in_one_run(model, run):
    update = deep_copy(model, run)
    return update if run else lambda step, k: None


def unused_and_unseeded(model, run):
    spare = nn.Linear(4, 8)
    nn.init.constant_(spare.weight, run)
    return lambda step, k: spare


def timers(model, run):
    model.register_buffer("seconds", torch.zeros(1))
    stopwatch = nn.Identity()
    stopwatch.register_buffer("seconds", torch.zeros(3))
    total, each, table, listed = torch.zeros(1), torch.zeros(14), torch.zeros(14, 2), []

    def update(step, k):
        model.seconds += k
        stopwatch.forward = lambda: stopwatch.seconds.add_(k)
        stopwatch()
        total.add_(k)
        each[step] = table[step, 0] = k
        listed.append(torch.tensor([k]))

    return update


def in_another_order(model, run):
    pair = [copy.deepcopy(model) for _ in range(2)]

    def update(step, k):
        for average, rate in zip(pair[:: 1 - 2 * run], (0.1, 0.2), strict=True):
            torch._foreach_lerp_(list(average.parameters()), list(model.parameters()), rate)

    return update


@LEVELS
@pytest.mark.parametrize(
    "keeper", [never_written, only_in_one_run, unused_and_unseeded, timers, in_another_order]
)
def test_what_is_no_result_raises_no_alarm(keeper, level, tmp_path):
    assert compared(keeper, tmp_path, level).verdict == "identical"


def test_a_buffer_that_may_be_a_timer_gets_a_note(tmp_path):
    notes = report_of(compared(timers, tmp_path, "steps")).notes
    assert [note for note in notes if "`model.seconds` differs" in note]


@LEVELS
def test_timers_are_not_taken_for_the_average_of_a_tiny_model(level, tmp_path):
    def program(run):
        weight, seconds = torch.ones(2, requires_grad=True), torch.zeros(2)
        optimizer = torch.optim.SGD([weight])
        for _ in range(2):
            seconds += run
            optimizer.step()

    a, b = (record(lambda run=run: program(run), tmp_path, level) for run in (1, 2))
    assert compare(a, b).verdict == "identical"


def test_a_queue_counts_only_as_far_as_it_has_been_filled():
    def filling(model, run):
        model.register_buffer("queue", torch.empty(20, 8))
        return lambda step, k: model.queue[step].copy_(model[0].bias * (1 + run))

    assert check_runs(lambda run: training(filling, 0)).verdict == "identical"
    assert check_runs(lambda run: training(filling, min(run, 1))).verdict == "diverged"


def test_looking_keeps_nothing_alive(tmp_path):
    def program():
        weight = torch.ones(2, requires_grad=True)
        optimizer, large = torch.optim.SGD([weight]), torch.ones(3, 3)
        reference = weakref.ref(large)
        optimizer.step()
        del large
        assert reference() is None

    record(program, tmp_path, "steps")


def test_a_function_that_calls_eval_on_a_model_is_searched(tmp_path):
    def main(share):
        torch.manual_seed(0)
        model = nn.Linear(4, 8)
        average = copy.deepcopy(model).eval().requires_grad_(False)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(4):
            model(torch.ones(4)).sum().backward()
            optimizer.step()
            average.weight.lerp_(model.weight.detach(), share)

    a, b = (record(lambda share=share: main(share), tmp_path) for share in (0.1, 0.2))
    assert compare(a, b).verdict == "diverged"
