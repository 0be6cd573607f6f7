import re

import pytest
from scoring import CASES, LIBRARY_CASES, score, showing_held

ONE_FOR_EACH_CAUSE = {
    "appending_threads.py",
    "citation_gnn.py",
    "expert_set.py",
    "forked_crops.py",
    "globbed_shards.py",
    "housing_prices.py",
    "meter_totals.py",
    "padded_batch.py",
    "patient_split.py",
    "pid_seed.py",
    "pruned_search.py",
    "resumed_counter.py",
}


def sampled(case):
    is_left_out = case["diverges"] and case["script"] not in ONE_FOR_EACH_CAUSE
    return pytest.param(case, id=case["script"], marks=[pytest.mark.exhaustive] * is_left_out)


@pytest.mark.parametrize("case", list(map(sampled, CASES + LIBRARY_CASES)))
def test_the_verdict_cause_line_and_fix_are_right(case, project):
    report, wrong = score(case, project)
    assert wrong is None, report


@pytest.mark.exhaustive
@pytest.mark.parametrize("case", LIBRARY_CASES, ids=lambda case: case["script"])
def test_plain_runs_differ_until_the_remedy_is_applied(case, project):
    def results(source, times):
        project.write(source)
        for _ in range(times):
            (final,) = re.findall(r"final (\w+)", project.run("python", "train.py").stdout)
            yield final

    source = (case["folder"] / case["script"]).read_text() + showing_held(case)
    for fault in case["causes"]:
        faulty = results(source, 20)
        first = next(faulty)
        assert any(final != first for final in faulty)
        source = source.replace(*fault["remedy"])
    assert len(set(results(source, 3))) == 1
