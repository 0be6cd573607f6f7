"""Whole checks of programs that use no framework."""

import sys

import numpy as np
import pytest
import unsteady
from unsteady import places

import samebits


@pytest.fixture
def wobbly(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(unsteady.install(tmp_path))
    yield __import__("wobbly")
    del sys.modules["wobbly"]


def test_a_clean_program_takes_two_runs(check_with_wobbly):
    report = check_with_wobbly("""
        import time
        began = time.time()
        squares = [n * n for n in range(9)]
        print(sum(squares), f"in {time.time() - began:.6f} s")
    """)
    assert (report["verdict"], report["complete"], report["runs_launched"]) == (
        "identical",
        True,
        2,
    )
    assert report["compared"]["printed"] == report["compared"]["processes"] == 1


def test_the_unwritten_part_of_a_buffer_is_no_result_but_the_written_part_is(check_with_wobbly):
    report = check_with_wobbly(
        """
        import numpy as np, wobbly
        spare, ids, used = np.empty((8, 2), np.float32), np.empty(8, int), np.empty(8)
        spare[:3], ids[:3], used[:3] = 0.5, 7, wobbly.noisy(0)
        """,
        "--quick",
    )
    assert report["first_difference"]["output"]["name"] == "used"


def test_bookkeeping_alone_is_nothing_to_compare(check_with_wobbly):
    report = check_with_wobbly("import time\nprint(time.time())")
    assert "nothing to compare" in report["reason"]


def test_fixed_text_alone_gets_a_warning(check_with_wobbly):
    assert check_with_wobbly("print('done')")["notes"][0].startswith("warning: only fixed text")


def test_an_unknown_library_gets_its_line_and_a_general_remedy(check_with_wobbly, project):
    report = check_with_wobbly("""
        import numpy as np, wobbly
        def main():
            weights = np.linspace(1, 2, 100)
            wobbly.nudge(weights)  # call
            print(f"{weights.mean():.3f}")
        main()
    """)
    (finding,) = report["findings"]
    assert places(report) == [("library-call", project.line("call"))]
    assert (finding["confidence"], finding["op"]) == ("confirmed", "wobbly.nudge")
    assert finding["evidence"].endswith("one thread does not cure it")
    assert "in its documentation" in finding["advice"]
    assert report["first_difference"]["value"]["kind"] == "last bits"
    assert report["fix"] is None


def test_a_function_is_zoomed_on_too(wobbly, line_of):
    def split():
        rows = wobbly.shuffled(np.arange(50))  # shuffle
        return rows[:40], rows[40:]

    report = samebits.check(split)
    assert [(f.cause, f.line) for f in report.findings] == [("library-call", line_of("shuffle"))]
    assert "one thread" not in report.findings[0].evidence


def test_a_function_without_a_result_is_judged_by_its_text_and_its_locals(wobbly):
    def shows():
        print(wobbly.noisy(1))

    def holds():
        weights = np.ones(50)
        wobbly.nudge(weights)

    assert samebits.check(shows).verdict == samebits.check(holds).verdict == "diverged"
    assert samebits.check(shows, ignore_output=["-"]).verdict == "inconclusive"


def test_what_a_function_prints_once_or_beside_its_result_is_only_a_note():
    calls = []

    def loads():
        print("loading") if not calls else None
        calls.append(None)
        print(sum(range(5)))

    def counts():
        calls.append(None)
        print("call", len(calls))
        return 1

    assert samebits.check(loads).verdict == "identical"
    assert "returns the same" in samebits.check(counts).notes[0]


def test_an_iterator_from_outside_a_function_is_no_fault_of_a_library(wobbly):
    numbers = iter(range(100))

    def draw():
        return wobbly.steady(next(numbers))

    assert [finding.cause for finding in samebits.check(draw).findings] == ["unknown"]
