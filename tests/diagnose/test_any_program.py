"""Whole checks of programs that use no framework."""

import sys

import numpy as np
import pytest
import unsteady

import samebits


@pytest.fixture
def check(project, tmp_path):
    def run(source, *options):
        project.write(source)
        return project.check(*options, env={"PYTHONPATH": str(unsteady.install(tmp_path))})

    return run


@pytest.fixture
def wobbly(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(unsteady.install(tmp_path))
    yield __import__("wobbly")
    del sys.modules["wobbly"]


def places(report):
    return [(finding["cause"], finding["line"]) for finding in report["findings"]]


def test_a_clean_program_takes_two_runs(check):
    report = check("""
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


def test_the_unwritten_part_of_a_buffer_is_no_result_but_the_written_part_is(check):
    report = check(
        """
        import numpy as np, wobbly
        spare, ids, used = np.empty((8, 2), np.float32), np.empty(8, int), np.empty(8)
        spare[:3], ids[:3], used[:3] = 0.5, 7, wobbly.noisy(0)
        """,
        "--quick",
    )
    assert report["first_difference"]["output"]["name"] == "used"


def test_bookkeeping_alone_is_nothing_to_compare(check):
    report = check("import time\nprint(time.time())")
    assert "nothing to compare" in report["reason"]


def test_fixed_text_alone_gets_a_warning(check):
    assert check("print('done')")["notes"][0].startswith("warning: only fixed text")


def test_a_known_cause_is_shown_at_the_line_where_values_begin_to_differ(check, project):
    report = check("""
        words = {"ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "ibis", "jay"}
        vocabulary = list(words)  # set
        ids = {word: n for n, word in enumerate(vocabulary)}
        print([ids[word] for word in sorted(words)])  # shown
    """)
    first = report["first_difference"]
    assert places(report) == [("hash-order", project.line("set"))]
    assert (first["line"], first["reaches"]["line"]) == (project.line("set"), project.line("shown"))
    assert (first["value"]["name"], first["value"]["kind"]) == ("vocabulary", "order")
    assert report["fix"]["verified"]


def test_an_unknown_library_gets_its_line_and_a_general_remedy(check, project):
    report = check("""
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


def test_one_thread_is_a_fix_and_uncovers_the_cause_behind(check, project):
    report = check("""
        import random, wobbly
        score = wobbly.noisy_on_threads(1.0)  # call
        bonus = random.random()  # draw
        print(score + bonus)
    """)
    expected = [("library-call", project.line("call")), ("unseeded-rng", project.line("draw"))]
    assert places(report) == expected
    assert report["findings"][0]["evidence"].endswith("one thread cures it")
    assert report["fix"]["verified"]
    assert {"thread-count", "unseeded-rng"} <= set(",".join(report["fix"]["command"]).split(","))


def test_one_thread_is_no_cure_if_only_its_first_two_runs_agree(check):
    report = check("""
        import os, wobbly
        print(wobbly.noisy_unless(os.environ.get("OMP_NUM_THREADS") == "1" and wobbly.is_traced()))
    """)
    (finding,) = report["findings"]
    assert "cures it" not in finding["evidence"] and "run this call on" not in finding["advice"]
    assert report["fix"] is None


def test_a_call_in_the_workers_of_a_pool(check, project):
    report = check("""
        import multiprocessing, wobbly
        def score(n):
            doubled = wobbly.steady(n)
            return wobbly.noisy_above(doubled, 6)  # call
        with multiprocessing.get_context("fork").Pool(2) as pool:
            scores = pool.map(score, range(8))
        print(sum(scores))
    """)
    assert places(report) == [("library-call", project.line("call"))]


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
