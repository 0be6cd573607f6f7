"""`samebits.check(fn)` and `samebits.deterministic()` with TensorFlow."""

import itertools
import os
import pickle
import threading
import time

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.config import is_op_determinism_enabled

import samebits

MODES = {"eager": lambda f: f, "graph": tf.function, "xla": tf.function(jit_compile=True)}


@pytest.fixture(autouse=True)
def without_a_seed():
    tf.random.set_seed(None)


def check_runs(function):
    """Check `function(run)`, where `run` counts the calls: a difference that no pin can explain."""
    calls = itertools.count()
    return samebits.check(lambda: function(next(calls)))


def causes(report):
    return [(finding.cause, finding.line) for finding in report.findings]


@pytest.mark.parametrize("mode", MODES)
def test_noise_in_a_gradient_function(mode, line_of):
    def work():
        offset = np.random.default_rng().normal(size=(8, 4)).astype("f")  # origin

        @tf.custom_gradient
        def noisy(x):
            return tf.identity(x), lambda upstream: upstream + offset  # used

        inner = tf.Variable(tf.ones([4, 4]), name="inner")
        outer = tf.Variable(tf.ones([4, 1]), name="outer")

        def train(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(noisy(tf.tanh(x @ inner)) @ outer)
            for v, gradient in zip(
                [inner, outer], tape.gradient(loss, [inner, outer]), strict=True
            ):
                v.assign_sub(gradient)

        step = MODES[mode](train)
        for _ in range(3):
            step(tf.fill([8, 4], 0.1))

    report = samebits.check(work)
    first = report.first_difference
    assert causes(report) == [("unseeded-rng", line_of("origin"))]
    assert (first.phase, first.line, first.forward_matched) == ("backward", line_of("used"), True)
    assert [gradient.variable for gradient in first.gradients] == ["inner"]
    assert report.compared.steps == 3 and report.fix.verified


def test_a_zoom_goes_into_loops_and_branches(line_of):
    def work(run):
        @tf.function
        def iterate(x):
            for turn in tf.range(3):
                if turn == 2:
                    x = x * float(run + 2)  # differs
                x = tf.sin(x)
            return x

        return iterate(tf.ones(2))

    first = check_runs(work).first_difference
    assert (first.line, first.compiled_call, first.location) == (
        line_of("differs"),
        "iterate",
        "exact",
    )


READS = {
    "numpy": lambda x: x.numpy(),
    "asarray": np.asarray,
    "buffer": lambda x: bytes(memoryview(x)),
    "float": lambda x: float(x[0]),
    "print": str,
    "format": lambda x: f"{x[0]:.0f}",
    "pickle": pickle.dumps,
    "variable": lambda x: tf.Variable(x).numpy(),
    "ragged": lambda x: tf.RaggedTensor.from_row_lengths(x, [1, 1]).to_list(),
    "bfloat16": lambda x: np.asarray(tf.cast(x, tf.bfloat16)),
    "string": lambda x: tf.strings.as_string(x).numpy(),
    "tf.print": tf.print,
    "tf.print in a function": tf.function(lambda x: (tf.print(x), 0)[1]),
    "numpy_function": tf.function(lambda x: (tf.numpy_function(print, [x], []), 0)[1]),
    "write_file": lambda x: tf.io.write_file(os.devnull, tf.io.serialize_tensor(x)),
    "static": tf.get_static_value,
    "thread": lambda x: (t := threading.Thread(target=x.numpy), t.start(), t.join()),
    "dataset": lambda x: list(tf.data.Dataset.from_tensors(x).as_numpy_iterator()),
}


@pytest.mark.parametrize("read", READS)
def test_each_way_out_is_an_outcome(read):
    def work(run):
        tf.ones(1).numpy()
        READS[read](tf.constant([1.0, 2.0]) * run)

    assert check_runs(work).verdict == "diverged"
    assert check_runs(lambda run: work(1)).verdict == "identical"


def batches_of(number):
    return iter(tf.data.Dataset.from_tensors([1.0, 2.0]).map(lambda x: x * number))


@pytest.mark.parametrize("hand_over", [tf.numpy_function, tf.py_function])
def test_a_batch_that_a_graph_hands_to_python(hand_over):
    def work(run):
        tf.function(lambda batches: (hand_over(print, [next(batches)], []), 0)[1])(batches_of(run))

    assert check_runs(work).verdict == "diverged"
    assert check_runs(lambda run: work(1)).verdict == "identical"


def test_a_batch_that_a_graph_prints_is_never_called_identical():
    def work(run):
        tf.function(lambda batches: (tf.print(next(batches)), 0)[1])(batches_of(run))

    report = check_runs(work)
    assert report.verdict == "inconclusive"
    assert "prints or writes was not compared" in report.reason


def test_a_seeded_draw_that_a_graph_prints():
    def work(seed):
        tf.random.set_seed(seed)
        tf.function(lambda: (tf.print(tf.random.normal([2])), 0)[1])()

    assert check_runs(work).verdict == "diverged"
    assert check_runs(lambda run: work(1)).verdict == "identical"


def test_a_saved_data_set(tmp_path):
    def work(run):
        tf.data.Dataset.range(3).map(lambda x: {"x": x * run}).save(str(tmp_path / "data"))

    assert check_runs(work).verdict == "diverged"
    assert check_runs(lambda run: work(1)).verdict == "identical"


@pytest.mark.parametrize("way", ["prints a variable", "saves and fetches", "saves and prints"])
def test_all_that_a_session_run_hands_out(way, tmp_path):
    v1 = tf.compat.v1

    def work(run):
        with tf.Graph().as_default(), v1.Session() as session:
            given = v1.placeholder(tf.float32, ())
            variable = v1.Variable(0.0)
            session.run(variable.initializer)
            save = tf.raw_ops.SaveV2(
                prefix=str(tmp_path / "c"),
                tensor_names=["v"],
                shape_and_slices=[""],
                tensors=[variable],
            )
            if way == "prints a variable":
                session.run(variable.assign(given).op, {given: run})
                session.run(tf.print(variable))
            else:
                other = given * 2 if way == "saves and fetches" else tf.print(given)
                session.run([save, other], {given: run})

    assert check_runs(work).verdict == "diverged"
    assert check_runs(lambda run: work(1)).verdict == "identical"


def test_what_no_outcome_depends_on_is_harmless():
    def work():
        tf.random.set_seed(0)
        v = tf.Variable(np.random.default_rng().normal(size=(2, 2)))
        v.assign(np.ones((2, 2)))
        for _ in range(3):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(v * v)
            v.assign_sub(0.1 * tape.gradient(loss, v))
            float(tf.constant(time.time(), tf.float64))

    report = samebits.check(work)
    assert (report.verdict, report.compared.steps) == ("identical", 3)
    assert any("derives from no parameter" in note for note in report.notes)


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_an_operation_without_a_seed(mode, line_of):
    def draw():
        tf.random.normal([2])
        return tf.random.uniform([4])  # unseeded

    report = samebits.check(lambda: MODES[mode](lambda: draw())())
    assert causes(report) == [("unseeded-rng", line_of("unseeded"))] and report.fix.verified
    assert (report.first_difference.op, report.first_difference.inputs_equal) == (
        "tf::RandomUniform",
        True,
    )


def test_a_shuffle_and_a_generator_without_a_seed(line_of):
    def work():
        data = tf.data.Dataset.range(100).shuffle(100)  # shuffle
        generator = tf.random.Generator.from_non_deterministic_state()  # generator
        return next(iter(data.batch(50))), generator.normal([4])

    assert sorted(causes(samebits.check(work))) == [
        ("unseeded-rng", line_of("shuffle")),
        ("unseeded-rng", line_of("generator")),
    ]


@pytest.mark.parametrize("through_options", [False, True])
def test_a_stage_that_keeps_no_order(through_options, line_of):
    with open("/dev/urandom", "rb") as entropy:

        def slow(x):
            time.sleep(entropy.read(1)[0] / 50_000)
            return x

        def work():
            options, is_ordered = tf.data.Options(), None if through_options else False
            options.deterministic = not through_options

            def load(x):
                return tf.numpy_function(slow, [x], tf.int64, stateful=False)

            data = tf.data.Dataset.range(40).map(load, 8, is_ordered)  # stage
            return list(data.with_options(options))  # options

        report = samebits.check(work)
    assert causes(report) == [
        ("scheduling-order", line_of("options" if through_options else "stage"))
    ]


def test_a_model_that_exists_is_left_as_it_was():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    optimizer, before = keras.optimizers.SGD(weight_decay=0.1), model.get_weights()
    optimizer.build(model.trainable_weights)

    def work():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(tf.ones([1, 2])))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return model

    report = samebits.check(work)
    assert (report.verdict, report.compared.steps) == ("identical", 1)
    model.compile("sgd", "mse")
    refused = samebits.check(lambda: model.fit(np.ones((2, 2)), np.ones(2), verbose=0))
    assert refused.verdict == "inconclusive" and "existed before the check" in refused.reason
    assert all(map(np.array_equal, before, model.get_weights()))


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_what_a_gpu_would_refuse_is_listed(mode, line_of):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.image.resize(x, (8, 8), "nearest")  # nearest
            y = tf.nn.max_pool2d(tf.image.resize(y, (4, 4)), 2, 2, "VALID")
        return tape.gradient(y, x)

    def work():
        step = MODES[mode](gradient)
        return [step(tf.ones([1, 4, 4, 1])) for _ in range(3)]

    (hazard,) = samebits.check(work).gpu_hazards
    assert (hazard.op, hazard.line) == ("tf::ResizeNearestNeighborGrad", line_of("nearest"))
    assert (hazard.calls, hazard.under_framework_flag) == (3, "raises")


@pytest.mark.filterwarnings("ignore:samebits.deterministic")
def test_deterministic_seeds_switches_and_restores():
    def draws():
        return tf.random.uniform([2]).numpy().tolist()

    with samebits.deterministic():
        assert is_op_determinism_enabled() and draws() != draws()
    assert not is_op_determinism_enabled()
    seeded = []
    for seed in 1, 1, 2:
        with samebits.deterministic(seed):
            seeded.append(draws())
    assert seeded[0] == seeded[1] != seeded[2]
    assert tf.compat.v1.get_seed(None) == (None, None)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: tf.IndexedSlices(x, tf.constant([0])),
        tf.sparse.from_dense,
        tf.RaggedTensor.from_tensor,
    ],
)
def test_a_returned_composite_counts(wrap):
    assert check_runs(lambda run: (1, wrap(tf.ones([1, 2]) + run))).verdict == "diverged"
