import pytest
from scoring import CASES, score

ONE_FOR_EACH_CAUSE = {
    "appending_threads.py",
    "citation_gnn.py",
    "expert_set.py",
    "forked_crops.py",
    "globbed_shards.py",
    "housing_prices.py",
    "padded_batch.py",
    "pid_seed.py",
    "resumed_counter.py",
}


def sampled(case):
    is_left_out = case["diverges"] and case["script"] not in ONE_FOR_EACH_CAUSE
    return pytest.param(case, id=case["script"], marks=[pytest.mark.exhaustive] * is_left_out)


@pytest.mark.parametrize("case", list(map(sampled, CASES)))
def test_the_verdict_cause_line_and_fix_are_right(case, project):
    report, wrong = score(case, project)
    assert wrong is None, report
