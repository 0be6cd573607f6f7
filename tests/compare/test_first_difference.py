"""The first difference that matters, and the ones that do not."""

import io
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import causes, check_runs, train, wobble
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

import samebits


class Block(nn.Module):
    def __init__(self, index):
        super().__init__()
        self.linear, self.index = nn.Linear(4, 64), index

    def forward(self, x):
        hidden = self.linear(x)
        gathered = hidden[self.index]  # gather
        return gathered * torch.linspace(0, 1, len(gathered))[:, None]


def check_with_threads(program):
    threads = torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        return samebits.check(program, runs=10)
    finally:
        torch.set_num_threads(threads)


def test_a_real_race_in_backward_points_at_its_forward_line(line_of):
    def program():
        torch.manual_seed(0)
        train(model=nn.Sequential(nn.Identity(), Block(torch.randint(8, (40_000,)))))

    report = check_with_threads(program)
    first, (finding,) = report.first_difference, report.findings
    assert (first.op, first.phase, first.module) == ("aten::index_put", "backward", "1")
    assert (first.line, first.inputs_equal) == (line_of("gather"), True)
    assert (finding.cause, finding.confidence, finding.line) == (
        "racy-kernel",
        "confirmed",
        first.line,
    )
    assert "values differ, by at most" in finding.evidence
    assert (report.fix.python, report.fix.verified) == ("samebits.deterministic()", True)
    assert "aten::addmm" in report.cleared
    assert "aten::index_put" not in report.cleared


def test_a_race_that_no_switch_cures_is_confirmed_and_has_no_fix(line_of):
    def each_step(step, x, model):
        return wobble(x) if step == 2 else x  # late race

    report = samebits.check(train, (each_step,))
    assert (report.first_difference.step, report.first_difference.loss_step) == (2, 2)
    assert causes(report.to_dict()) == [("racy-kernel", line_of("late race"))]
    assert report.fix is None


def test_a_race_that_reaches_no_outcome_is_passed_over(line_of):
    def program(run):
        wobble(torch.ones(3))
        both = torch.cat([wobble(torch.ones(3)), torch.ones(3)])
        return both[3:] * (run + 1)  # the real one

    assert check_runs(program).first_difference.line == line_of("the real one")


def test_parting_paths_give_both_lines(line_of):
    def each_step(step, x, run):
        if step == 2 and run:
            x = x.sin()  # second branch
            return x * 2
        x = x.cos()  # first branch
        return x * 2

    first = check_runs(
        lambda run: train(lambda step, x, _: each_step(step, x, run))
    ).first_difference
    assert (first.step, first.line) == (2, line_of("first branch"))
    assert first.other_run.line == line_of("second branch")


def test_an_extra_turn_of_a_loop_is_a_parting(line_of):
    def program(run):
        x = torch.ones(3)
        for _ in range(3 + run):
            x = x * 1.5  # again
        return x.sum()  # done

    first = check_runs(program).first_difference
    assert (first.line, first.other_run.line) == (line_of("done"), line_of("again"))


@pytest.mark.parametrize("clips", [False, True])
def test_a_step_that_a_scaler_skips_in_one_run_is_followed_to_the_overflow(line_of, clips):
    def program(run):
        weight = torch.ones(3, requires_grad=True)
        optimizer, scaler = torch.optim.SGD([weight], lr=0.1), torch.amp.GradScaler("cpu")
        for step in range(3):
            x = torch.full((3,), 1e38 if run % 2 and step == 1 else 1.0)  # overflows
            optimizer.zero_grad()
            scaler.scale((weight * x).mean()).backward()
            if clips:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_([weight], 1.0)
            scaler.step(optimizer)
            scaler.update()

    assert check_runs(program).first_difference.line == line_of("overflows")


@pytest.mark.parametrize("phase", ["setup", "data", "forward", "optimizer"])
def test_phases_are_told_apart_with_no_module_and_no_optimizer(phase):
    def program(run):
        def scale(here, step=1):
            return 1 + run * (here == phase and step == 1)

        weight = (torch.ones(2) * scale("setup")).requires_grad_()
        for step in range(2):
            x = torch.ones(2) * scale("data", step)
            ((weight * x).sum() * scale("forward", step)).square().backward()
            with torch.no_grad():
                weight -= weight.grad * scale("optimizer", step)
        return weight

    assert check_runs(program).first_difference.phase == phase


def test_different_shapes_are_given():
    first = check_runs(lambda run: torch.ones(3 + run).sum()).first_difference
    assert first.op == "aten::ones"
    assert "[3] in the first run and [4] in the second" in first.summary


@pytest.mark.parametrize("longer", [0, 1])
def test_more_steps_in_one_run_is_a_difference(longer):
    def program(run):
        train(steps=3 + (min(run, 1) == longer))

    assert check_runs(program).verdict == "diverged"


def test_a_result_that_only_one_run_gives_is_a_difference():
    def program(run):
        model = train()
        if run:
            model(torch.ones(4)).item()

    assert check_runs(program).verdict == "diverged"


@pytest.mark.parametrize("unlucky", [0, 1])
def test_a_caught_out_of_memory_error_is_reported_as_that(unlucky, line_of):
    def program(run):
        try:
            x = torch.ones(2**50 if run == unlucky else 8)  # too big
        except RuntimeError:
            x = torch.ones(4)
        return x.sum()

    report = check_runs(program)
    assert causes(report.to_dict()) == [("memory-pressure", line_of("too big"))]
    assert f"in the {['first', 'second'][unlucky]} run only" in report.first_difference.summary
    assert report.fix is None


def test_equal_tensors_in_another_order_are_blamed_on_their_user(line_of):
    def program(run):
        torch.manual_seed(0)
        parts = [torch.randn(2) for _ in range(3)]
        return torch.cat(parts[::-1] if run else parts)  # reordered

    assert check_runs(program).first_difference.line == line_of("reordered")


def test_an_extra_draw_is_found_where_it_happens_not_where_it_shows(line_of):
    def each_step(step, x, run):
        if run and step == 1:
            torch.rand(1)  # extra draw
        return x

    first = check_runs(
        lambda run: train(lambda step, x, _: each_step(step, x, run))
    ).first_difference
    assert first.other_run.line == line_of("extra draw")


class Rows(Dataset):
    def __init__(self, run):
        self.run = run

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return torch.ones(4) * (index + (self.run if index == 5 else 0))  # in a worker


def test_a_difference_is_followed_into_a_data_worker(line_of):
    def program(run):
        batches = iter(DataLoader(Rows(run), batch_size=2, num_workers=2))
        train(lambda *_: next(batches))

    first = check_runs(program).first_difference
    assert (first.line, first.phase, first.step) == (line_of("in a worker"), "data", 2)


def test_an_unexplained_difference_is_unknown_whatever_else_looks_suspicious():
    def program(run):
        time.time(), np.random.default_rng().random(), os.listdir("."), torch.empty(3)
        return torch.ones(2) * run

    report = check_runs(program)
    assert [finding.cause for finding in report.findings] == ["unknown"]
    assert report.fix is None


def test_a_difference_that_comes_and_goes_blames_no_bystander():
    def program(run):
        np.random.default_rng().random()
        return torch.ones(2) * (run in (1, 4, 6))  # agrees just when a pin would seem to work

    assert [finding.cause for finding in check_runs(program).findings] == ["unknown"]


def test_overwritten_weights_are_harmless():
    def program(run):
        weights = train().state_dict()
        torch.manual_seed(run)
        model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
        model.load_state_dict(weights)
        return train(model=model)

    assert check_runs(program).verdict == "identical"


def test_filled_buffers_are_harmless():
    def program():
        ring, shared, out = torch.empty(50, 4), torch.empty(4), torch.empty(3, 4)
        shared.numpy()[:] = 1
        for row in range(3):
            ring[row] = shared * row
        return torch.index_select(ring, 0, torch.arange(3), out=out), ring[:3].sum()

    assert samebits.check(program).verdict == "identical"


def test_the_unread_part_of_a_buffer_is_not_blamed_for_another_fault(line_of):
    def program(run):
        ring = torch.empty(50)
        ring[:9] = torch.arange(9.0)
        return ring[run % 9].exp()  # picks a row

    assert check_runs(program).first_difference.line == line_of("picks a row")


def test_a_loaders_unused_seed_is_harmless():
    def program(run):
        torch.manual_seed(run)
        return [batch.sum().item() for (batch,) in DataLoader(TensorDataset(torch.ones(4, 2)))]

    assert check_runs(program).verdict == "identical"


def test_a_timer_in_a_tensor_is_a_note():
    def each_step(step, x, model):
        torch.tensor(time.time_ns()).add(1).item()
        return x

    report = samebits.check(train, (each_step,))
    assert report.verdict == "identical"
    assert any("derives from no parameter" in note for note in report.notes)


@pytest.mark.parametrize("result_differs", [False, True])
def test_a_line_that_logs_a_timer_too_is_still_verified(result_differs):
    def program(run):
        model = train(lambda step, x, model: x + np.random.default_rng().random())
        for value in torch.tensor(float(run)), model(torch.ones(4)) + run * result_differs:
            value.item()

    assert check_runs(program).fix.verified != result_differs


def test_a_value_from_a_parameter_still_matters_after_a_trip_through_numpy():
    def program(run):
        scores = train()(torch.ones(2, 4)).detach().numpy().copy()
        torch.from_numpy(scores[:1] + run).sum().item()

    assert check_runs(program).verdict == "diverged"


def test_logging_on_a_timer_is_a_note():
    def each_step(step, x, model, run):
        if step % 2 == run % 2:
            model(x).mean().item()
        return x

    report = check_runs(lambda run: train(lambda *args: each_step(*args, run)))
    assert report.verdict == "identical"
    assert any("other steps" in note for note in report.notes)


def test_threads_pair_by_what_they_compute_not_by_arrival():
    def program(run):
        def task(index):
            time.sleep(0.01 * (index if run else 3 - index))
            return (torch.ones(3) * index).sum().item()

        barrier = threading.Barrier(4)
        with ThreadPoolExecutor(4, initializer=barrier.wait) as pool:
            return list(pool.map(task, range(4)))

    assert check_runs(program).verdict == "identical"


def test_tasks_that_swap_their_values_differ():
    def program(run):
        with ThreadPoolExecutor(2, initializer=threading.Barrier(2).wait) as pool:
            list(pool.map(lambda index: torch.tensor(index ^ run % 2).item(), range(2)))

    assert check_runs(program).verdict == "diverged"


def test_a_crashed_thread_is_not_agreement(monkeypatch):
    monkeypatch.setattr(threading, "excepthook", lambda error: None)

    def program():
        thread = threading.Thread(target=lambda: torch.ones(2) @ torch.ones(3))
        thread.start()
        thread.join()
        return torch.ones(1)

    assert "threads crashed" in samebits.check(program).reason


def test_drawing_more_often_is_a_parting_not_a_bad_generator():
    def program(run):
        torch.manual_seed(0)
        total = torch.zeros(2)
        for _ in range(5 + run):
            total = total + torch.randn(2)
        return total.exp()

    assert "the runs part" in check_runs(program).first_difference.summary


def test_saved_buffers_count_though_no_parameter_feeds_them():
    def program(run):
        train()
        norm = nn.BatchNorm1d(2, affine=False)
        norm(torch.eye(2) + run)
        torch.save(norm.state_dict(), io.BytesIO())

    assert check_runs(program).verdict == "diverged"


def test_a_returned_object_of_the_users_is_looked_into():
    class Result:
        def __init__(self, run):
            self.itself, self.scores = self, torch.ones(2) * run

    assert check_runs(Result).verdict == "diverged"


def test_every_racy_line_is_reported(line_of):
    def program():
        torch.manual_seed(0)
        index, weights = torch.randint(8, (40_000,)), torch.randn(40_000, 16)
        a, b = (torch.ones(8, 16, requires_grad=True) for _ in "ab")
        first = a[index]  # one race
        second = b[index]  # another race
        ((first + second) * weights).sum().backward()
        return a.grad, b.grad

    report = check_with_threads(program)
    assert {finding.line for finding in report.findings} == {
        line_of("one race"),
        line_of("another race"),
    }


def test_what_a_training_function_returns_counts():
    assert check_runs(lambda run: {"model": train(), "score": run / 2}).verdict == "diverged"


def test_nan_in_both_runs_is_warned_of():
    report = samebits.check(train, (lambda step, x, model: x * torch.nan,))
    assert report.verdict == "identical"
    assert any("NaN in both runs" in note for note in report.notes)


def test_more_runs_catch_a_rarer_difference():
    assert check_runs(lambda run: torch.ones(1) * (run == 3), runs=3).verdict == "identical"
    assert check_runs(lambda run: torch.ones(1) * (run == 3), runs=4).verdict == "diverged"
