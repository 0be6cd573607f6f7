"""Whole checks of programs without a framework, which take many runs."""

from unsteady import places


def test_a_known_cause_is_shown_at_the_line_where_values_begin_to_differ(
    check_with_wobbly, project
):
    report = check_with_wobbly("""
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


def test_one_thread_is_a_fix_and_uncovers_the_cause_behind(check_with_wobbly, project):
    report = check_with_wobbly("""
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


def test_one_thread_is_no_cure_if_only_its_first_two_runs_agree(check_with_wobbly):
    report = check_with_wobbly("""
        import os, wobbly
        print(wobbly.noisy_unless(os.environ.get("OMP_NUM_THREADS") == "1" and wobbly.is_traced()))
    """)
    (finding,) = report["findings"]
    assert "cures it" not in finding["evidence"] and "run this call on" not in finding["advice"]
    assert report["fix"] is None


def test_a_call_in_the_workers_of_a_pool(check_with_wobbly, project):
    report = check_with_wobbly("""
        import multiprocessing, wobbly
        def score(n):
            doubled = wobbly.steady(n)
            return wobbly.noisy_above(doubled, 6)  # call
        with multiprocessing.get_context("fork").Pool(2) as pool:
            scores = pool.map(score, range(8))
        print(sum(scores))
    """)
    assert places(report) == [("library-call", project.line("call"))]
