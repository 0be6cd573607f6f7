"""TensorFlow's moving averages are compared, and a time limit waits for any optimizer's steps."""

import pytest

AVERAGING = """
    import os, time, keras, numpy as np, tensorflow as tf
    keras.utils.set_random_seed(0)
    layers = [keras.Input((4,)), keras.layers.Dense(8), keras.layers.BatchNormalization()]
    model, optimizer = keras.Sequential(layers), keras.optimizers.SGD()
    x, seconds = np.random.rand(8, 4).astype("f"), tf.Variable([0.0], trainable=False)
    for step in range(20):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(x, training=True) ** 3)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        seconds.assign_add([time.perf_counter()])
        model(tf.constant(x) * float(os.environ["SCALE"] if step > 3 else 1), training=True)  # odd
"""


def test_statistics_that_reach_no_parameter_are_compared(project):
    project.write(AVERAGING)
    for trace, level, scale in ("a", "ops", "1"), ("b", "steps", "1"), ("c", "ops", "2"):
        project.record(trace, "--level", level, "--steps", "6", "train.py", env={"SCALE": scale})
    assert project.report("diff", "a", "b")["verdict"] == "identical"
    assert "moving_mean" in project.report("diff", "b", "c")["first_difference"]["summary"]
    assert project.report("diff", "a", "c")["first_difference"]["line"] == project.line("odd")


@pytest.mark.parametrize(
    "start",
    [
        "import keras; keras.optimizers.Adam(); ones = keras.ops.ones",
        "import optax, jax.numpy as jnp; optax.adam(0.1); ones = jnp.ones",
    ],
    ids=["keras", "optax"],
)
def test_a_check_that_never_reaches_the_optimizers_steps_cannot_tell(project, start):
    project.write(f"{start}\nwhile True: float((ones(3) * 2)[0])")
    report = project.check("--seconds", "0.2")
    assert report["verdict"] == "inconclusive"
    assert "took no step" in report["reason"]
