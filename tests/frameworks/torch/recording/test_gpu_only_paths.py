"""What only happens on a GPU, as far as a CPU can show it."""

import itertools

import torch
from helpers import train

import samebits
from samebits.frameworks.torch.recording.operators import Operator


def test_sync_batch_norm_writes_its_running_statistics():
    x, mean, deviation, running_mean, running_var, counts = (torch.ones(2) for _ in range(6))
    operator = Operator(torch.ops.aten.batch_norm_gather_stats_with_counts.default)
    targets = operator.targets((x, mean, deviation, running_mean, running_var, 0.1, 0, counts), {})
    assert list(map(id, targets)) == [id(running_mean), id(running_var)]


def test_a_repeat_that_runs_out_of_memory_is_told_and_confirms_nothing():
    turns, calls_in_step = itertools.count(), []

    @torch.library.custom_op("tight::shift", mutates_args=())
    def shift(x: torch.Tensor) -> torch.Tensor:
        calls_in_step.append(x)
        if len(calls_in_step) == 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return x + next(turns)

    def shifted(step, x, model):
        calls_in_step.clear()
        return shift(x)

    report = samebits.check(lambda: train(shifted))
    assert report.verdict == "diverged"
    assert "memory" in str(report)
    assert "confirmed" not in [finding.confidence for finding in report.findings]
