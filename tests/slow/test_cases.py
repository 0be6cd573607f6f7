import pytest
from scoring import CASES, score


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["script"])
def test_the_verdict_cause_line_and_fix_are_right(case, project):
    report, wrong = score(case, project)
    assert wrong is None, report
