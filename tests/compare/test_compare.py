"""The verdict and the first difference, on small built traces."""

import pytest
from built_traces import FILE, Run
from hypothesis import given, settings
from hypothesis import strategies as st

from samebits.compare import compare
from samebits.compare.counts import count_operations
from samebits.compare.figures import figures_of
from samebits.compare.losses import differing_losses
from samebits.probe.places import Place
from samebits.report.figures import DIFFERENT, EQUAL
from samebits.trace.events import End, Failure, Loss, Raised


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Builds the two runs of `program(process, n)`, where n is 0 and then 1."""
    folder = tmp_path_factory.mktemp("traces")

    def build(program, statuses=(0, 0), levels=("ops", "ops")):
        traces = []
        for n in 0, 1:
            run = Run(folder)
            program(run.process(level=levels[n]), n)
            traces.append(run.finish(statuses[n]))
        return traces

    return build


def train(process, batch=lambda step: None, steps=4):
    weights = process.data(1, "weights")
    for step in range(steps):
        data = batch(step) or process.data(2, step)
        weights = process.op("add", 8, weights, process.op("mm", 7, weights, data))
        process.step(9, weights)
    return weights


def found(comparison):
    difference = comparison.difference
    assert comparison.verdict == "diverged"
    return difference.kind, difference.spot.site.line, difference.step


def test_equal_runs_are_identical_through_every_step(runs):
    comparison = compare(*runs(lambda p, n: train(p)))
    assert (comparison.verdict, comparison.steps, comparison.harmless) == ("identical", 4, {})


ORIGINS = {
    "arrival": lambda p, n: p.data(5, ("odd", n)),
    "kernel": lambda p, n: p.op("index_put", 5, p.data(4, "x"), race=n),
    "arguments": lambda p, n: p.op("mul", 5, p.data(4, "x"), argument=n),
    "draw": lambda p, n: p.draw(5, n),
    "allocation": lambda p, n: p.op("empty", 5, race=n, kind="allocation"),
    "choice": lambda p, n: p.op("neg", 5, [p.data(3, "x"), p.data(4, "y")][n]),
    "paths": lambda p, n: p.op(["relu", "tanh"][n], 5 + n, p.data(4, "x")),
}


@pytest.mark.parametrize("kind", ORIGINS)
def test_each_kind_of_origin_is_found_at_its_line_and_step(runs, kind):
    a, b = runs(lambda p, n: train(p, lambda step: step == 2 and ORIGINS[kind](p, n)))
    assert found(compare(a, b)) == (kind, 5, 2)


def test_a_difference_that_reaches_no_outcome_is_passed_over(runs):
    def program(process, n):
        process.op("mean", 3, process.data(3, ("a timer", n)))
        train(process, lambda step: step == 3 and process.data(5, n))

    assert found(compare(*runs(program))) == ("arrival", 5, 3)


def test_an_error_in_one_run_is_the_origin_of_the_paths_that_follow(runs):
    def batch(process, n):
        if n:
            process.event(Raised(process.site("aten::empty", "op", 4), 1, "MemoryError", "full"))
        return process.op(["relu", "tanh"][n], 5 + n, process.data(2, "x"))

    comparison = compare(*runs(lambda p, n: train(p, lambda step: batch(p, n), steps=1)))
    assert found(comparison) == ("raised", 4, 0)


@pytest.mark.parametrize(("learned", "verdict"), [(False, "identical"), (True, "diverged")])
def test_in_a_training_only_a_learned_value_counts(runs, learned, verdict):
    def program(process, n):
        train(process)
        process.read(12, process.data(11, n), learned)

    comparison = compare(*runs(program))
    assert comparison.verdict == verdict
    assert list(comparison.harmless) == [("item", FILE, 12)] * (not learned)


def test_without_a_training_every_value_counts(runs):
    a, b = runs(lambda p, n: p.read(12, p.data(11, n), learned=False))
    assert found(compare(a, b)) == ("arrival", 11, 0)


def test_an_ignored_line_is_counted_and_hides_no_earlier_fault(runs):
    def program(faults):
        return lambda p, n: train(p, lambda step: step in faults and p.data(faults[step], n))

    ignore = [Place("train.py", 5)]
    comparison = compare(*runs(program({2: 5})), ignore)
    assert (comparison.verdict, comparison.ignored) == ("identical", {ignore[0]: 2})
    assert found(compare(*runs(program({2: 5, 1: 6})), ignore)) == ("arrival", 6, 1)
    assert found(compare(*runs(program({1: 5, 2: 6})), ignore)) == ("arrival", 6, 2)


def test_fewer_steps_are_a_difference_unless_the_run_was_cut(runs):
    def program(is_cut):
        def run(process, n):
            train(process, steps=4 - n)
            process.end = End(None, is_cut and n == 1)

        return run

    assert found(compare(*runs(program(False))))[::2] == ("paths", 3)
    comparison = compare(*runs(program(True), statuses=(0, None)))
    assert (comparison.verdict, comparison.steps) == ("identical", 3)


def test_the_steps_level_names_the_outcome_and_pairs_with_the_ops_level(runs):
    for levels in ("steps", "steps"), ("ops", "steps"):
        assert compare(*runs(lambda p, n: train(p), levels=levels)).verdict == "identical"
        a, b = runs(lambda p, n: train(p, lambda s: s == 1 and p.data(5, n)), levels=levels)
        assert found(compare(a, b)) == ("outcome", 9, 1)


UNSOUND = {
    "exited with status 3": lambda run, p: run.finish(3),
    "killed by signal 9": lambda run, p: run.finish(-9),
    "the probe did not load": lambda run, p: run.finish(problems=["the probe did not load"]),
    "went unrecorded": lambda run, p: p.event(Failure("it went unrecorded")) or run.finish(),
    "was killed": lambda run, p: setattr(p, "end", None) or run.finish(),
    "crashed: boom": lambda run, p: setattr(p, "end", End("boom", False)) or run.finish(),
    "rank 1 is missing": lambda run, p: p.join(0, 2) or run.finish(),
}


@pytest.mark.parametrize("reason", UNSOUND)
def test_an_unsound_run_never_agrees(tmp_path, reason):
    sound, unsound = Run(tmp_path), Run(tmp_path)
    train(sound.process())
    train(process := unsound.process())
    a, b = sound.finish(), UNSOUND[reason](unsound, process)
    for comparison in compare(a, b), compare(b, a):
        assert comparison.verdict == "inconclusive"
        assert reason in comparison.reason


def test_a_difference_before_a_crash_still_counts(runs):
    a, b = runs(lambda p, n: train(p, lambda step: p.data(5, n)), statuses=(0, 1))
    assert found(compare(a, b)) == ("arrival", 5, 0)


def test_runs_without_outcomes_or_with_other_digests_never_agree(runs, tmp_path):
    assert "no value left" in compare(*runs(lambda p, n: p.data(1, "x"))).reason
    one, other = Run(tmp_path), Run(tmp_path)
    train(one.process())
    train(other.process(digest="sha1"))
    assert "different hash functions" in compare(one.finish(), other.finish()).reason


def test_a_batch_is_followed_into_the_worker_that_made_it(tmp_path):
    def build(n):
        run = Run(tmp_path)
        main, worker = run.process(), run.process("main-0.fork0")
        made = worker.op("add", 21, worker.draw(20, n))
        train(
            main, lambda step: step == 2 and main._row("aten::set_", "arrival", 2, 0, made[1], [])
        )
        return run.finish()

    comparison = compare(build(0), build(1))
    assert found(comparison) == ("draw", 20, 2)
    assert comparison.difference.spot.process.start.name == "main-0.fork0"


def job(folder, parts, total, learned=True, ends_with_a_step=True):
    """Two ranks that train alike, and then add up their parts."""
    run = Run(folder)
    for rank, part in enumerate(parts):
        process = run.process(f"main{rank or ''}-0")
        process.join(rank, 2)
        train(process, steps=1)
        result = process.all_reduce(15, 77, process.data(14, part), total, learned=learned)
        if ends_with_a_step:
            process.step(16, result)
        elif rank == 0:
            process.read(16, result, learned=False)
    return run.finish()


def test_a_collective_is_followed_to_the_rank_that_put_something_else_in(tmp_path):
    comparison = compare(job(tmp_path, "ab", 1), job(tmp_path, "ac", 2))
    assert (found(comparison), comparison.difference.rank) == (("arrival", 14, 1), 1)


def test_a_collective_with_equal_parts_is_itself_the_origin(tmp_path):
    assert found(compare(job(tmp_path, "ab", 1), job(tmp_path, "ab", 2))) == ("kernel", 15, 1)


@pytest.mark.parametrize(("learned", "verdict"), [(False, "identical"), (True, "diverged")])
def test_a_received_value_counts_if_another_rank_learned_it(tmp_path, learned, verdict):
    a, b = (job(tmp_path, parts, parts, learned, ends_with_a_step=False) for parts in ("ab", "ac"))
    assert compare(a, b).verdict == verdict


def test_counts_losses_and_figures(runs):
    def program(process, n):
        train(process, lambda step: step == 2 and ORIGINS["kernel"](process, n))
        for step in range(4):
            process.event(Loss(step, 1.0 + n * (step > 2)))

    comparison = compare(*runs(program))
    counts = count_operations(comparison.a, comparison.b)
    assert (counts.ops, counts.cleared) == (9, {"aten::mm": 2, "aten::add": 2})
    assert [(each.first.site.op, each.calls) for each in counts.suspects] == [
        ("aten::index_put", 1)
    ]
    assert [(loss.step, loss.a, loss.b) for loss in differing_losses(comparison)] == [(3, 1.0, 2.0)]
    figures = figures_of(comparison)
    assert figures.grid.modules == {"(forward)": [EQUAL, EQUAL, DIFFERENT, DIFFERENT]}
    assert [each.is_equal for each in figures.operations] == [True] * 4 + [False] * 5
    assert [each.op for each in figures.operations if each.is_first] == ["index_put"]


@st.composite
def graphs(draw):
    """Each operation's inputs, and the operations that race. The last one is read."""
    size = draw(st.integers(1, 12))
    inputs = [draw(st.lists(st.integers(0, n), min_size=1, max_size=3)) for n in range(size)]
    return inputs, draw(st.sets(st.integers(1, size), max_size=3))


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(graphs())
def test_the_origin_is_the_first_race_on_the_way_to_the_outcome(runs, graph):
    inputs, racy = graph

    def program(process, n):
        values = [process.data(100, "x")]
        for line, given_ in enumerate(inputs, 1):
            race = n if line in racy else None
            values.append(process.op(f"op{line}", line, *(values[i] for i in given_), race=race))
        process.read(101, values[-1])

    needed = {len(inputs)}
    for line in range(len(inputs), 0, -1):
        needed |= set(inputs[line - 1]) if line in needed else set()
    comparison = compare(*runs(program))
    if needed & racy:
        assert found(comparison) == ("kernel", min(needed & racy), 0)
    else:
        assert comparison.verdict == "identical"
