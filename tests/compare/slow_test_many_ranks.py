"""Jobs of 256 ranks, widened from a real one of two."""

import many_ranks
import pytest

import samebits
from samebits.trace import memory


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    equal, differing = (many_ranks.record(folder, 5, factor) for factor in (1, 2))
    return many_ranks.jobs(folder, equal, differing, 256)


def test_the_one_rank_where_it_began_is_named(jobs):
    first = samebits.diff(*jobs).first_difference
    assert (first.rank, first.step, first.op) == (254, 2, "aten::mul")


def test_every_rank_is_compared(jobs):
    report = samebits.diff(jobs[0], jobs[0])
    assert (report.verdict, report.compared.processes) == ("identical", 256)


def test_letting_ranks_go_from_memory_changes_nothing(jobs, monkeypatch):
    whole = samebits.diff(*jobs).to_dict()
    monkeypatch.setattr(memory, "_BUDGET", 0)
    assert samebits.diff(*jobs).to_dict() == whole
